"""The long-running commands: MLflow's UI, and Prefect's server and worker with the deployments."""

import os
import subprocess
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import yaml

from vqg.flows import environment
from vqg.flows.config import PRESETS, load_config
from vqg.flows.cron import next_times
from vqg.flows.plan import plan
from vqg.flows.servers import HOST, PYTHON, Service, free_port, prefect_server, service
from vqg.storage.files import locked
from vqg.storage.ledger import tracking_uri
from vqg.storage.mlflow_database import artifact_root
from vqg.storage.workspace import Workspace
from vqg_models.errors import VqgError

POOL = "vqg"


def _until_stopped(services: list[Service]) -> None:
    while True:
        for running in services:
            running.check()
        time.sleep(0.5)


def serve_mlflow(workspace: Workspace, port: int) -> None:
    if (uri := tracking_uri(workspace)).startswith("http"):
        raise VqgError("MLFLOW_TRACKING_URI names a server, which has its own UI. Unset it to see the workspace's.")
    environment.prepare(workspace)
    port = free_port(port)
    with suppress(KeyboardInterrupt):
        from vqg.storage.tracking import Tracker

        with locked(workspace.locks / "tracking", "MLflow"):
            experiment = Tracker(workspace).experiment
        arguments = ["mlflow", "server", "--host", HOST, "--port", str(port), "--workers", "1", "--no-serve-artifacts"]
        arguments += ["--backend-store-uri", uri, "--default-artifact-root", artifact_root(workspace)]
        with service(
            "MLflow", arguments, workspace.mlflow / "server.log", MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false"
        ) as server:
            server.wait_for(f"http://{HOST}:{port}/health")
            print(f"MLflow: http://{HOST}:{port}/#/experiments/{experiment}/runs (Ctrl-C stops it)", flush=True)
            _until_stopped([server])


def serve_schedule(
    workspace: Workspace,
    source: str,
    overrides: list[str],
    data: list[str] | None,
    cron: str | None,
    dask: str | None,
    port: int,
) -> None:
    config = load_config(source, overrides, data)
    plan(config, workspace)  # Mistakes show now, not at two in the morning.
    if missing := [path for path in config.data.paths if not path.exists()]:
        raise VqgError(f"--data {missing[0]} does not exist.")
    environment.prepare(workspace.create())
    # A flow run starts in a folder of its own, so every path is made absolute.
    paths = {"features.weights": config.features.weights, "place.weights": config.place.weights}
    paths |= {f"systems.{name}": file for name, file in config.systems.items()}
    if config.train.init_from and Path(config.train.init_from).is_dir():
        paths["train.init_from"] = Path(config.train.init_from).resolve()
    unread = config.unread()  # A file may hold such a setting, but as an override it is refused.
    overrides = [*overrides, *(f"{key}={path}" for key, path in paths.items() if path and key not in unread)]
    parameters = {
        "config": source if source in PRESETS else str(Path(source).resolve()),
        "overrides": overrides,
        "data": config.data.model_dump(mode="json")["path"],
        "workspace": str(workspace.root),
        "dask": dask,
    }
    project = yaml.safe_load(Path(__file__).with_name("prefect.yaml").read_text(encoding="utf-8"))
    for deployment in project["deployments"]:
        deployment["parameters"] |= parameters
        for schedule in deployment.get("schedules", ()):
            schedule["cron"] = cron or schedule["cron"]
            print(f"The next {deployment['name']} runs: {', '.join(next_times(schedule['cron']))}.", flush=True)
    folder = workspace.prefect / "project"
    folder.mkdir(exist_ok=True)
    (folder / "prefect.yaml").write_text(yaml.safe_dump(project), encoding="utf-8")

    os.environ |= {
        "PREFECT_LOGGING_EXTRA_LOGGERS": "vqg",
        "PREFECT_SERVER_EPHEMERAL_ENABLED": "false",
        "PYTHONSAFEPATH": "1",
    }
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        services = []
        if not os.environ.get("PREFECT_API_URL"):
            services.append(stack.enter_context(prefect_server(workspace, lambda: None, port, full=True)))
        _prefect(folder, "work-pool", "create", POOL, "--type", "process", allow="already exists")
        _prefect(folder, "deploy", "--all", expect=len(project["deployments"]))
        arguments = ["prefect", "worker", "start", "--pool", POOL, "--limit", "1", "--install-policy", "never"]
        services.append(stack.enter_context(service("Prefect's worker", arguments, workspace.prefect / "worker.log")))
        names = ", ".join(deployment["name"] for deployment in project["deployments"])
        print(
            f"Deployed {names}. Prefect: {os.environ['PREFECT_API_URL'].removesuffix('/api')} (Ctrl-C stops it)",
            flush=True,
        )
        _until_stopped(services)


def _prefect(folder: Path, *arguments: str, allow: str | None = None, expect: int = 0) -> None:
    settings = os.environ | {"PREFECT_CLI_PROMPT": "false", "COLUMNS": "400"}
    command = [*PYTHON, "-m", "prefect", *arguments]
    result = subprocess.run(
        command, cwd=folder, env=settings, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
    )
    output = result.stdout + result.stderr
    if (result.returncode and not (allow and allow in output)) or output.count("successfully created") < expect:
        raise VqgError(f"`prefect {' '.join(arguments)}` failed: {' '.join(output.split())[-400:]}")
