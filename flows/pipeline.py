"""The Prefect flows. Import this only after `environment.prepare`, since Prefect reads its settings at once."""

import logging
import os
import time
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from prefect import flow, get_client, task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.filters import FlowRunFilter
from prefect.runtime import deployment, flow_run

from vqg.flows import environment
from vqg.flows.config import load_config
from vqg.flows.execution import Execution
from vqg.flows.process import tune_process
from vqg.flows.survey import Selection
from vqg.storage.workspace import Workspace
from vqg.tasks.mlflow.live import followed
from vqg.tasks.step import STAGES, Spread, Stage, Step
from vqg.tasks.tables.catalogue import results_in
from vqg.tasks.tables.formats import markdown
from vqg.tasks.tables.tables import tables
from vqg.tasks.tables.verdict import verdict
from vqg_models.errors import VqgError

log = logging.getLogger(__name__)

RECORD_SECONDS = 20
Data = str | list[str] | None


def _as_task(name: str, work: Callable[[], Any]) -> Any:
    """The artifact store is the cache: Prefect's own sees neither file contents nor deleted outputs."""
    return task(
        lambda: work(), name=name.partition(" ")[0], task_run_name=name, cache_policy=NO_CACHE, persist_result=False
    )


def run_stages(execution: Execution) -> None:
    """Each step as a task of the current flow, stage by stage. On a cluster, a stage's trainings run side by side."""
    from_cluster: Any = nullcontext(map)
    if execution.dask:
        from vqg.flows.cluster import cluster

        from_cluster = cluster(
            execution.dask, execution.workspace, execution.config.data.paths, execution.config.device
        )

    def as_task(step: Step, spread: Spread) -> Any:
        return _as_task(str(step), partial(execution.perform, step, spread))

    try:
        with (
            execution.recording(),
            followed(execution.workspace, execution.run, execution.curves),
            from_cluster as spread,
        ):
            for stage in STAGES:
                waiting = [step for step in execution.steps if step.stage == stage]
                while waiting:
                    ready = [step for step in waiting if all(need in execution.done for need in step.needs.values())]
                    if execution.dask and stage == "train":
                        for future in [as_task(step, spread).submit() for step in ready]:
                            future.result()
                    else:
                        ready = ready[:1]
                        as_task(ready[0], spread)()
                    waiting = [step for step in waiting if step not in ready]
    finally:
        _as_task("track", execution.track)()
    _publish_summary(execution)


def _publish_summary(execution: Execution) -> None:
    lines = [f"# {execution.config.name}", "", "| Step | State | Seconds |", "|---|---|--:|"]
    for step, artifact in execution.done.items():
        built = str(step) in execution.built
        lines.append(f"| {step} | {'built' if built else 'fresh'} | {artifact.seconds if built else 0:.1f} |")
    scores = [artifact for step, artifact in execution.done.items() if step.stage == "score"]
    if results := results_in(scores):
        lines += ["", markdown(tables(results)), "", " ".join(verdict(results))]
    create_markdown_artifact("\n".join(lines), key="vqg-summary", description=execution.config.name)


def run_now(execution: Execution) -> None:
    """Run a flow from the command line, and wait until the server has its tasks' records, which travel behind it."""
    with get_client(sync_client=True) as client:
        if problem := client.api_healthcheck():
            raise VqgError(
                f"The Prefect server that PREFECT_API_URL or your Prefect profile names does not answer ({problem}). "
                "Start it, or use a temporary one by setting that variable to nothing: PREFECT_API_URL= vqg run ..."
            )
    seen: list[str] = []

    @flow(name="vqg-run", flow_run_name=execution.config.name, persist_result=False)
    def run() -> None:
        seen.append(flow_run.get_id())
        run_stages(execution)

    run()
    deadline = time.monotonic() + RECORD_SECONDS
    which = {"flow_runs": FlowRunFilter(id={"any_": seen}).model_dump(mode="json", exclude_unset=True)}
    which["task_runs"] = {"state": {"type": {"any_": ["COMPLETED"]}}}
    with get_client(sync_client=True) as client:
        while (
            client.request("POST", "/task_runs/count", json=which).json() <= len(execution.done)
            and time.monotonic() < deadline
        ):
            time.sleep(0.2)


def _lasting(workspace: str | None) -> Path:
    """A worker starts each run in a folder that it deletes afterwards, so a relative path starts from its home."""
    return Path.home() / Path(workspace or os.environ.get("VQG_WORKSPACE") or "vqg-workspace").expanduser()


def _deployed(
    config: str, overrides: list[str], data: Data, workspace: str | None, dask: str | None, selection: Selection
) -> None:
    logging.getLogger("vqg").setLevel(logging.INFO)
    tune_process()
    place = Workspace(_lasting(workspace) if deployment.get_id() else workspace).create()
    log.info("The workspace is %s.", place.root)
    environment.prepare(place)
    execution = Execution(load_config(config, overrides, data), place, selection, dask)
    if execution.is_needed():
        run_stages(execution)
    else:
        execution.track()
        _publish_summary(execution)


@flow(name="vqg-pipeline")
def pipeline(
    config: str = "best",
    overrides: list[str] | None = None,
    data: Data = None,
    workspace: str | None = None,
    dask: str | None = None,
) -> None:
    """Run whatever is stale, from the data to the report. `config` is a preset or a YAML file."""
    _deployed(config, overrides or [], data, workspace, dask, Selection())


@flow(name="vqg-stage")
def single_stage(
    stage: Stage = "score",
    force: bool = False,
    config: str = "best",
    overrides: list[str] | None = None,
    data: Data = None,
    workspace: str | None = None,
    dask: str | None = None,
) -> None:
    """Run one stage, whose inputs must be up to date."""
    selection = Selection(only=stage, force=(stage,) if force else ())
    _deployed(config, overrides or [], data, workspace, dask, selection)


@flow(name="vqg-samplers")
def compare_samplers(
    samplers: list[str] | None = None,
    config: str = "best",
    overrides: list[str] | None = None,
    data: Data = None,
    workspace: str | None = None,
    dask: str | None = None,
) -> None:
    """Generate and score with each sampler, on a model that is already trained. By default, the model's own."""
    chosen = [f"generate.samplers={','.join(samplers)}"] if samplers else []
    _deployed(config, [*(overrides or []), *chosen], data, workspace, dask, Selection(since="generate"))
