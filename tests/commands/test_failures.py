"""Real processes, killed and crowded."""

import re
import shutil
import signal
import subprocess
import sys

import psutil
import pytest
from driving import TINY, VQG, all_ended, cli, cli_json, contents, made, run_here, started, wait_until
from mlflow import MlflowClient

import vqg
from vqg.flows.servers import answers, free_port
from vqg.storage.ledger import Ledger, tracking_uri
from vqg.storage.runs import recorded
from vqg.storage.workspace import Workspace
from vqg.tasks.champions.choosing import find_model
from vqg.tasks.mlflow.tracking import track

slow = pytest.mark.slow
# Enough work in each stage for a kill to land inside it.
LONG = ("features.shard_size=16", "train.epochs=25", "train.patience=99", "generate.samplers=U10-3000")


@pytest.fixture(scope="module")
def unbroken(once, scenes):
    return Workspace(once("unbroken", lambda path: run_here(Workspace(path), scenes, *LONG)))


def command(workspace, scenes, *more):
    return ["run", "demo", *TINY, *more, "--data", scenes, "-w", workspace.root]


def mlflow_runs(workspace):
    client = MlflowClient(tracking_uri(workspace))
    return client.search_runs([client.get_experiment_by_name("vqg").experiment_id])


def interrupt(workspace, scenes, log, when, how=signal.SIGKILL):
    with started([*VQG, *command(workspace, scenes, *LONG)], log) as process:
        wait_until(lambda: when() or process.poll() is not None, every=0.005)
        assert process.poll() is None, log.read_text()
        process.send_signal(signal.SIGSTOP)
        family = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(how)
        process.send_signal(signal.SIGCONT)
        process.wait()
        wait_until(lambda: all_ended(family), 30)
    return log.read_text()


def finish(workspace, scenes, unbroken):
    result = cli(*command(workspace, scenes, *LONG))
    assert contents(workspace) == contents(unbroken)
    runs = mlflow_runs(workspace)
    assert "RUNNING" not in {run.info.status for run in runs}
    assert len([run for run in runs if "mlflow.parentRunId" in run.data.tags]) == 2  # One sampler, two datasets.
    return result.stderr


def test_sigkill_in_features_and_in_train(scenes, unbroken, tmp_path):
    workspace, log = Workspace(tmp_path / "w"), tmp_path / "log"

    def shards():
        return len(list(workspace.cache.glob("shards/*/*.h5")))

    interrupt(workspace, scenes, log, lambda: shards() >= 2)
    saved = shards()
    second = interrupt(workspace, scenes, log, lambda: "epoch 5:" in log.read_text())
    assert f"reusing {16 * saved}\n" in second
    last = finish(workspace, scenes, unbroken)
    before, after = ([int(number) for number in re.findall(r"epoch (\d+):", text)] for text in (second, last))
    assert before[-1] <= after[0] <= before[-1] + 1
    assert after[-1] == 25


@slow
@pytest.mark.parametrize("stage", ["merge", "vocab", "generate", "score", "report"])
def test_sigkill_in_the_other_stages(scenes, unbroken, tmp_path, stage):
    workspace = Workspace(tmp_path / "w")
    interrupt(workspace, scenes, tmp_path / "log", lambda: list(workspace.store.root.glob(f"{stage}/.work-*/.out")))
    finish(workspace, scenes, unbroken)


@slow
def test_sigkill_while_logging_to_mlflow(scenes, unbroken, tmp_path):
    workspace = Workspace(tmp_path / "w")
    interrupt(workspace, scenes, tmp_path / "log", lambda: len(Ledger(workspace).entries) >= 2)
    finish(workspace, scenes, unbroken)


@slow
@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT])
def test_a_polite_signal_leaves_no_traceback(scenes, unbroken, tmp_path, how):
    workspace, log = Workspace(tmp_path / "w"), tmp_path / "log"
    assert "Traceback" not in interrupt(workspace, scenes, log, lambda: "epoch 2:" in log.read_text(), how)
    finish(workspace, scenes, unbroken)


def test_two_runs_at_once_share_the_work(scenes, small, tmp_path):
    workspace, logs = Workspace(tmp_path / "w"), [tmp_path / "one", tmp_path / "two"]
    with (
        started([*VQG, *command(workspace, scenes)], logs[0]) as one,
        started([*VQG, *command(workspace, scenes)], logs[1]) as two,
    ):
        assert (one.wait(400), two.wait(400)) == (0, 0), [log.read_text() for log in logs]
    assert sum(log.read_text().count("epoch 1:") for log in logs) == 1
    assert contents(workspace) == contents(small)
    assert len([run for run in mlflow_runs(workspace) if "mlflow.parentRunId" in run.data.tags]) == 4


