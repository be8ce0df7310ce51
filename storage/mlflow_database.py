"""The little that is read or mended in the workspace's own MLflow database, without importing MLflow."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlparse

from vqg.storage.workspace import Workspace

EXPERIMENT = "vqg"
CHAMPION = "champion"
_ABSOLUTE_PATHS = {
    "experiments": ["artifact_location"],
    "runs": ["artifact_uri"],
    "model_versions": ["source", "storage_location"],
}


@dataclass(frozen=True)
class Version:
    name: str
    number: str
    aliases: list[str]
    tags: dict[str, str]
    source: str

    def folder(self, workspace: Workspace) -> Path:
        """Where the packaged model lies now, even if the workspace has moved."""
        inside = unquote(urlparse(self.source).path).rpartition("/mlflow/artifacts/")[2]
        return workspace.mlflow / "artifacts" / inside


def database_path(workspace: Workspace) -> Path:
    return workspace.mlflow / "mlflow.db"


def artifact_root(workspace: Workspace) -> str:
    return (workspace.mlflow / "artifacts").as_uri()


def _rows(workspace: Workspace, table: str, columns: str) -> list[Any]:
    """Nothing if MLflow has not made that table yet."""
    if not database_path(workspace).exists():
        return []
    with closing(sqlite3.connect(f"{database_path(workspace).as_uri()}?mode=ro", timeout=60, uri=True)) as database:
        if not database.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [table]).fetchone():
            return []
        return database.execute(f"SELECT {columns} FROM {table}").fetchall()


def registered_versions(workspace: Workspace) -> list[Version]:
    """Oldest first."""
    rows = _rows(workspace, "model_versions", "version, name, source, current_stage")
    versions = {
        (name, number): Version(name, str(number), [], {}, source)
        for number, name, source, stage in sorted(rows)
        if stage != "Deleted_Internal"
    }
    for name, number, key, value in _rows(workspace, "model_version_tags", "name, version, key, value"):
        if (name, number) in versions:
            versions[name, number].tags[key] = value
    for name, number, alias in _rows(workspace, "registered_model_aliases", "name, version, alias"):
        if (name, number) in versions:
            versions[name, number].aliases.append(alias)
    return list(versions.values())


def follow_move(workspace: Workspace) -> None:
    """MLflow stores absolute paths, and has no call that changes them."""
    new = artifact_root(workspace)
    locations = dict(_rows(workspace, "experiments", "name, artifact_location"))
    old = locations.get(EXPERIMENT, new)
    if old == new or not old.endswith("/mlflow/artifacts"):
        return
    with closing(sqlite3.connect(database_path(workspace), timeout=60)) as database, database:
        for table, columns in _ABSOLUTE_PATHS.items():
            for column in columns:
                database.execute(
                    f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                    f"WHERE substr({column}, 1, length(:old)) = :old",
                    {"old": old, "new": new},
                )
