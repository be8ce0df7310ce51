"""A user's own data: tables of image, question, and optionally caption, split and style, or folders of such tables."""

import os
import re
import sys
import unicodedata
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from vqg.tasks.merge.records import OWN_DATASETS, Record
from vqg.tasks.readers.cells import CellError, brief, cell_text
from vqg.tasks.readers.columnar import Embedded
from vqg.tasks.readers.columns import CAPTION_HEADER, FILE_HEADERS, ID_HEADER, QUESTION_HEADER, STYLE, Cells, Role
from vqg.tasks.readers.hub import SPLIT_NAMES, split_in, tables_in
from vqg.tasks.readers.tables import Table, picture_in, read_table
from vqg_models.errors import VqgError
from vqg_models.question import LITERAL, NATURAL, QUESTION_STYLES, Question
from vqg_models.vision.folders import SUFFIXES, has_picture_suffix

SHOWN = 20
ROLES = (
    Role("image", (*FILE_HEADERS, ID_HEADER), required=True, setting="data.image_column"),
    Role("question", (QUESTION_HEADER,), required=True, is_text=True, setting="data.question_column"),
    Role("caption", (CAPTION_HEADER,), is_text=True, setting="data.caption_column"),
    Role("split", ("split", "(?:data|dataset)?split(?:name)?|set|subset|partition"), setting="data.split_column"),
    STYLE,
)


@dataclass
class OwnTable:
    root: Path  # The folder that holds all the tables.
    style: str  # Of a row that gives none.
    is_several: bool  # Whether --data was given more than once.
    tables: dict[str, Path] = field(default_factory=dict)  # By their path from the root.
    records: list[Record] = field(default_factory=list)
    files: set[str] = field(default_factory=set)  # Their paths from the root are their image ids.
    embedded: dict[str, Embedded] = field(default_factory=dict)  # By image id.
    problems: list[tuple[str, int, str]] = field(default_factory=list)  # Each with its table and line.
    notes: list[str] = field(default_factory=list)  # How it was read.

    def refuse(self, more: Sequence[tuple[Record, str]]) -> None:
        """Raise one error for all the problems, if there are any."""
        problems = sorted([*self.problems, *((record.table, record.line, text) for record, text in more)])
        if not problems:
            return
        lines = [f"The data in {self.root} has {len(problems):,} problem(s) to fix:"]
        lines += [f"  {table}, row {line}: {text}" for table, line, text in problems[:SHOWN]]
        if len(problems) > SHOWN:
            lines.append(f"  and {len(problems) - SHOWN:,} more")
        raise VqgError("\n".join([*lines, *self.notes[:3]]))


def common_folder(paths: Sequence[Path]) -> Path:
    return Path(os.path.commonpath([(path if path.is_dir() else path.parent).resolve() for path in paths]))


def read_own(
    paths: Sequence[Path], columns: Mapping[str, str | Sequence[str] | None], style: str, encoding: str | None
) -> OwnTable | None:
    """None for a folder without tables, such as the public datasets'. `columns` has the named headers, by role."""
    roles = [role.named(columns[role.name]) for role in ROLES]
    given = sorted({path.resolve() if path.is_dir() else path.parent.resolve() / path.name for path in paths})
    own = OwnTable(common_folder(given), style, is_several=len(given) > 1)
    photographs: dict[str, list[Record]] = {}
    for path in given:
        files, left_out = tables_in(path) if path.is_dir() else ([path], [])
        if not files and own.is_several:
            raise VqgError(f"{path} has no table. A folder of the public datasets must be the only --data.")
        own.notes += [f"{file} is left out, as `datasets` would. To use it, give it a --data." for file in left_out]
        for file in files:
            if file not in own.tables.values():
                for row in _TableReader(own, read_table(file, roles, encoding), path).rows():
                    _add(row, photographs.setdefault(row.image_id, []))
    for records in photographs.values():
        for record in records:
            record.captions = list(dict.fromkeys(caption for one in records for caption in one.captions))
        own.records += records
    if own.tables and not own.records and not own.problems:
        raise VqgError(f"{given[0]} has a header but no rows with a question.")
    return own if own.tables else None


def _add(row: Record, records: list[Record]) -> None:
    """A photograph has a record for each style and split. A row without a split has that of its other rows."""
    if records and not row.split:
        row.split = records[-1].split
    for record in records:
        record.split = record.split or row.split
    for record in records:
        if (record.dataset, record.split) == (row.dataset, row.split):
            record.questions += row.questions
            record.captions += row.captions
            return
    records.append(row)


