"""Tables as people save them: CSV in any dialect, Excel, JSON, JSON Lines and Parquet."""

import io
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from charset_normalizer import from_bytes

from vqg.storage.workspace import remote_scheme
from vqg.tasks.readers.cells import CellError, brief, cell_text, cell_texts, is_empty
from vqg.tasks.readers.columnar import Embedded, read_parquet
from vqg.tasks.readers.columns import Places, Role, find_columns, header_key, quoted
from vqg.tasks.readers.delimited import read_delimited
from vqg.tasks.readers.workbooks import read_workbook
from vqg_models.errors import VqgError
from vqg_models.text import MAX_CHARACTERS

MAX_TABLE_BYTES = 2 << 30

Cells = list[Any]


@dataclass
class Table:
    path: Path
    header: list[str]
    rows: list[tuple[int, Cells]]  # Each with its line number.
    places: Places

    def cell(self, cells: Cells, role: str) -> Any:
        """None where the table has no such column."""
        if role not in self.places:
            return None
        return cells[self.places[role][0]]

    def texts(self, cells: Cells, role: str) -> list[str]:
        """Every text that a row has in a role's columns."""
        texts = []
        for place in self.places.get(role, ()):
            is_caption = self.header[place].lower().startswith("caption")
            texts += cell_texts(cells[place], prose=is_caption)
        if any(len(text) > MAX_CHARACTERS for text in texts):
            raise CellError(f"a text is past the limit of {MAX_CHARACTERS:,} characters")
        return texts

    def names(self, role: str) -> list[str]:
        return [self.header[place] for place in self.places.get(role, ())]

    @property
    def unused(self) -> list[int]:
        used = {place for places in self.places.values() for place in places}
        return [place for place, name in enumerate(self.header) if name and place not in used]

    def describe(self) -> str:
        """Which columns were used, and which were not."""
        text = "; ".join(f"{role} from {quoted(self.names(role))}" for role in self.places)
        if self.unused:
            text += f". Not used: {quoted([self.header[place] for place in self.unused])}"
        return f"{self.path}: {text}."


def picture_in(cell: Any) -> str | Embedded:
    """A picture's name as it is written, or the picture itself."""
    if isinstance(cell, list):
        if len(cell) > 1:
            raise CellError(f"the row has {len(cell)} pictures. Give each a row of its own")
        return picture_in(next(iter(cell), None))
    if isinstance(cell, dict):
        if not cell.get("path"):
            raise CellError(f"expected a picture's name, not an object with {brief(', '.join(map(str, cell)))}")
        return picture_in(cell["path"])
    if isinstance(cell, Embedded):
        return cell
    name = cell.strip() if isinstance(cell, str) else cell_text(cell)
    if len(name) > 4096 or name.startswith(("data:image", "{'bytes'", "b'\\x")):
        raise CellError(f"{brief(name, 30)} is a picture as text. Give its path, or save the table as Parquet")
    return name


def _require_file(path: Path) -> None:
    if scheme := remote_scheme(path):
        raise VqgError(f"vqg reads only local files, not {scheme}:// addresses. Copy {path.name} to this machine.")
    if not path.exists():
        raise VqgError(f"{path} does not exist.")
    if not path.is_file():
        raise VqgError(f"{path} is not a file.")


def read_text(path: Path) -> str:
    _require_file(path)
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise VqgError(f"{path} is past the limit of {MAX_TABLE_BYTES >> 30} GB for a text file.")
    match = from_bytes(path.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    if match is None or "\0" in str(match):
        raise VqgError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as CSV in UTF-8.")
    return str(match).lstrip("\ufeff")


def parse_json(text: str, where: object) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise VqgError(f"{where} is not valid JSON: {error}.") from None


def read_table(path: Path, roles: Sequence[Role]) -> Table:
    """The rows that hold anything in the roles' columns. The first role is the one that names the picture."""
    header, rows = _read(path, roles)
    places = find_columns(path, header, roles)
    used = [place for columns in places.values() for place in columns]
    padded = ((line, cells + [None] * (len(header) - len(cells))) for line, cells in rows)
    filled = [(line, cells) for line, cells in padded if not all(is_empty(cells[place]) for place in used)]
    return Table(path, header, filled, places)


def _read(path: Path, roles: Sequence[Role]) -> tuple[list[str], list[tuple[int, Cells]]]:
    _require_file(path)
    suffix = path.suffix.lower()
    if suffix in (".xls", ".xlsb", ".ods", ".numbers"):
        raise VqgError(f"{path} is a spreadsheet of a kind that vqg does not read. Save it as CSV or .xlsx.")
    if suffix in (".xlsx", ".xlsm"):
        return read_workbook(path, roles)
    if suffix in (".parquet", ".pq"):
        return read_parquet(path)
    text = read_text(path)
    if text.lstrip().startswith(("{", "[")) and suffix not in (".csv", ".tsv"):
        return _as_columns(path, _json_rows(path, text))
    return read_delimited(path, text, roles)


def _json_rows(path: Path, text: str) -> list[tuple[int, Any]]:
    if path.suffix.lower() in (".jsonl", ".ndjson") or re.match(r"\s*\{[^\r\n]*\}\s*[\r\n]\s*\{", text):
        lines = enumerate(io.StringIO(text, newline=None), 1)
        return [(number, parse_json(line, f"{path}, line {number},")) for number, line in lines if line.strip()]
    document = parse_json(text, path)
    if isinstance(document, dict):
        document = _wrapped_rows(document) or [document]
    return list(enumerate(document, 1))


def _wrapped_rows(document: dict[str, Any]) -> list[Any] | None:
    """VQA's and COCO's files put their rows under a name."""
    if "image" in document or "image_id" in document:
        return None
    for name in ("annotations", "questions", "data"):
        rows = document.get(name)
        if isinstance(rows, list) and rows and isinstance(rows[0], dict):
            return rows
    return None


def _as_columns(path: Path, objects: list[tuple[int, Any]]) -> tuple[list[str], list[tuple[int, Cells]]]:
    """A field is one column however its name is spelled, and an object may leave fields out."""
    header: list[str] = []
    by_key: dict[str, int] = {}
    layouts: dict[tuple[str, ...], list[int]] = {}
    rows = []
    for number, fields in objects:
        if not isinstance(fields, dict):
            raise VqgError(f"{path}, row {number}: expected an object with named fields, not {brief(fields, 60)}.")
        names = tuple(fields)
        if names not in layouts:
            layouts[names] = []
            for name in names:
                place = by_key.setdefault(header_key(name), len(header))
                if place == len(header) or place in layouts[names]:
                    place = len(header)
                    header.append(name)
                layouts[names].append(place)
        cells: Cells = [None] * len(header)
        for place, value in zip(layouts[names], fields.values(), strict=True):
            cells[place] = value
        rows.append((number, cells))
    return header, rows
