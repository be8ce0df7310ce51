"""A user's own data: a table of image, question, and optionally caption and split, or a folder of such tables."""

import os
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from vqg.tasks.merge.records import Record
from vqg.tasks.readers.cells import CellError, brief, cell_text
from vqg.tasks.readers.columnar import Embedded
from vqg.tasks.readers.columns import (
    ADDRESS_HEADERS,
    CAPTION_HEADER,
    FILE_HEADERS,
    ID_HEADERS,
    NO_COLUMN,
    QUESTION_HEADER,
    Role,
)
from vqg.tasks.readers.hub import SPLIT_NAMES, split_in, tables_in
from vqg.tasks.readers.tables import Cells, Table, picture_in, read_table
from vqg_models.errors import VqgError
from vqg_models.vision.folders import SUFFIXES, has_picture_suffix

DATASET = "own"
SHOWN = 20
SAMPLED_ROWS = 50

ROLES = (
    Role("image", (*FILE_HEADERS, *ADDRESS_HEADERS, *ID_HEADERS), required=True, setting="data.image_column"),
    Role("question", (QUESTION_HEADER,), required=True, is_text=True, setting="data.question_column"),
    Role("caption", (CAPTION_HEADER,), is_text=True, setting="data.caption_column"),
    Role("split", ("split", "(?:data|dataset)?split(?:name)?|set|subset|partition"), setting="data.split_column"),
)
_ASK_COLUMNS = {"image", "rank", "question", "questions", "confidence", "error", "model"}


class Problem(NamedTuple):
    table: str  # Empty where there is only one.
    line: int
    text: str


@dataclass
class OwnTable:
    path: Path
    tables: list[Path]
    records: list[Record] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)  # Path from the data's folder, by image id.
    embedded: dict[str, Embedded] = field(default_factory=dict)  # By image id.
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # How it was read.

    def refuse(self, more: Sequence[tuple[Record, str]]) -> None:
        """Raise one error for all the problems, if there are any."""
        problems = sorted([*self.problems, *(Problem(record.table, record.line, text) for record, text in more)])
        if not problems:
            return
        lines = [f"{self.path} has {len(problems):,} problem(s) to fix:"]
        for table, line, text in problems[:SHOWN]:
            where = f"{table}, row {line}" if table else f"row {line}"
            lines.append(f"  {where}: {text}")
        if len(problems) > SHOWN:
            lines.append(f"  and {len(problems) - SHOWN:,} more")
        raise VqgError("\n".join([*lines, *self.notes[:3]]))


def read_own(path: Path, columns: Mapping[str, str | Sequence[str] | None] | None = None) -> OwnTable:
    """`columns` has the headers that the user named, by role."""
    roles = [role.named((columns or {}).get(role.name)) for role in ROLES]
    own = OwnTable(path, tables_in(path) if path.is_dir() else [path])
    rows = []
    for file in own.tables:
        rows += _TableReader(own, read_table(file, roles)).rows()
    own.records = _photographs(rows)
    if not own.records and not own.problems:
        raise VqgError(f"{path} has a header but no rows with a question.")
    return own


def _photographs(rows: list[Record]) -> list[Record]:
    """One record for each photograph and split. A row without a split has the one that its photograph was given."""
    split_of = {row.image_id: row.split for row in reversed(rows) if row.split}
    records: dict[tuple[str, str], Record] = {}
    for row in rows:
        row.split = row.split or split_of.get(row.image_id, "")
        split_of[row.image_id] = row.split
        record = records.setdefault((row.image_id, row.split), row)
        if record is not row:
            record.questions += row.questions
            record.captions += row.captions
    for record in records.values():
        record.captions = list(dict.fromkeys(record.captions))
    return list(records.values())


