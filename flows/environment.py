"""Points the libraries at the workspace and turns their telemetry off. They read these as they are imported."""

import os
import tempfile

from vqg.storage.workspace import Workspace

# Defaults only: a user's own value stands.
QUIET = {
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_DISABLE_AGENT_HINT": "1",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_LOGGING_LEVEL": "CRITICAL",  # It logs a traceback for each error that it also raises.
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
    "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_FLUSH_INTERVAL": "1",
}


def prepare(workspace: Workspace) -> None:
    scratch = workspace.cache / "tmp"
    scratch.mkdir(parents=True, exist_ok=True)
    workspace.prefect.mkdir(exist_ok=True)
    for name, value in QUIET.items():
        os.environ.setdefault(name, value)
    for name in ("ALL_PROXY", "all_proxy"):
        if os.environ.get(name, "").startswith("socks://"):  # GNOME's spelling, with which no httpx client starts.
            os.environ[name] = os.environ[name].replace("socks://", "socks5://", 1)
    os.environ["PREFECT_HOME"] = str(workspace.prefect)
    os.environ["PREFECT_SERVER_UI_STATIC_DIRECTORY"] = str(workspace.prefect / "ui")
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.environ["TMPDIR"] = tempfile.tempdir = str(scratch)
