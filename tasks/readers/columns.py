"""Which of a table's columns holds what, and what the readers of every format share."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from vqg.tasks.readers.cells import brief
from vqg_models.errors import VqgError

NO_COLUMN = "none"
HEADER_WITHIN = 30  # Rows.
SAMPLED_ROWS = 200  # Enough to tell what a column holds.
MAX_TABLE_BYTES = 500 << 20

# Patterns for headers, as `header_key` spells them.
_PICTURE = "(?:image|img|photo|photograph|picture|pic)"
FILE_HEADERS = (
    "image",
    f"{_PICTURE}(?:file)?path",
    f"{_PICTURE}(?:file|name|filename)",
    f"{_PICTURE}s?",
    "file|filename|filepath|path",
    f"{_PICTURE}(?:url|link)",
    "url|link|cocourl",
)
ID_HEADER = f"{_PICTURE}id"
QUESTION_HEADER = "questions?|questiontexts?|q"
CAPTION_HEADER = "captions?"

Places = dict[str, list[int]]  # By role, the columns that hold it.
Cells = list[Any]
Rows = tuple[list[str], Iterable[tuple[int, Cells]]]  # The header, and each row with its number.


@dataclass(frozen=True)
class Role:
    """Something that a reader wants from a table."""

    name: str
    patterns: tuple[str, ...]  # Best first.
    required: bool = False
    is_text: bool = False  # Then it may fill numbered columns, as in Question 1 and Question 2.
    setting: str = ""  # How a user names its column.
    chosen: tuple[str, ...] = ()  # The headers that the user named.

    def named(self, headers: str | Sequence[str] | None) -> "Role":
        if isinstance(headers, str):
            headers = [headers]
        return replace(self, chosen=tuple(headers or ()))

    def matches(self, header: Sequence[str]) -> list[list[int]]:
        """For each pattern that finds any, the columns that it finds."""
        keys = [header_key(name) for name in header]
        if self.chosen:
            wanted = set(map(header_key, self.chosen))
            if not wanted <= set(keys):
                return []
            return [[place for place, key in enumerate(keys) if key in wanted]]
        if self.is_text:
            keys = list(map(_unnumbered, keys))
        found = ([place for place, key in enumerate(keys) if re.fullmatch(one, key)] for one in self.patterns)
        return [places for places in found if places]

    @property
    def must_exist(self) -> bool:
        return self.required or self.chosen not in ((), (NO_COLUMN,))


STYLE = Role("style", ("style",), setting="data.style_column")


def header_key(header: object) -> str:
    return re.sub(r"[\W_]+", "", str(header).lower())


def _unnumbered(key: str) -> str:
    return key.rstrip("0123456789")


def is_header(cells: Sequence[str], roles: Sequence[Role]) -> bool:
    return all(role.matches(cells) for role in roles if role.must_exist)


def find_columns(path: Path, header: Sequence[str], roles: Sequence[Role]) -> Places:
    """Two columns with an equal claim are refused."""
    named = {header_key(name) for role in roles for name in role.chosen}
    unclaimed = ["" if header_key(name) in named else name for name in header]
    places: Places = {}
    for role in roles:
        if matches := role.matches(header if role.chosen else unclaimed):
            _refuse_rivals(path, role, [header[place] for place in matches[0]])
            places[role.name] = matches[0]
        elif role.must_exist:
            raise no_columns(path, roles, ", ".join(header))
    return places


def _refuse_rivals(path: Path, role: Role, names: list[str]) -> None:
    keys = list(map(header_key, names))
    if len(set(keys)) < len(keys):
        raise VqgError(f"{path} has two columns named '{brief(names[-1])}'. Keep one, or number them.")
    kinds = {_unnumbered(key).removesuffix("s") for key in keys}
    if role.chosen or len(names) == 1 or (role.is_text and len(kinds) == 1):
        return
    raise VqgError(
        f"{path} has several columns that may hold the {role.name}: {quoted(names)}. Name one with {role.setting}."
    )


def no_columns(path: Path, roles: Sequence[Role], saw: str) -> VqgError:
    needed = [role for role in roles if role.must_exist]
    wanted = " and ".join(quoted(role.chosen or [role.name]) for role in needed)
    message = f"{path} needs the columns {wanted}, but it has: {brief(saw, 200) or 'nothing'}."
    settings = [role.setting for role in needed if role.setting]
    if settings:
        message += f" Rename them, or name yours with {' and '.join(settings)}."
    return VqgError(message)


def quoted(names: Sequence[str]) -> str:
    return brief(", ".join(f"'{name}'" for name in names), 200)
