"""Parquet tables as rows of plain values. pyarrow is imported on first use, so that planning a run stays quick."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pyarrow as pa

Row = dict[str, Any]
Columns = Mapping[str, Any]


class RowWriter:
    """Appends groups of rows to one file, so that a long table is never whole in memory."""

    def __init__(self, path: Path, columns: Columns) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        types = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
        types |= {list[str]: pa.list_(pa.string()), list[float]: pa.list_(pa.float64())}
        self.schema = pa.schema([(name, types[kind]) for name, kind in columns.items()])
        self.writer = pq.ParquetWriter(path, self.schema, compression="zstd")

    def write(self, rows: Iterable[Mapping[str, Any]]) -> None:
        import pyarrow as pa

        self.writer.write_table(pa.Table.from_pylist(list(rows), self.schema))

    def __enter__(self) -> "RowWriter":
        return self

    def __exit__(self, *_: object) -> None:
        self.writer.close()


def write_rows(path: Path, columns: Columns, rows: Iterable[Mapping[str, Any]]) -> None:
    with RowWriter(path, columns) as writer:
        writer.write(rows)


def read_table(path: Path, columns: Sequence[str] | None = None, **equal: str) -> "pa.Table":
    """The rows whose columns have the given values."""
    import pyarrow.parquet as pq

    table = pq.ParquetFile(path).read(columns and list({*columns, *equal}), use_threads=False)
    if equal:
        import pyarrow.compute as pc

        for name, value in equal.items():
            table = table.filter(pc.equal(table[name], value))
    return table.select(columns) if columns else table


def read_rows(path: Path, columns: Sequence[str] | None = None, **equal: str) -> list[Row]:
    return list(read_table(path, columns, **equal).to_pylist())
