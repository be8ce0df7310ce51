"""What each MLflow server has been told, so that nothing is logged twice. Reading it needs no MLflow."""

import os
from contextlib import suppress
from pathlib import Path

from vqg.storage.digests import digest_value
from vqg.storage.files import read_json, write_json
from vqg.storage.mlflow_database import database_path
from vqg.storage.workspace import Workspace

LOCAL = "local"


def sqlite_uri(path: Path, driver: str = "sqlite") -> str:
    """SQLAlchemy decodes the path, and ends it at a question mark."""
    return f"{driver}:///" + str(path).replace("%", "%25").replace("?", "%3F")


def tracking_uri(workspace: Workspace) -> str:
    """The workspace's own database counts as that, even if the variable names it without escapes."""
    named, database = os.environ.get("MLFLOW_TRACKING_URI"), database_path(workspace)
    return named if named and named != f"sqlite:///{database}" else sqlite_uri(database)


class Ledger:
    """MLflow's run ids by what they record. A team server is known by a hash, since its address may hold a password."""

    def __init__(self, workspace: Workspace, server: str | None = None) -> None:
        uri, database = tracking_uri(workspace), database_path(workspace)
        self.server = server or (LOCAL if uri == sqlite_uri(database) else digest_value(uri)[:12])
        self.path = workspace.mlflow / f"logged-{self.server}.json"
        self.entries: dict[str, str] = {}
        if self.server != LOCAL or database.exists():
            with suppress(OSError, ValueError):
                self.entries = read_json(self.path)

    def add(self, entries: dict[str, str]) -> None:
        self.entries |= entries
        write_json(self.path, self.entries)

    def forget(self, keys: list[str]) -> None:
        for key in keys:
            del self.entries[key]
        write_json(self.path, self.entries)

    @staticmethod
    def everywhere(workspace: Workspace) -> dict[str, str]:
        """The entries of every server, the present one's winning."""
        servers = (path.stem.removeprefix("logged-") for path in workspace.mlflow.glob("logged-*.json"))
        entries = {key: value for server in servers for key, value in Ledger(workspace, server).entries.items()}
        return entries | Ledger(workspace).entries