class _TableReader:
    """Turns one table's rows into records, and adds its files and problems to `own`."""

    def __init__(self, own: OwnTable, table: Table) -> None:
        self.own, self.table = own, table
        self.in_folder = own.path.is_dir()
        self.root = own.path if self.in_folder else own.path.parent
        self.label = table.path.relative_to(self.root).as_posix() if self.in_folder else ""
        self.start = self._paths_start()
        self.ids: dict[str, str] = {}

    def rows(self) -> list[Record]:
        self.own.notes.append(self.table.describe())
        if self.start != self.table.path.parent:
            self.own.notes.append(f"Its paths start from {self.start}.")
        records, unanswered = [], 0
        for line, cells in self.table.rows:
            try:
                if self._is_unanswered(cells):
                    unanswered += 1
                else:
                    records.append(self._record(line, cells))
            except CellError as error:
                self.own.problems.append(Problem(self.label, line, str(error)))
        if unanswered:
            self.own.notes.append(f"{unanswered:,} rows with an error in place of a question were left out.")
        return records

    def _is_unanswered(self, cells: Cells) -> bool:
        """`ask` writes such a row for a picture that it could not read."""
        if "error" not in self.table.header or not cells[self.table.header.index("error")]:
            return False
        return not self.table.texts(cells, "question")

    def _record(self, line: int, cells: Cells) -> Record:
        record = Record(DATASET, "", "", line=line, table=self.label)
        picture = picture_in(self.table.cell(cells, "image"))
        if isinstance(picture, Embedded):
            record.image_id = self._embedded_id(picture)
        elif re.match(r"https?://", picture, re.I):
            record.image_id = record.url = picture
        else:
            record.image_id = self._file_id(picture)
        record.questions = self.table.texts(cells, "question")
        if not any(re.search(r"\w", question) for question in record.questions):
            raise CellError("the question is empty")
        record.captions = self.table.texts(cells, "caption")
        record.split = self._split(cells)
        if self.in_folder and not record.split:
            record.split = split_in(self.label) or split_in(self.own.files.get(record.image_id, "").rpartition("/")[0])
        return record

    def _split(self, cells: Cells) -> str:
        written = cell_text(self.table.cell(cells, "split"))
        if written and written.lower() not in SPLIT_NAMES:
            raise CellError(
                f"{self.table.names('split')[0]} is '{brief(written, 30)}', not train, val or test "
                f"(data.split_column={NO_COLUMN} ignores it)"
            )
        return SPLIT_NAMES.get(written.lower(), "")

    def _embedded_id(self, picture: Embedded) -> str:
        image_id = str(picture)
        if self.own.embedded.setdefault(image_id, picture).sha256 != picture.sha256:  # Its name is another's.
            image_id = f"{picture.sha256[:16]}/{picture.name}"
            self.own.embedded.setdefault(image_id, picture)
        return image_id

    def _file_id(self, name: str) -> str:
        if name in self.ids:
            return self.ids[name]
        if not name:
            raise CellError("the image is empty")
        if re.match(r"\w+://", name):
            raise CellError(f"{brief(name)}: only http and https addresses are fetched. Copy it to this machine")
        file = _existing(self.start, name)
        if file is None:
            raise CellError(f"there is no file {brief(name)} (paths start from {self.start})")
        if self.in_folder:
            file = self.start.relative_to(self.root) / file
        elif self.start != self.root:
            file = os.path.relpath(self.start.resolve(), self.root.resolve()) / file
        self.ids[name] = self.own.files[file.as_posix()] = file.as_posix()
        return self.ids[name]

    def _paths_start(self) -> Path:
        """The table's folder. But `ask` writes paths from where it ran, which is here or above the table."""
        folder, header = self.table.path.parent, set(self.table.header)
        if self.in_folder or not (header <= _ASK_COLUMNS and header & {"rank", "questions"}):
            return folder
        cells = [self.table.cell(cells, "image") for _, cells in self.table.rows[:SAMPLED_ROWS]]
        names = {cell for cell in cells if isinstance(cell, str)}
        starts = [folder, Path.cwd(), *folder.absolute().parents]
        return max(starts, key=lambda start: sum(os.path.isfile(start / name) for name in names))  # noqa: PTH113


def _existing(folder: Path, name: str) -> Path | None:
    """The name as this system spells it. Windows writes backslashes, macOS decomposes accents, and ids lack .jpg."""
    forward = name.replace("\\", "/")
    for spelling in (name, forward, unicodedata.normalize("NFC", forward), unicodedata.normalize("NFD", forward)):
        if os.path.isfile(folder / spelling):  # noqa: PTH113
            return Path(spelling)
    if has_picture_suffix(name):
        return None
    for suffixes in (sorted(SUFFIXES), sorted(map(str.upper, SUFFIXES))):
        files = [forward + suffix for suffix in suffixes if os.path.isfile(folder / (forward + suffix))]  # noqa: PTH113
        if len(files) > 1:
            raise CellError(f"{brief(name)} may be {brief(files[0])} or {brief(files[1])}. Add its extension")
        if files:
            return Path(files[0])
    return None
