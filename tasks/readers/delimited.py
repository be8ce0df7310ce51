"""CSV in any dialect. A stray comma or quote that would move text to another column or row is refused."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from vqg.tasks.readers.cells import brief, has_end_mark
from vqg.tasks.readers.columns import Role, find_columns, header_key, is_header, no_columns
from vqg_models.errors import VqgError
from vqg_models.vision.folders import has_picture_suffix

HEADER_WITHIN = 30
SEPARATORS = ",\t;|"

_FORMULA_GUARD = re.compile(r"^'(?= *[=+\-@\t\r])")  # What keeps a spreadsheet from running a cell.


class Line(NamedTuple):
    number: int
    cells: list[str]
    written: list[str]  # The file's lines that the row fills.


def read_delimited(path: Path, text: str, roles: Sequence[Role]) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """The header, and each row with its line number."""
    lines = io.StringIO(text, newline="").readlines()
    start, separator, header = _find_header(path, lines, roles)
    keys = list(map(header_key, header))
    rows = [row for row in _parse(path, lines, start, separator) if not _repeats(row.cells, keys)]
    places = find_columns(path, header, roles)
    _refuse_swallowed_rows(path, rows, separator, places[roles[0].name][0])
    _refuse_extra_cells(path, rows, separator, header)
    for role in roles:
        if role.is_text and role.name in places:
            _refuse_cut_texts(path, rows, separator, header, places[role.name])
    return header, [(row.number, row.cells) for row in rows]


def _find_header(path: Path, lines: list[str], roles: Sequence[Role]) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines[:HEADER_WITHIN], 1):
        for separator in SEPARATORS:
            cells = next(csv.reader([line[:10_000].strip("\r\n")], delimiter=separator, skipinitialspace=True), [])
            if is_header(cells, roles):
                return number, separator, [cell.strip() for cell in cells]
    raise no_columns(path, roles, "".join(lines[:1]))


def _parse(path: Path, lines: list[str], start: int, separator: str) -> Iterator[Line]:
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True, strict=True)
    done = start
    try:
        for cells in reader:
            end = start + reader.line_num
            yield Line(done + 1, list(map(_as_meant, cells)), lines[done:end])
            done = end
    except csv.Error as error:
        raise VqgError(f"{path}, line {done + 1}: {error}. Check its quotation marks.") from None


def _as_meant(cell: str) -> str:
    if cell.startswith("'"):
        cell = _FORMULA_GUARD.sub("", cell)
    return cell.strip()


def _repeats(cells: list[str], keys: list[str]) -> bool:
    """Whether this is the header again, as in files that were joined."""
    return bool(cells) and header_key(cells[0]) == keys[0] and list(map(header_key, cells)) == keys


def _refuse_swallowed_rows(path: Path, rows: list[Line], separator: str, image_place: int) -> None:
    for row in rows:
        if len(row.written) > 1 and sum(_names_an_image(line, separator, image_place) for line in row.written) > 1:
            raise VqgError(
                f"{path}, line {row.number}: a quotation mark opens here and closes on line "
                f"{row.number + len(row.written) - 1}, which makes one cell of several rows. "
                'Close it, or write a quotation mark inside a quoted text as "".'
            )


def _names_an_image(line: str, separator: str, image_place: int) -> bool:
    fields = line.rstrip("\r\n").split(separator)
    if len(fields) <= max(image_place, 1):
        return False
    name = fields[image_place].strip('" ')
    if has_picture_suffix(name) or name.isdecimal() or re.match(r"https?://", name):
        return True
    reads_as_prose = fields[1].startswith(" ") or not fields[1]
    return bool(re.fullmatch(r"[\w/.-]+", name)) and not reads_as_prose


def _refuse_extra_cells(path: Path, rows: list[Line], separator: str, header: list[str]) -> None:
    width = max(place for place, name in enumerate(header) if name) + 1
    numbers = [str(row.number) for row in rows if any(row.cells[width:])]
    if numbers:
        raise VqgError(
            f"{path}, line {', '.join(numbers[:20])}: more cells than the header's {width}. "
            f"Put text that holds {separator!r} in double quotes."
        )


def _refuse_cut_texts(path: Path, rows: list[Line], separator: str, header: list[str], places: list[int]) -> None:
    """A text that an unquoted separator cut in two has no end mark, and the next cell looks like its rest."""
    if separator == "\t":
        return
    widths = Counter(len(row.cells) for row in rows)
    usual_width = len(header)
    if len(rows) > 1 and widths[len(header) + 1] == len(rows):  # Every row ends in a separator.
        usual_width += 1
    asking = Counter(place for row in rows for place, cell in enumerate(row.cells) if cell.endswith("?"))
    for row in rows:
        for place in places:
            if place + 1 >= len(row.cells):
                continue
            start, rest = row.cells[place : place + 2]
            if not start or not rest or has_end_mark(start):
                continue
            written = "".join(row.written)
            spaced = f"{start}{separator} {rest}" in written
            if not spaced and f"{start}{separator}{rest}" not in written:
                continue  # One of the two is in quotes.
            spaced_unlike_others = spaced and re.search(rf"{re.escape(separator)}[\w./]", written)
            took_the_mark = rest.endswith("?") and asking[place + 1] < asking[place] and place + 1 not in places
            if len(row.cells) > usual_width or spaced_unlike_others or took_the_mark:
                raise VqgError(
                    f"{path}, line {row.number}: '{brief(start)}' seems to go on in the next column, as "
                    f"'{brief(rest)}'. Put the text in double quotes, whether or not it does."
                )
