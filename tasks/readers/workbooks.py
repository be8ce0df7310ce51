"""Excel workbooks."""

import zipfile
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from vqg.tasks.readers.cells import brief, cell_text
from vqg.tasks.readers.columns import Role, is_header, no_columns, quoted
from vqg.tasks.readers.delimited import HEADER_WITHIN
from vqg_models.errors import VqgError

MAX_UNPACKED_BYTES = 2 << 30


def read_workbook(path: Path, roles: Sequence[Role]) -> tuple[list[str], list[tuple[int, list[Any]]]]:
    """The header and the numbered rows of the one sheet that has the columns."""
    sheets = _sheets(path)
    tables = {}
    for title, rows in sheets.items():
        for number, row in enumerate(rows[:HEADER_WITHIN], 1):
            header = list(map(cell_text, row))
            if is_header(header, roles):
                below = enumerate(rows[number:], number + 1)
                tables[title] = header, [(line, cells) for line, cells in below if cells != row]
                break
    if len(tables) > 1:
        raise VqgError(f"{path} has a table on each of the sheets {quoted(list(tables))}. Put the rows on one sheet.")
    if not tables:
        first_row = next((row for rows in sheets.values() for row in rows if any(row)), [])
        raise no_columns(path, roles, ", ".join(map(cell_text, first_row)))
    return tables.popitem()[1]


def _sheets(path: Path) -> dict[str, list[list[Any]]]:
    import openpyxl

    sheets = {}
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise ValueError(f"it unpacks past the limit of {MAX_UNPACKED_BYTES >> 30} GB")
        with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as workbook:
            for sheet in workbook.worksheets:
                if sheet.sheet_state == "visible":
                    sheet.reset_dimensions()  # Some writers state them wrongly, which would cut rows off.
                    sheets[sheet.title] = [list(row) for row in sheet.iter_rows(values_only=True)]
    except Exception as error:  # openpyxl passes on whatever its zip and XML parsers raise.
        raise VqgError(f"{path} cannot be read as a workbook ({brief(error)}). Save it as CSV.") from None
    return sheets
