"""Ways to run the product from a test."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import psutil
from typer.testing import CliRunner

from vqg.cli import app
from vqg.flows.config import load_config
from vqg.flows.execution import Execution
from vqg.flows.plan import plan
from vqg.flows.survey import Selection, status
from vqg.flows.sweep import load_sweep
from vqg.tasks.generate.written import read_written
from vqg_models.question import texts_of

TINY = (
    *("features.backbone=resnet18", "train.hidden=32", "train.epochs=4", "train.kl_warmup=1", "score.meteor=false"),
    *("generate.samplers=N1-5,U10-5", "data.vqa_val_share=0.15", "data.vqa_test_share=0.15"),
    "score.grounding=false",
)
EVERY_KIND = (
    *("models=vae,best,mdn-joint,retrieval", "train.epochs=12", "train.learning_rate=0.01", "score.meteor=true"),
    *("generate.samplers=U10-5,U10-20,greedy,consensus,diverse-3", "features.backbone=dinov2"),
)
VQG = [sys.executable, "-P", "-m", "vqg"]


def cli(*arguments, code=0, cwd=None, **environment):
    result = subprocess.run(
        [*VQG, *map(str, arguments)], capture_output=True, text=True, cwd=cwd, env=os.environ | environment, timeout=600
    )
    assert result.returncode == code, result.stderr
    assert "Traceback" not in result.stderr, result.stderr
    return result


def cli_here(*arguments):
    """A command's output, without a new interpreter's start-up. Its errors are raised."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def cli_json(*arguments, **options):
    return json.loads(cli(*arguments, "--json", **options).stdout)


@contextmanager
def started(command, log, **environment):
    """A process of our own, ended by its id when the block is left."""
    with log.open("w") as output:
        process = subprocess.Popen(
            list(map(str, command)), stdout=output, stderr=output, env=os.environ | environment, cwd=log.parent
        )
    try:
        yield process
    finally:
        with suppress(psutil.Error):
            for one in [*psutil.Process(process.pid).children(recursive=True), process]:
                with suppress(psutil.Error):
                    one.kill()
        process.wait()


def wait_until(condition, seconds=240, every=0.05):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(every)
    return value


def all_ended(processes):
    def ended(process):
        try:
            return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(ended, processes))


def tiny(*overrides, preset="demo"):
    """Those of TINY's settings that the run's models read, and then the overrides."""
    naming = [one for one in overrides if one.startswith(("models=", "define.", "systems."))]
    unread = load_config(preset, naming).unread()
    return [*(one for one in TINY if one.partition("=")[0] not in unread), *overrides]


def run_here(workspace, data, *overrides, preset="demo", spread=map, sweep=(), **selection):
    """The steps in this process, without the servers' start-up. `built` lists those that were not fresh."""
    overrides = tiny(*overrides, preset=preset)
    variants = load_sweep(preset, overrides, data, sweep) if sweep else {}
    config = next(iter(variants.values()), None) or load_config(preset, overrides, data)
    execution = Execution(config, workspace.create(), Selection(**selection), sweep=variants)
    if execution.is_needed():
        with execution.recording():
            for step in execution.steps:
                execution.perform(step, spread)
    return execution


def made(execution, name):
    return next(artifact for step, artifact in execution.done.items() if str(step) == name)


def texts_in(generated, **equal):
    """Each photograph's questions, by its id."""
    return {one.image_id: texts_of(one.questions) for one in read_written(generated, **equal)}


def stages_built(execution):
    return list(dict.fromkeys(name.split()[0] for name in execution.built))


def states(workspace, data, *overrides):
    rows = status(plan(load_config("demo", tiny(*overrides), data), workspace), workspace)
    return {row["stage"]: (row["state"], row["reason"]) for row in rows}


def contents(workspace):
    """Each artifact's files' digests. The report shows timings, and so differs."""
    stages = ("merge", "features", "vocab", "exemplars", "train", "generate", "score")
    artifacts = [artifact for stage in stages for artifact in workspace.store.all(stage)]
    assert not any(map(workspace.store.damage, artifacts))
    return {artifact.address: artifact.files for artifact in artifacts}
