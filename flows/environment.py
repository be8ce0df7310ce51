"""Points the libraries at the workspace and turns their telemetry off. They read these as they are imported."""

import os
import tempfile
import tomllib
from pathlib import Path

from vqg.storage.workspace import Workspace
from vqg_models.errors import VqgError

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


def quieten() -> None:
    for name, value in QUIET.items():
        os.environ.setdefault(name, value)


def _keep_profile() -> None:
    """Profiles, and so `prefect cloud login`, lie in Prefect's home, which is about to move into the workspace."""
    home = Path(os.environ.get("PREFECT_HOME") or "~/.prefect")
    path = Path(os.environ.get("PREFECT_PROFILES_PATH") or home / "profiles.toml").expanduser().absolute()
    os.environ["PREFECT_PROFILES_PATH"] = str(path)
    if not path.is_file():
        return
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8"))
    except ValueError as error:
        raise VqgError(f"Your Prefect profiles in {path} cannot be read: {error}. Mend or remove that file.") from None
    profile = document.get("profiles", {}).get(os.environ.get("PREFECT_PROFILE") or document.get("active"), {})
    if address := profile.get("PREFECT_API_URL"):
        os.environ.setdefault("PREFECT_API_URL", address)  # An empty one stands, and means the workspace's server.


def prepare(workspace: Workspace) -> None:
    scratch = workspace.cache / "tmp"
    scratch.mkdir(parents=True, exist_ok=True)
    workspace.prefect.mkdir(exist_ok=True)
    quieten()
    _keep_profile()
    for name in ("ALL_PROXY", "all_proxy"):
        if os.environ.get(name, "").startswith("socks://"):  # GNOME's spelling, with which no httpx client starts.
            os.environ[name] = os.environ[name].replace("socks://", "socks5://", 1)
    os.environ["PREFECT_HOME"] = str(workspace.prefect)
    os.environ["PREFECT_SERVER_UI_STATIC_DIRECTORY"] = str(workspace.prefect / "ui")
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.environ["TMPDIR"] = tempfile.tempdir = str(scratch)
