import os
import re
import signal
import socket
import tempfile

import httpx
import psutil
import pytest
import yaml
from driving import TINY, VQG, all_ended, cli, cli_here, started, tiny, wait_until
from huggingface_hub.constants import HF_HOME

from vqg.flows import environment
from vqg.flows.config import load_config
from vqg.flows.servers import free_port
from vqg.storage.workspace import Workspace
from vqg_models.errors import VqgError


def outside_system(folder):
    """Settings for a run that needs no features or training."""
    (folder / "theirs.csv").write_text("image_id,question\n" + "".join(f"{number},Why?\n" for number in range(200)))
    return tiny("models=[]", f"systems.theirs={folder / 'theirs.csv'}")


def check_that_a_plain_deployment_keeps_its_workspace(api, nightly, scenes, tmp_path):
    """`prefect deploy --all` gives no workspace."""
    httpx.post(f"{api}/deployments/{nightly['id']}/pause_deployment").raise_for_status()
    stage = httpx.get(f"{api}/deployments/name/vqg-stage/stage").json()
    parameters = {"stage": "merge", "workspace": None, "data": str(scenes), "overrides": outside_system(tmp_path)}
    httpx.post(f"{api}/deployments/{stage['id']}/create_flow_run", json={"parameters": parameters}).raise_for_status()
    wait_until(lambda: list(tmp_path.glob("home/vqg-workspace/store/merge/*/manifest.json")), every=1)


def check_that_a_profile_is_followed(api, workspace, scenes, tmp_path):
    (tmp_path / "prefect").mkdir()
    (tmp_path / "prefect/profiles.toml").write_text(f'active = "team"\n[profiles.team]\nPREFECT_API_URL = "{api}"\n')
    command = ["run", "demo", "name=by-profile", *outside_system(tmp_path), "--data", scenes, "--until", "generate"]
    cli(*command, "-w", workspace.root, PREFECT_HOME=str(tmp_path / "prefect"), PREFECT_PROFILES_PATH="")
    assert httpx.post(f"{api}/flow_runs/count", json={"flow_runs": {"name": {"any_": ["by-profile"]}}}).json() == 1


@pytest.fixture
def dead_profile(tmp_path):
    """As `prefect config set` leaves it: in the default profile, which is named ephemeral."""
    address = f"http://127.0.0.1:{free_port()}/api"
    path = tmp_path / "profiles.toml"
    path.write_text(f'active = "ephemeral"\n[profiles.ephemeral]\nPREFECT_API_URL = "{address}"\n')
    return path


