"""CSV in any dialect. A stray comma or quote that would move text to another column or row is refused."""

import importlib.util
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain, islice, tee
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from vqg.tasks.readers.cells import brief
from vqg.tasks.readers.columns import (
    HEADER_WITHIN,
    MAX_TABLE_BYTES,
    SAMPLED_ROWS,
    Cells,
    Role,
    Rows,
    find_columns,
    is_header,
    no_columns,
)
from vqg_models.errors import VqgError
from vqg_models.text import QUESTION_MARKS, has_end_mark
from vqg_models.vision.folders import has_picture_suffix

SEPARATORS = ",\t;|"

_FORMULA_GUARD = re.compile(r"^'(?= *[=+\-@\t\r])")  # What keeps a spreadsheet from running a cell.


class Line(NamedTuple):
    number: int
    cells: list[str]
    written: list[str]  # The file's lines that the row fills.


@cache
def _csv() -> ModuleType:
    """A second instance of Python's CSV parser, because the limit on a cell's size in the first is the host's."""
    spec = importlib.util.find_spec("_csv")
    assert spec and spec.loader
    parser = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(parser)
    parser.field_size_limit(MAX_TABLE_BYTES)
    return parser


def lines_of(text: str) -> Iterator[str]:
    """One at a time, with their ends. StringIO would take four times the text's memory."""
    return (line[0] for line in re.finditer(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text))


def read_delimited(path: Path, text: str, roles: Sequence[Role]) -> Rows:
    lines = lines_of(text)
    for number, line in enumerate(islice(lines, HEADER_WITHIN), 1):
        for separator in SEPARATORS:
            cells: list[str] = next(_csv().reader([line[:10_000]], delimiter=separator, skipinitialspace=True), [])
            if is_header(cells, roles):
                header = [cell.strip() for cell in cells]
                return header, _checked(path, _parse(path, lines, number, separator), separator, header, roles)
    raise no_columns(path, roles, next(lines_of(text), ""))


def _parse(path: Path, lines: Iterator[str], start: int, separator: str) -> Iterator[Line]:
    to_parse, as_written = tee(lines)
    reader = _csv().reader(to_parse, delimiter=separator, skipinitialspace=True, strict=True)
    done = 0
    try:
        for cells in reader:
            meant = [_FORMULA_GUARD.sub("", cell) if cell.startswith("'") else cell for cell in cells]
            yield Line(start + done + 1, list(map(str.strip, meant)), list(islice(as_written, reader.line_num - done)))
            done = reader.line_num
    except _csv().Error as error:
        raise VqgError(f"{path}, line {start + done + 1}: {error}. Check its quotation marks.") from None


def _checked(
    path: Path, rows: Iterator[Line], separator: str, header: list[str], roles: Sequence[Role]
) -> Iterator[tuple[int, Cells]]:
    places = find_columns(path, header, roles)
    texts = {place: role for role in roles if role.is_text for place in places.get(role.name, ())}
    width = max(place for place, name in enumerate(header) if name) + 1
    first = list(islice(rows, SAMPLED_ROWS))
    asking = Counter(at for row in first for at, cell in enumerate(row.cells) if has_end_mark(cell, QUESTION_MARKS))
    for row in chain(first, rows):
        if len(row.written) > 1 and sum(_is_a_row(one, separator, places[roles[0].name][0]) for one in row.written) > 1:
            raise VqgError(
                f"{path}, line {row.number}: a quotation mark opens here and closes on line "
                f"{row.number + len(row.written) - 1}, which makes one cell of several rows. "
                'Close it, or write a quotation mark inside a quoted text as "".'
            )
        if any(row.cells[width:]):
            raise VqgError(
                f"{path}, line {row.number}: more cells than the header's {width}. "
                f"Put text that holds {separator!r} in double quotes."
            )
        for place, role in texts.items():
            next_seldom_asks = asking[place + 1] < asking[place] and texts.get(place + 1) is not role
            if separator != "\t" and _is_cut(row, place, separator, next_seldom_asks=next_seldom_asks):
                raise VqgError(
                    f"{path}, line {row.number}: '{brief(row.cells[place])}' seems to go on in the next column, as "
                    f"'{brief(row.cells[place + 1])}'. Put the text in double quotes, whether or not it does."
                )
        yield row.number, row.cells


def _is_a_row(line: str, separator: str, image_place: int) -> bool:
    fields = line.rstrip("\r\n").split(separator)
    if len(fields) <= max(image_place, 1):
        return False
    name = fields[image_place].strip('" ')
    if has_picture_suffix(name) or name.isdecimal() or re.match(r"https?://", name):
        return True
    reads_as_prose = fields[1].startswith(" ") or not fields[1]
    return bool(re.fullmatch(r"[\w/.-]+", name, re.ASCII)) and not reads_as_prose


def _is_cut(row: Line, place: int, separator: str, *, next_seldom_asks: bool) -> bool:
    """A text that an unquoted separator cut in two has no end mark, and the next cell looks like its rest."""
    start, rest, *_ = [*row.cells[place : place + 2], "", ""]
    if not start or not rest or has_end_mark(start):
        return False
    written = "".join(row.written)
    spaced = f"{start}{separator} {rest}" in written
    if not spaced and f"{start}{separator}{rest}" not in written:
        return False  # One of the two is in quotes.
    spaced_unlike_others = spaced and bool(re.search(rf"{re.escape(separator)}[\w./]", written))
    return spaced_unlike_others or (next_seldom_asks and has_end_mark(rest, QUESTION_MARKS))
