"""A table of remembered answers on disk. Losing it costs only time."""

import json
import sqlite3
from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path


class Memo:
    def __init__(self, path: Path) -> None:
        self.path = path

    def get(self, keys: Iterable[str]) -> dict[str, str]:
        query = "SELECT key, value FROM memo WHERE key IN (SELECT value FROM json_each(?))"
        try:
            with closing(self._connect()) as database:
                return dict(database.execute(query, [json.dumps(list(keys))]))
        except sqlite3.OperationalError:
            raise
        except sqlite3.DatabaseError:  # Damaged, as opposed to busy or out of space.
            self.path.unlink(missing_ok=True)
            return {}

    def put(self, values: Mapping[str, str]) -> None:
        if values:
            with closing(self._connect()) as database, database:
                database.executemany("REPLACE INTO memo VALUES (?, ?)", values.items())

    def _connect(self) -> sqlite3.Connection:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        database = sqlite3.connect(self.path, timeout=120)
        database.execute("CREATE TABLE IF NOT EXISTS memo (key TEXT PRIMARY KEY, value TEXT) WITHOUT ROWID")
        return database
