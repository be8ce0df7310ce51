import signal

import httpx
import psutil
from driving import TINY, VQG, all_ended, started, wait_until

from vqg.flows.servers import free_port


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

    with started(command, log, PREFECT_WORKER_QUERY_SECONDS="2", PREFECT_WORKER_PREFETCH_SECONDS="60") as process:
        wait_until(lambda: "Deployed" in log.read_text() or process.poll() is not None)
        assert process.poll() is None, log.read_text()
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
