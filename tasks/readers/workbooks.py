"""Excel workbooks."""

import zipfile
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from vqg.tasks.readers.cells import brief, cell_text
from vqg.tasks.readers.columns import HEADER_WITHIN, MAX_TABLE_BYTES, Cells, Role, Rows, is_header, no_columns, quoted
from vqg_models.errors import VqgError


def read_workbook(path: Path, roles: Sequence[Role]) -> Rows:
    """The rows of the one sheet that has the columns."""
    sheets = _sheets(path)
    tables = {}
    for title, rows in sheets.items():
        for number, row in enumerate(rows[:HEADER_WITHIN], 1):
            header = list(map(cell_text, row))
            if is_header(header, roles):
                tables[title] = header, enumerate(rows[number:], number + 1)
                break
    if len(tables) > 1:
        raise VqgError(f"{path} has a table on each of the sheets {quoted(list(tables))}. Put the rows on one sheet.")
    if not tables:
        first_row = next((row for rows in sheets.values() for row in rows if any(row)), [])
        raise no_columns(path, roles, ", ".join(map(cell_text, first_row)))
    return tables.popitem()[1]


def _sheets(path: Path) -> dict[str, list[Cells]]:
    import openpyxl

    sheets = {}
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_TABLE_BYTES:
                raise ValueError(f"it unpacks past the limit of {MAX_TABLE_BYTES >> 20} MB")
        with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as workbook:
            for sheet in workbook.worksheets:
                if sheet.sheet_state == "visible":
                    sheet.reset_dimensions()  # Some writers state them wrongly, which would cut rows off.
                    sheets[sheet.title] = [list(row) for row in sheet.iter_rows(values_only=True)]
    except Exception as error:  # openpyxl passes on whatever its zip and XML parsers raise.
        raise VqgError(f"{path} cannot be read as a workbook ({brief(error)}). Save it as CSV.") from None
    return sheets
