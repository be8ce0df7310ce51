"""Tables as people save them: CSV in any dialect, Excel, JSON, JSON Lines and Parquet."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from vqg.storage.workspace import remote_scheme
from vqg.tasks.readers.cells import CellError, brief, cell_text, cell_texts, is_empty
from vqg.tasks.readers.columnar import Embedded, read_parquet
from vqg.tasks.readers.columns import MAX_TABLE_BYTES, SAMPLED_ROWS, Cells, Places, Role, Rows, find_columns, quoted
from vqg.tasks.readers.delimited import lines_of, read_delimited
from vqg.tasks.readers.workbooks import read_workbook
from vqg_models.errors import VqgError
from vqg_models.text import MAX_CHARACTERS

MAX_ROWS = 5_000_000

_EXCEL_ESCAPE = re.compile(r"_x(00[01][0-9A-F])_")  # A control character. It outlives an export to any format.


@dataclass
class Table:
    path: Path
    header: list[str]
    places: Places
    # Each with its line number. Only the first SAMPLED_ROWS keep their unused cells.
    rows: list[tuple[int, Cells]] = field(default_factory=list)

    def cell(self, cells: Cells, role: str) -> Any:
        """None where the table has no such column."""
        return cells[self.places[role][0]] if role in self.places else None

    def texts(self, cells: Cells, role: str) -> list[str]:
        """Every text that a row has in a role's columns."""
        texts = []
        for place in self.places.get(role, ()):
            is_caption = role == "caption" or self.header[place].lower().startswith("caption")
            texts += cell_texts(cells[place], prose=is_caption)
        if any(len(text) > MAX_CHARACTERS for text in texts):
            raise CellError(f"a text is past the limit of {MAX_CHARACTERS:,} characters")
        return texts

    def sample(self, place: int) -> list[str]:
        """A column's first cells that are not empty."""
        return [cell_text(cells[place]) for _, cells in self.rows[:SAMPLED_ROWS] if not is_empty(cells[place])]

    def names(self, role: str) -> list[str]:
        return [self.header[place] for place in self.places.get(role, ())]

    @property
    def unused(self) -> list[int]:
        used = {place for places in self.places.values() for place in places}
        return [place for place, name in enumerate(self.header) if name and place not in used]

    @property
    def is_from_vqg(self) -> bool:
        """Whether `ask` or `export-questions` wrote it."""
        return "rank" in self.header or {"questions", "confidence"} <= set(self.header)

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


def read_text(path: Path, encoding: str | None = None) -> str:
    """Unless an encoding is named, it is UTF-8, or the one that the file's byte-order mark states."""
    _require_file(path)
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise VqgError(f"{path} is past the limit of {MAX_TABLE_BYTES >> 20} MB for a text file. Split it up.")
    content = path.read_bytes()
    try:
        return content.decode(encoding or json.detect_encoding(content)).lstrip("\ufeff")
    except LookupError:
        raise VqgError(f"'{encoding}' is not the name of an encoding, as cp1252 and shift_jis are.") from None
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise VqgError(
            f"{path}, line {line}, is not {encoding or error.encoding} text. Save it as UTF-8 (Excel's CSV UTF-8). "
            "Or, if all your tables are in one other encoding, name it with data.encoding=NAME, or with --encoding "
            "for `vqg score`. Windows writes cp1252 in Western Europe, and cp1251 for Cyrillic."
        ) from None


def parse_json(text: str, where: object) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise VqgError(f"{where} is not valid JSON: {error}.") from None


def read_table(path: Path, roles: Sequence[Role], encoding: str | None = None) -> Table:
    """The rows that hold anything in the roles' columns. The first role is the one that names the picture."""
    header, rows = _read(path, roles, encoding)
    table = Table(path, header, find_columns(path, header, roles))
    used = [place for places in table.places.values() for place in places]
    for line, cells in rows:
        cells += [None] * (len(header) - len(cells))
        if all(is_empty(cells[place]) for place in used) or cells == header:  # Joined files repeat their header.
            continue
        if len(table.rows) == MAX_ROWS:
            raise VqgError(f"{path} is past the limit of {MAX_ROWS:,} rows. Split it up.")
        kept = cells if len(table.rows) < SAMPLED_ROWS else [None] * (max(used) + 1)
        for place in used:
            kept[place] = _unescaped(cells[place])
        table.rows.append((line, kept))
    return table


def _unescaped(cell: Any) -> Any:
    if isinstance(cell, str) and "_x00" in cell:
        return _EXCEL_ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), cell)
    return cell


def _read(path: Path, roles: Sequence[Role], encoding: str | None) -> Rows:
    _require_file(path)
    suffix = path.suffix.lower()
    if suffix in (".xls", ".xlsb", ".ods", ".numbers"):
        raise VqgError(f"{path} is a spreadsheet of a kind that vqg does not read. Save it as CSV or .xlsx.")
    if suffix in (".xlsx", ".xlsm"):
        return read_workbook(path, roles)
    if suffix in (".parquet", ".pq"):
        return read_parquet(path)
    text = read_text(path, encoding)
    if suffix in (".csv", ".tsv") or not re.match(r"\s*[{\[]", text):
        return read_delimited(path, text, roles)
    objects = _json_objects(path, text)
    for number, fields in objects:
        if not isinstance(fields, dict):
            raise VqgError(f"{path}, row {number}: expected an object with named fields, not {brief(fields, 60)}.")
    header = list({name: None for _, fields in objects for name in fields})
    return header, ((number, list(map(fields.get, header))) for number, fields in objects)


def _json_objects(path: Path, text: str) -> list[tuple[int, Any]]:
    if path.suffix.lower() in (".jsonl", ".ndjson") or re.match(r"\s*\{[^\r\n]*\}\s*[\r\n]\s*\{", text):
        lines = enumerate(lines_of(text), 1)
        return [(number, parse_json(line, f"{path}, line {number},")) for number, line in lines if line.strip()]
    document = parse_json(text, path)
    if isinstance(document, dict):
        rows = document.get("annotations") or document.get("questions")  # COCO's files, and VQA's.
        is_one_row = "image" in document or "image_id" in document or not isinstance(rows, list)
        document = [document] if is_one_row else rows
    return list(enumerate(document, 1))
