"""Sweeps, verdicts, and MLflow while a run lasts and after users have tidied it."""

import json
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from driving import TINY, cli_here, made, run_here, wait_until
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from pupil import teach, write_table

from vqg.flows.config import load_config
from vqg.flows.execution import Execution
from vqg.flows.survey import Selection
from vqg.flows.sweep import load_sweep
from vqg.storage.ledger import Ledger, tracking_uri
from vqg.storage.parquet import read_rows
from vqg.storage.runs import recorded
from vqg.storage.tracking import Tracker
from vqg.storage.workspace import Workspace
from vqg.tasks.mlflow import tracking
from vqg.tasks.mlflow.live import followed
from vqg.tasks.mlflow.tracking import track
from vqg.tasks.tables.catalogue import all_results
from vqg.tasks.tables.verdict import verdict
from vqg.tasks.train.observer import Observer
from vqg_models.errors import VqgError

pytestmark = pytest.mark.usefixtures("pupils")
PUPIL = ("models=pupil", "generate.samplers=null")


@pytest.fixture
def pets(tmp_path):
    return write_table(tmp_path / "a/pets.csv", range(80))


def client_of(workspace):
    return MlflowClient(tracking_uri(workspace), tracking_uri(workspace))


def mlflow_runs(workspace):
    client = client_of(workspace)
    return client.search_runs([client.get_experiment_by_name("vqg").experiment_id])


def champions_files(workspace, target):
    client = client_of(workspace)
    version = client.get_model_version_by_alias("vqg-pupil", "champion")
    target.mkdir()
    return Path(client.download_artifacts(version.run_id, version.tags["vqg.path"], str(target)))


def test_a_sweep_is_one_run_that_shares_what_it_can(tracked, pets):
    execution = run_here(tracked, pets, *PUPIL, sweep=["train.epochs=2,10"])
    assert [step for step in execution.built if step.startswith(("merge", "train", "score controls", "report"))] == [
        *("merge", "train pupil [train.epochs=2]", "train pupil [train.epochs=10]"),
        *("score controls", "report demo"),
    ]
    assert track(tracked)
    children = [run for run in mlflow_runs(tracked) if "mlflow.parentRunId" in run.data.tags]
    assert sorted(run.data.params["train.epochs"] for run in children) == ["10", "2"]
    assert len(mlflow_runs(tracked)) == 3
    status = json.loads(cli_here("status", "--json", "-w", tracked.root))
    assert (status["settings"]["train.epochs"], {row["state"] for row in status["stages"]}) == ([2, 10], {"fresh"})
    assert [one["champion"] for one in status["models"]] == [False, True]
    assert run_here(tracked, pets, *PUPIL, "train.epochs=10", until="score").built == []


def test_a_sweep_may_vary_the_data(tracked, pets):
    execution = run_here(tracked, pets, *PUPIL, sweep=["data.max_images=60,80"])
    assert [step.stage for step in execution.steps].count("report") == 2
    assert track(tracked)
    assert Path(cli_here("report", "-w", tracked.root).strip()).exists()


def test_a_sweeps_values_are_checked_before_anything_runs():
    variants = load_sweep("demo", [], None, ["seeds=[0,1],[2]", "train.hidden=8,16"])
    assert [(one.seeds, one.train.hidden) for one in variants.values()] == [
        ([0, 1], 8),
        ([0, 1], 16),
        ([2], 8),
        ([2], 16),
    ]
    for sweep, message in [("train.hidden", "lacks a value"), ("train.hiden=1,2", "Did you mean"), ("seeds=0,x", "=x")]:
        with pytest.raises(VqgError, match=message):
            load_sweep("demo", [], None, [sweep])


def test_the_verdict_names_the_best_system_and_is_honest_about_the_constant(tmp_path, pets):
    workspace = Workspace(tmp_path / "w")
    teach(workspace, pets, 1)
    assert "It does not clearly beat the constant question" in verdict(all_results(workspace))[-1]
    teach(workspace, pets, 10)
    best, lead, constant = verdict(all_results(workspace))
    assert best == "On own test (20 photographs), the best system is pupil (consensus, epochs=10), with CIDEr 1000.0."
    assert lead.endswith("is clear.")
    assert constant.startswith("It clearly beats the constant question")
    assert verdict([]) == ["No system was scored, so there is no verdict."]


def test_the_mlflow_run_exists_from_the_start_and_its_curves_grow(workspace, empty_mlflow, scenes, monkeypatch):
    shutil.copytree(empty_mlflow / "mlflow", workspace.mlflow)
    execution = Execution(load_config("demo", [*TINY, "train.epochs=3"], scenes), workspace, Selection(until="score"))
    client, observe, waited = client_of(workspace), Observer.__call__, []

    def steps():
        return sorted(point.step for point in client.get_metric_history(parent.info.run_id, "vae/val_loss"))

    def observe_and_wait(self, epoch, proposer):
        observe(self, epoch, proposer)
        waited.append(wait_until(lambda: steps() == list(range(1, epoch["epoch"] + 1)), 60))

    monkeypatch.setattr(Observer, "__call__", observe_and_wait)
    with execution.recording(), followed(workspace, execution.run, execution.curves):
        (parent,) = wait_until(lambda: mlflow_runs(workspace))
        Tracker(workspace)  # As another run does, which must not take this one for killed.
        assert client.get_run(parent.info.run_id).info.status == "RUNNING"
        for step in execution.steps:
            execution.perform(step, map)
    assert track(workspace)
    assert (len(waited), steps(), client.get_run(parent.info.run_id).info.status) == (3, [1, 2, 3], "FINISHED")


