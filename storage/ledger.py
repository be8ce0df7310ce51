"""What each MLflow server has been told, so that nothing is logged twice. Reading it needs no MLflow."""

import os
from contextlib import suppress

from vqg.storage.digests import digest_value
from vqg.storage.files import read_json, write_json
from vqg.storage.workspace import Workspace

LOCAL = "local"


def tracking_uri(workspace: Workspace) -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{workspace.mlflow / 'mlflow.db'}"


class Ledger:
    """MLflow's run ids by what they record. A team server is known by a hash, since its address may hold a password."""

    def __init__(self, workspace: Workspace, server: str | None = None) -> None:
        uri, database = tracking_uri(workspace), workspace.mlflow / "mlflow.db"
        self.server = server or (LOCAL if uri == f"sqlite:///{database}" else digest_value(uri)[:12])
        self.path = workspace.mlflow / f"logged-{self.server}.json"
        self.entries: dict[str, str] = {}
        if self.server != LOCAL or database.exists():
            with suppress(OSError, ValueError):
                self.entries = read_json(self.path)

    def add(self, entries: dict[str, str]) -> None:
        self.entries |= entries
        write_json(self.path, self.entries)

    @staticmethod
    def everywhere(workspace: Workspace) -> dict[str, str]:
        """The entries of every server, the present one's winning."""
        servers = (path.stem.removeprefix("logged-") for path in workspace.mlflow.glob("logged-*.json"))
        entries = {key: value for server in servers for key, value in Ledger(workspace, server).entries.items()}
        return entries | Ledger(workspace).entries
