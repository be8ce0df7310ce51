"""Parquet tables, whose cells may hold whole picture files, as Hugging Face's datasets do."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from vqg.tasks.readers.cells import brief
from vqg.tasks.readers.columns import Rows
from vqg_models.errors import VqgError

PICTURES_AT_ONCE = 16


@dataclass(frozen=True)
class Embedded:
    """Stands for a file in a cell, so that a table's pictures are never all in memory."""

    table: Path
    column: str
    name: str  # Often empty, and not always unique.
    sha256: str

    def __str__(self) -> str:
        return self.name or self.sha256[:16]


def read_parquet(path: Path) -> Rows:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        status = path.stat()
        with pq.ParquetFile(path) as file:
            columns = []
            for field in file.schema_arrow:
                if _holds_files(field.type):
                    columns.append(_stand_ins(path, field.name, (status.st_size, status.st_ctime_ns)))
                else:
                    columns.append(file.read([field.name], use_threads=False).column(0).to_pylist())
            return file.schema_arrow.names, enumerate(map(list, zip(*columns, strict=True)), 1)
    except (OSError, ValueError, pa.ArrowException) as error:
        raise VqgError(f"{path} cannot be read as Parquet: {brief(error, 200)}") from None


def _holds_files(kind: Any) -> bool:
    import pyarrow as pa

    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return _holds_files(kind.value_type)
    if pa.types.is_struct(kind):
        return kind.get_field_index("bytes") >= 0
    return bool(pa.types.is_binary(kind) or pa.types.is_large_binary(kind))


def _cells(path: Path, column: str) -> Iterator[Any]:
    import pyarrow.parquet as pq

    with pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
        for batch in file.iter_batches(PICTURES_AT_ONCE, columns=[column], use_threads=False):
            yield from batch.column(0).to_pylist()


def _files(cell: Any) -> list[tuple[str, bytes | None]]:
    """The name and content of each file in a cell."""
    if isinstance(cell, list):
        return [file for item in cell for file in _files(item)]
    if isinstance(cell, dict):
        return [(cell.get("path") or "", cell["bytes"])]
    return [("", cell)]


@lru_cache(maxsize=1024)
def _stand_ins(path: Path, column: str, stamp: tuple[int, int]) -> list[Any]:
    """A run looks at its table several times, and hashes its pictures once."""

    def stand_in(name: str, content: bytes | None) -> Embedded | str:
        return Embedded(path, column, name, hashlib.sha256(content).hexdigest()) if content else name

    return [[stand_in(*file) for file in _files(cell)] for cell in _cells(path, column)]


def embedded_files(path: Path, column: str) -> Iterator[bytes]:
    for cell in _cells(path, column):
        yield from (content for _, content in _files(cell) if content)
