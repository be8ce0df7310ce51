"""A table of remembered answers on disk. Losing it, or being unable to write it, costs only time."""

import json
import os
import sqlite3
from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path


class Memo:
    def __init__(self, path: Path) -> None:
        self.path = path

    def get(self, keys: Iterable[str]) -> dict[str, str]:
        query = "SELECT key, value FROM memo WHERE key IN (SELECT value FROM json_each(?))"
        if not self._is_writable() and not os.access(self.path, os.R_OK):
            return {}
        try:
            with closing(self._connect()) as database:
                return dict(database.execute(query, [json.dumps(list(keys))]))
        except sqlite3.DatabaseError as error:
            if not self._is_writable():
                return {}
            if isinstance(error, sqlite3.OperationalError):  # Busy or out of space, as opposed to damaged.
                raise
            self.path.unlink(missing_ok=True)
            return {}

    def put(self, values: Mapping[str, str]) -> None:
        if values and self._is_writable():
            with closing(self._connect()) as database, database:
                database.executemany("REPLACE INTO memo VALUES (?, ?)", values.items())

    def _is_writable(self) -> bool:
        """SQLite also writes a journal beside the file."""
        folder = next(folder for folder in self.path.parents if folder.exists())
        return os.access(folder, os.W_OK) and (os.access(self.path, os.W_OK) or not self.path.exists())

    def _connect(self) -> sqlite3.Connection:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        database = sqlite3.connect(self.path, timeout=120)
        database.execute("CREATE TABLE IF NOT EXISTS memo (key TEXT PRIMARY KEY, value TEXT) WITHOUT ROWID")
        return database