class _TableReader:
    """Turns one table's rows into records, and adds its files and problems to `own`."""

    def __init__(self, own: OwnTable, table: Table, given: Path) -> None:
        self.own, self.table, self.given = own, table, given
        self.label = table.path.relative_to(own.root).as_posix()
        self.named_split = split_in(table.path.relative_to(given))
        self.start = self._paths_start()
        self.ids: dict[str, str] = {}
        if STYLE.matches(table.names("style")):
            styles = {cell_text(table.cell(cells, "style")).lower() for _, cells in table.rows}
            if LITERAL not in styles and styles - {NATURAL, ""}:  # Styles of painting, perhaps.
                del table.places["style"]

    def rows(self) -> Iterator[Record]:
        self.own.tables[self.label] = self.table.path
        self.own.notes.append(self.table.describe())
        if self.start != self.table.path.parent:
            self.own.notes.append(f"Its paths start from {self.start}.")
        unanswered = 0
        self.table.rows.reverse()
        while self.table.rows:  # Each row's memory is given up for its record.
            line, cells = self.table.rows.pop()
            try:
                if self.table.is_from_vqg and not self.table.texts(cells, "question"):
                    unanswered += 1
                else:
                    yield self._record(line, cells)
            except CellError as error:
                self.own.problems.append((self.label, line, str(error)))
        if unanswered:
            self.own.notes.append(f"{unanswered:,} rows of pictures that got no question were left out.")

    def _record(self, line: int, cells: Cells) -> Record:
        style = self._one_of(QUESTION_STYLES, cells, "style", "natural or literal") or self.own.style
        record = Record(OWN_DATASETS[style], "", "", line=line, table=self.label, given=self.given)
        picture = picture_in(self.table.cell(cells, "image"))
        if isinstance(picture, Embedded):
            record.image_id = self._embedded_id(picture)
        elif re.match(r"https?://", picture, re.I):
            record.image_id = record.url = picture
        else:
            record.image_id = self.ids[picture] = self.ids.get(picture) or self._file_id(picture)
        record.questions = [Question(text, style) for text in self.table.texts(cells, "question")]
        if not any(re.search(r"\w", question.text) for question in record.questions):
            raise CellError("the question is empty")
        record.captions = self.table.texts(cells, "caption")
        written = self._one_of(SPLIT_NAMES, cells, "split", "train, val or test")
        record.split = SPLIT_NAMES.get(written) or self.named_split
        if not record.split and self.table.path != self.given and record.image_id in self.own.files:
            record.split = split_in(Path(os.path.relpath(self.own.root / record.image_id, self.given)).parent)
        return record

    def _one_of(self, values: Container[str], cells: Cells, role: str, expected: str) -> str:
        written = cell_text(self.table.cell(cells, role))
        if written and written.lower() not in values:
            header = self.table.names(role)[0]
            raise CellError(f"{header} is '{brief(written, 30)}', not {expected} (data.{role}_column=none ignores it)")
        return sys.intern(written.lower())

    def _embedded_id(self, picture: Embedded) -> str:
        """Its name, unless that may be another picture's."""
        image_id = str(picture)
        if self.own.is_several or self.own.embedded.setdefault(image_id, picture).sha256 != picture.sha256:
            image_id = f"{picture.sha256[:16]}/{picture.name}".rstrip("/")
            self.own.embedded.setdefault(image_id, picture)
        return image_id

    def _file_id(self, name: str) -> str:
        if not name:
            raise CellError("the image is empty")
        if re.match(r"\w+://", name):
            raise CellError(f"{brief(name)}: only http and https addresses are fetched. Copy it to this machine")
        written = existing_file(self.start, name)
        file = self.start / written
        if ".." in file.parts:  # Two tables may reach one file in two ways.
            file = file.parent.resolve() / file.name
        image_id = (written if written.is_absolute() else Path(os.path.relpath(file, self.own.root))).as_posix()
        self.own.files.add(image_id)
        return image_id

    def _paths_start(self) -> Path:
        """The table's folder. But `ask` writes paths from where it ran, which is here or above the table."""
        folder = self.table.path.parent
        if not self.table.is_from_vqg:
            return folder
        names = set(self.table.sample(self.table.places["image"][0]))
        return max([folder, Path.cwd(), *folder.parents], key=lambda start: sum(_is_file(start / one) for one in names))


def _is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113  Path's own raises for a name that is too long.


def existing_file(folder: Path, name: str) -> Path:
    """The name as this system spells it. Windows writes backslashes, macOS decomposes accents, and ids lack .jpg."""
    forward = name.replace("\\", "/")
    for spelling in (name, forward, unicodedata.normalize("NFC", forward), unicodedata.normalize("NFD", forward)):
        if _is_file(folder / spelling):
            return Path(spelling)
    suffixes = [] if has_picture_suffix(name) else sorted(SUFFIXES)
    for cased in (suffixes, [suffix.upper() for suffix in suffixes]):
        files = [forward + suffix for suffix in cased if _is_file(folder / (forward + suffix))]
        if len(files) > 1:
            raise CellError(f"{brief(name)} may be {brief(files[0])} or {brief(files[1])}. Add its extension")
        if files:
            return Path(files[0])
    raise CellError(f"there is no file {brief(name)} (paths start from {folder})")