def test_mlflow_holds_the_questions_and_names_the_data(tracked, pets, tmp_path):
    execution = run_here(tracked, pets, *PUPIL, until="score")
    assert track(tracked)
    assert {run.data.tags["vqg.data"] for run in mlflow_runs(tracked)} == {"pets"}
    (child,) = [run for run in mlflow_runs(tracked) if "mlflow.parentRunId" in run.data.tags]
    logged = Path(client_of(tracked).download_artifacts(child.info.run_id, "", str(tmp_path)))
    generated = made(execution, "generate pupil consensus")
    assert read_rows(logged / "questions.parquet") == read_rows(generated / "questions.parquet")
    assert len(json.loads((logged / "questions.json").read_text())["data"]) == 40


def test_deleting_a_half_logged_run_blocks_nothing(tracked, pets, monkeypatch):
    teach(tracked, pets, 5)
    with monkeypatch.context() as broken:
        broken.setattr(tracking, "_log_model", None)
        assert not track(tracked)
    for run in mlflow_runs(tracked):
        client_of(tracked).delete_run(run.info.run_id)
    assert track(tracked)
    assert [run.info.status for run in mlflow_runs(tracked)] == ["FINISHED"] * 2
    assert {row.run_id for row in all_results(tracked)} == {run.info.run_id for run in mlflow_runs(tracked)}


def test_removing_the_champions_run_blocks_nothing_and_it_is_registered_again(tracked, pets, tmp_path):
    champion = teach(tracked, pets, 9)
    assert track(tracked)
    holder = client_of(tracked).get_model_version_by_alias("vqg-pupil", "champion").run_id
    client_of(tracked).delete_run(holder)
    purge = ["mlflow", "gc", "--backend-store-uri", tracking_uri(tracked), "--tracking-uri", tracking_uri(tracked)]
    subprocess.run([sys.executable, "-m", *purge], check=True, capture_output=True)
    assert not (tracked.mlflow / "artifacts" / holder / "artifacts").exists()
    teach(tracked, pets, 2)
    assert track(tracked)
    served = champions_files(tracked, tmp_path / "served") / "artifacts/model/model.json"
    assert served.read_bytes() == (champion / "model/model.json").read_bytes()


def test_a_run_that_mlflow_refuses_blocks_no_later_run_and_no_alias(tracked, pets, monkeypatch, caplog):
    refused = run_here(tracked, pets, *PUPIL, "train.epochs=2", until="score").run
    log_dict = MlflowClient.log_dict

    def refusing(self, run_id, values, name):
        if self.get_run(run_id).data.tags.get("vqg.run") == refused.id:
            raise MlflowException("too large")
        log_dict(self, run_id, values, name)

    with monkeypatch.context() as broken:
        broken.setattr(MlflowClient, "log_dict", refusing)
        better = teach(tracked, pets, 9)
        assert not track(tracked)
    version = client_of(tracked).get_model_version_by_alias("vqg", "champion")
    assert version.tags["vqg.artifact"] == better.address
    assert [run.id for run in tracking.unlogged_runs(tracked)] == [refused.id]
    assert refused.id in caplog.text
    assert track(tracked)
    assert all(row.run_id for row in all_results(tracked))


@pytest.mark.parametrize("answered", [0, 2], ids=["from the start", "midway"])
def test_a_server_that_is_down_is_not_waited_for_once_for_each_run(tmp_path, monkeypatch, answered):
    requests = []

    class Failing(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            requests.append(self.path)
            self.send_response(200 if len(requests) <= answered else 503)
            self.end_headers()
            self.wfile.write(b'{"experiment": {"experiment_id": "1", "lifecycle_stage": "active"}}')

        do_POST = do_GET

    workspace = Workspace(tmp_path / "w").create()
    with HTTPServer(("127.0.0.1", 0), Failing) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        for _ in range(8):
            with recorded(workspace, {"name": "waiting"}, Ledger(workspace).server):
                pass
        try:
            assert not track(workspace)
        finally:
            server.shutdown()
    assert answered < len(requests) <= answered + 2
    assert len(tracking.unlogged_runs(workspace)) == 8


@pytest.mark.parametrize("name", ["plain", "my%20work", "what?", "a b#c"])
def test_a_moved_workspace_is_mended_only_by_what_writes_to_mlflow(tracked, pets, tmp_path, name):
    teach(tracked, pets, 5)
    assert track(tracked)
    (tmp_path / "home").mkdir()
    moved = Workspace(tracked.root.rename(tmp_path / "home" / name))
    database = (moved.mlflow / "mlflow.db").read_bytes()
    cli_here("export", tmp_path / "out", "--model", "models:/vqg@champion", "-w", moved.root)
    assert (moved.mlflow / "mlflow.db").read_bytes() == database
    Tracker(moved)  # As `vqg ui` does.
    assert (champions_files(moved, tmp_path / "served") / "MLmodel").exists()
    teach(moved, pets, 9)
    assert track(moved)
    assert len(mlflow_runs(moved)) == 4
    assert Ledger(moved).server == "local"
    assert list((tmp_path / "home").iterdir()) == [moved.root]