@slow
def test_a_full_disk_loses_nothing(scenes, small, tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=400m", "vqg-test", disk], capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root")
    try:
        workspace = Workspace(disk / "w")
        cli(*command(workspace, scenes), "--until", "features")
        for spare in (0, 900_000):
            (disk / "filler").write_bytes(b"")
            (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free - spare))
            assert "disk is full" in cli(*command(workspace, scenes), code=1).stderr
        (disk / "filler").unlink()
        assert "extracting" not in cli(*command(workspace, scenes)).stderr
        assert contents(workspace) == contents(small)
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


@pytest.mark.parametrize(
    "target", ["vqg.storage.feature_files.write_features", "vqg_models.generators.checkpoints.save"]
)
def test_a_failed_write_commits_nothing(scenes, small, tmp_path, monkeypatch, target):
    def full(*_):
        raise OSError(28, "No space left on device")

    workspace = Workspace(shutil.copytree(small.root, tmp_path / "w"))
    monkeypatch.setattr(target, full)
    with pytest.raises(OSError, match="No space"):
        run_here(workspace, scenes, force=("features", "train"))
    assert contents(workspace) == contents(small)


def test_results_outlast_a_tracking_server_that_is_down(workspace, scenes, tmp_path):
    port = free_port()
    team = {"MLFLOW_TRACKING_URI": f"http://127.0.0.1:{port}", "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0"}
    assert "the next run will log them" in cli(*command(workspace, scenes), **team).stderr
    assert {row["run_id"] for row in cli_json("compare", "-w", workspace.root, **team)} == {None}
    server = [
        sys.executable,
        "-m",
        "mlflow",
        "server",
        "--port",
        port,
        "--workers",
        1,
        "--backend-store-uri",
        f"sqlite:///{tmp_path}/team.db",
    ]
    with started(server, tmp_path / "log", MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false"):
        wait_until(lambda: answers(f"http://127.0.0.1:{port}/health"), every=0.5)
        assert "warning" not in cli(*command(workspace, scenes), **team).stderr
        client = MlflowClient(team["MLFLOW_TRACKING_URI"])
        for row in cli_json("compare", "-w", workspace.root, "--split", "test", **team):
            assert row["control"] or client.get_run(row["run_id"]).data.metrics["cider"] == row["cider"]
        elsewhere = ["-w", tmp_path / "empty", "--model", "models:/vqg-demo-vae@champion"]
        cli("export", tmp_path / "fetched", *elsewhere, HF_ASSETS_CACHE=str(tmp_path / "assets"), **team)
    weights = (folder / "weights.safetensors" for folder in (tmp_path / "fetched", find_model(workspace, "vae")))
    assert len({path.read_bytes() for path in weights}) == 1


def champion(workspace):
    return int(
        MlflowClient(tracking_uri(workspace), tracking_uri(workspace))
        .get_model_version_by_alias("vqg-demo-vae", "champion")
        .version
    )


def test_the_champion_moves_only_for_a_better_model_and_survives_a_move_and_gc(workspace, data, tmp_path):
    run_here(workspace, data, "train.epochs=20", "train.learning_rate=0.01", "train.max_steps=1")
    assert track(workspace)
    workspace = Workspace(workspace.root.rename(tmp_path / "moved"))
    next(data.glob("coco/train2014/*001.jpg")).unlink()
    run_here(workspace, data, "train.epochs=20", "train.learning_rate=0.01")
    assert track(workspace)
    assert champion(workspace) == 3
    next(data.glob("coco/train2014/*002.jpg")).unlink()
    latest = run_here(workspace, data, "train.epochs=1", "train.learning_rate=1e-9")
    assert track(workspace)
    assert champion(workspace) == 3

    old = workspace.store.all("features")[1]
    keepsakes = [old / "notes.txt", workspace.root / "mine.txt", workspace.downloads / "archive.zip"]
    for path in keepsakes:
        path.parent.mkdir(exist_ok=True)
        path.touch()
    before = set(workspace.store.root.rglob("*"))
    assert old.path.name in cli("gc", "-w", workspace.root).stdout
    with recorded(workspace, {"name": "live"}, ""):
        assert "is live" in cli("gc", "--yes", "-w", workspace.root).stdout
    assert set(workspace.store.root.rglob("*")) == before
    cli("gc", "--yes", "-w", workspace.root)
    assert not (old / "features.h5").exists()
    assert all(path.exists() for path in keepsakes)
    assert len(workspace.store.all("train")) == 4
    assert run_here(workspace, data, "train.epochs=1", "train.learning_rate=1e-9").built == []
    assert vqg.load(made(latest, "train vae") / "model").model.name == "vae"