def test_an_empty_address_sets_a_profile_aside(dead_profile, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", tempfile.tempdir)
    for given, is_followed in (({}, True), ({"PREFECT_API_URL": ""}, False)):
        monkeypatch.setattr(os, "environ", {"PREFECT_PROFILES_PATH": str(dead_profile), **given})
        environment.prepare(Workspace(tmp_path / "w").create())
        assert bool(os.environ["PREFECT_API_URL"]) == is_followed


@pytest.mark.slow
def test_the_advice_on_a_server_that_is_down_works(dead_profile, scenes, tmp_path):
    command = ["run", "demo", *TINY, "--data", scenes, "--until", "merge", "-w", tmp_path / "w"]
    error = cli(*command, code=1, PREFECT_PROFILES_PATH=str(dead_profile)).stderr
    advice = dict(re.findall(r"(PREFECT_\w+)=(\S*)", error))
    cli(*command, PREFECT_PROFILES_PATH=str(dead_profile), **advice)


@pytest.mark.parametrize(("cron", "message"), [("0 0 2 * * *", "sixth as seconds"), ("0 25 * * *", "not valid")])
def test_a_bad_cron_line_is_refused_before_anything_starts(tmp_path, cron, message):
    assert message in cli("schedule", "demo", "--cron", cron, "-w", tmp_path, code=1).stderr


def test_every_table_of_a_schedule_must_exist(tmp_path):
    (tmp_path / "here.csv").write_text("image,question\na.png,Why?\n")
    tables = ["--data", tmp_path / "gone.csv", "--data", tmp_path / "here.csv"]
    with pytest.raises(VqgError, match=r"gone\.csv"):
        cli_here("schedule", "demo", *tables, "--cron", "never", "-w", tmp_path / "w")


def test_a_schedule_deploys_settings_that_its_runs_accept(tmp_path):
    file, workspace = tmp_path / "mine.yaml", Workspace(tmp_path / "w")
    file.write_text("preset: demo\nmodels: [place-joint]\nplace: {weights: places.safetensors}\n")
    with socket.create_server(("127.0.0.1", 0)) as taken:  # So it stops once the deployments are written.
        command = ["schedule", file, "models=vae", "--port", taken.getsockname()[1], "-w", workspace.root]
        assert "cannot be used" in cli(*command, code=1, PREFECT_API_URL="").stderr
    deployed = yaml.safe_load((workspace.prefect / "project/prefect.yaml").read_text())["deployments"][0]["parameters"]
    assert load_config(deployed["config"], deployed["overrides"], deployed["data"]).models == ["vae"]


def test_a_schedule_fires_on_a_real_server_and_everything_stops_with_it(workspace, scenes, tmp_path):
    (tmp_path / "tasks.py").write_text("raise SystemExit('the wrong tasks')")
    (tmp_path / "flows").mkdir()
    port, log = free_port(), tmp_path / "log"
    api = f"http://127.0.0.1:{port}/api"
    command = [
        *VQG,
        "schedule",
        "demo",
        *TINY,
        "train.epochs=1",
        "--data",
        scenes,
        "-w",
        workspace.root,
        "--port",
        port,
        "--cron",
        "* * * * *",
    ]

    def listed(what, **filters):
        return httpx.post(f"{api}/{what}/filter", json=filters, timeout=60).json()

    worker = {"PREFECT_WORKER_QUERY_SECONDS": "2", "PREFECT_WORKER_PREFETCH_SECONDS": "60"}
    with started(command, log, HOME=str(tmp_path / "home"), HF_HOME=HF_HOME, **worker) as process:
        wait_until(lambda: "Deployed" in log.read_text() or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        assert len(re.findall(r"\d\d:\d\d UTC", log.read_text())) == 3
        deployments = {deployment["name"]: deployment for deployment in listed("deployments")}
        assert deployments.keys() == {"nightly", "stage", "samplers"}
        for deployment in deployments.values():
            assert (
                deployment["global_concurrency_limit"]["limit"],
                deployment["concurrency_options"]["collision_strategy"],
            ) == (1, "CANCEL_NEW")
        mistyped = httpx.post(
            f"{api}/deployments/{deployments['stage']['id']}/create_flow_run", json={"parameters": {"stage": "trian"}}
        )
        assert mistyped.is_client_error
        ended = {"state": {"type": {"any_": ["COMPLETED", "FAILED", "CRASHED"]}}}
        run = wait_until(lambda: listed("flow_runs", flow_runs=ended, sort="START_TIME_ASC"), 400, 1)[0]
        assert (run["state_type"], run["auto_scheduled"]) == ("COMPLETED", True), (
            workspace.prefect / "worker.log"
        ).read_text()
        this = {"id": {"any_": [run["id"]]}}
        wait_until(
            lambda: {"merge", "train vae", "track"} <= {task["name"] for task in listed("task_runs", flow_runs=this)},
            60,
            1,
        )
        assert "| train vae | built |" in listed("artifacts", flow_runs=this)[0]["data"]
        check_that_a_plain_deployment_keeps_its_workspace(api, deployments["nightly"], scenes, tmp_path)
        check_that_a_profile_is_followed(api, workspace, scenes, tmp_path)
        family = psutil.Process(process.pid).children(recursive=True)
        assert {
            one.laddr.ip
            for member in family
            if member.is_running()
            for one in member.net_connections()
            if one.status == "LISTEN"
        } == {"127.0.0.1"}
        process.send_signal(signal.SIGTERM)
        assert process.wait(90) == 0
        wait_until(lambda: all_ended(family), 30)
    assert "Traceback" not in log.read_text()
    assert len(workspace.store.all("train")) == 2
