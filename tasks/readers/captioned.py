"""What `ask` is given: pictures, folders, and tables of pictures with their captions."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from vqg.tasks.readers.cells import CellError, cell_text
from vqg.tasks.readers.columnar import Embedded
from vqg.tasks.readers.columns import CAPTION_HEADER, FILE_HEADERS, ID_HEADER, Role
from vqg.tasks.readers.own import existing_file
from vqg.tasks.readers.tables import picture_in, read_table
from vqg_models.errors import VqgError

SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm", ".parquet", ".pq", ".json", ".jsonl", ".ndjson")
ROLES = (Role("image", (*FILE_HEADERS, ID_HEADER), required=True), Role("caption", (CAPTION_HEADER,)))


def with_captions(paths: Sequence[Path], caption: str | None) -> tuple[list[Path], list[str | None]]:
    """The paths with each table's rows in its place, and a caption for each. `caption` is for those without one."""
    captioned: list[tuple[Path, str]] = []
    for path in paths:
        is_table = path.suffix.lower() in SUFFIXES and not path.is_dir()
        captioned += _rows(path) if is_table else [(path, "")]
    return [path for path, _ in captioned], [own or caption for _, own in captioned]


def _rows(path: Path) -> list[tuple[Path, str]]:
    """A row that repeats another counts once, as in a table with a row for each question."""
    table, rows = read_table(path, ROLES), []
    for line, cells in table.rows:
        try:
            name, caption = picture_in(table.cell(cells, "image")), table.cell(cells, "caption")
            if isinstance(name, Embedded) or not name or "://" in name:
                raise CellError("`ask` needs the path of a picture's file here")
            if isinstance(caption, list | dict):
                raise CellError("the caption must be one text")
        except CellError as error:
            raise VqgError(f"{path}, row {line}: {error}.") from None
        written = Path(name)
        with suppress(CellError):  # A missing file is that picture's own error, and the rest go on.
            written = existing_file(path.parent, name)
        rows.append((path.parent / written, cell_text(caption)))
    return list(dict.fromkeys(rows))
