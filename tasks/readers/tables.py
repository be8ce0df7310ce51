"""Tables as people save them: CSV in any dialect, JSON, JSON Lines and Parquet."""

import csv
import io
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from charset_normalizer import from_bytes

from vqg_models.errors import VqgError

MAX_TABLE_BYTES = 2 << 30
HEADER_WITHIN = 30
SEPARATORS = ",\t;|"

Columns = Mapping[str, Sequence[str]]  # Our name for a column, and the headers that mean it, best first.
Numbered = tuple[int, dict[str, Any]]


def read_text(path: Path) -> str:
    if not path.is_file():
        raise VqgError(f"{path} is not a file." if path.exists() else f"{path} does not exist.")
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise VqgError(f"{path} is past the limit of {MAX_TABLE_BYTES >> 30} GB for a text file.")
    match = from_bytes(path.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    if match is None or "\0" in (text := str(match)):
        raise VqgError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as CSV in UTF-8.")
    return text.lstrip("\ufeff")


def parse_json(text: str, where: object) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise VqgError(f"{where} is not valid JSON: {error}.") from None


def read_table(path: Path, columns: Columns, required: Sequence[str]) -> list[Numbered]:
    """Each row that is not empty, with its line number, under our names for the columns."""
    suffix = path.suffix.lower()
    if suffix in (".xlsx", ".xls", ".ods", ".numbers"):
        raise VqgError(f"{path} is a spreadsheet. Save it as CSV.")
    if suffix in (".parquet", ".pq"):
        rows = _named(path, _parquet(path), columns, required)
    elif (text := read_text(path)).lstrip().startswith(("{", "[")) and suffix not in (".csv", ".tsv"):
        rows = _named(path, _json(path, text), columns, required)
    else:
        rows = _delimited(path, text, columns, required)
    return [(line, row) for line, row in rows if any(value not in (None, "") for value in row.values())]


def _key(header: object) -> str:
    return re.sub(r"[\W_]+", "", str(header).lower())


def _places(headers: Sequence[object], columns: Columns) -> dict[str, int]:
    keys = [_key(header) for header in headers]
    found = {name: [keys.index(_key(one)) for one in known if _key(one) in keys] for name, known in columns.items()}
    return {name: places[0] for name, places in found.items() if places}


def _no_columns(path: Path, columns: Columns, required: Sequence[str], saw: object) -> VqgError:
    wanted = " and ".join(f"'{columns[name][0]}'" for name in required)
    return VqgError(f"{path} needs the columns {wanted}, but it has: {str(saw)[:200] or 'nothing'}")


def _parquet(path: Path) -> list[tuple[int, Any]]:
    from vqg.storage.parquet import read_rows

    try:
        return list(enumerate(read_rows(path), 1))
    except (OSError, ValueError) as error:
        raise VqgError(f"{path} cannot be read as Parquet: {error}") from None


def _json(path: Path, text: str) -> list[tuple[int, Any]]:
    if path.suffix.lower() in (".jsonl", ".ndjson") or re.match(r"\s*\{[^\r\n]*\}\s*[\r\n]\s*\{", text):
        lines = enumerate(io.StringIO(text, newline=None), 1)
        return [(number, parse_json(line, f"{path}, line {number},")) for number, line in lines if line.strip()]
    document = parse_json(text, path)
    if isinstance(document, dict):  # VQA's and COCO's files wrap their rows.
        lists = [document.get(name) for name in ("annotations", "questions")]
        document = next(
            (one for one in lists if isinstance(one, list) and one and isinstance(one[0], dict)), [document]
        )
    return list(enumerate(document, 1))


def _named(path: Path, rows: list[tuple[int, Any]], columns: Columns, required: Sequence[str]) -> Iterator[Numbered]:
    layouts: dict[tuple[str, ...], dict[str, int]] = {}
    for number, row in rows:
        if not isinstance(row, dict):
            raise VqgError(f"{path}, row {number}: expected an object with named fields, not {str(row)[:60]!r}.")
        headers, values = tuple(row), list(row.values())
        if headers not in layouts:
            layouts[headers] = _places(headers, columns)
        yield number, {name: values[place] for name, place in layouts[headers].items()}
    if not set(required) <= {name for layout in layouts.values() for name in layout}:
        raise _no_columns(path, columns, required, ", ".join(next(iter(layouts), ())))


def _delimited(path: Path, text: str, columns: Columns, required: Sequence[str]) -> Iterator[Numbered]:
    lines = io.StringIO(text, newline="").readlines()
    for skipped, line in enumerate(lines[:HEADER_WITHIN]):
        for separator in SEPARATORS:
            header = next(csv.reader([line[:10_000].strip("\r\n")], delimiter=separator, skipinitialspace=True), [])
            if set(required) <= (places := _places(header, columns)).keys():
                return _rows(path, lines, skipped + 1, separator, header, places)
    raise _no_columns(path, columns, required, "".join(lines[:1]).strip())


def _rows(
    path: Path, lines: list[str], skipped: int, separator: str, header: list[str], places: dict[str, int]
) -> Iterator[Numbered]:
    keys = [_key(name) for name in header]
    if twice := next((header[place] for place in places.values() if keys.count(keys[place]) > 1), None):
        raise VqgError(f"{path} has two columns named '{twice}'. Keep one.")
    width = max(place for place, name in enumerate(header) if name.strip()) + 1
    reader = csv.reader(lines[skipped:], delimiter=separator, skipinitialspace=True, strict=True)
    number, overfull = skipped + 1, []
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            if any(cells[width:]):
                overfull.append(number)
            elif [_key(cell) for cell in cells[:1]] != keys[:1] or [_key(cell) for cell in cells] != keys:
                yield number, {name: cells[place] if place < len(cells) else "" for name, place in places.items()}
            number = skipped + reader.line_num + 1
    except csv.Error as error:
        raise VqgError(f"{path}, line {number}: {error}. Check its quotation marks.") from None
    if overfull:
        raise VqgError(
            f"{path}, line {', '.join(map(str, overfull[:20]))}: more cells than the header's {width}. "
            f"Put text that holds {separator!r} in double quotes."
        )


def cell_text(value: Any) -> str:
    """A cell as one line of text. A whole number that a spreadsheet made 42.0 is 42."""
    if value is None or value != value:
        return ""
    return " ".join(str(int(value) if isinstance(value, float) and value.is_integer() else value).split())


def cell_texts(value: Any, separator: str | None = None) -> list[str]:
    """The texts in a cell that holds one, a list, or several with a separator between."""
    parts = value if isinstance(value, list) else cell_text(value).split(separator) if separator else [value]
    return [text for part in parts if (text := cell_text(part))]
