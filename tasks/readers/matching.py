"""Works out which photograph a name in someone's file means."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from vqg.tasks.readers.cells import brief
from vqg_models.errors import VqgError
from vqg_models.vision.folders import has_picture_suffix

SOURCES = ("coco", "flickr", "bing")

_COCO_FILE = re.compile(r"COCO_[a-z]+\d{4}_(\d+)|(0{6}\d{6})", re.I)
_NUMBER = re.compile(r"0*(\d+)(?:\.0+)?")

Folders = tuple[str, ...]


def plain_number(name: str) -> str:
    """42, 000042 and 42.0 are one id."""
    number = _NUMBER.fullmatch(name)
    return number[1] if number else name


@dataclass(frozen=True)
class Name:
    """An id, a path or an address, taken apart."""

    text: str
    folders: Folders
    key: str  # The last part, without a picture's extension or COCO's prefix.
    file: str  # The last part, if it has a picture's extension.
    source: str  # The dataset that it mentions.
    is_id: bool  # Whether it says which of that dataset's photographs it is, wherever the file lies.

    @staticmethod
    def parse(text: str) -> "Name":
        parts = re.split(r"[/\\]", unicodedata.normalize("NFC", text))
        *folders, stem = [part for part in parts if part not in ("", ".", "..")] or [""]
        file = ""
        if has_picture_suffix(stem):
            stem, _, suffix = stem.rpartition(".")
            file = f"{stem}.{suffix.lower()}"
        if coco := _COCO_FILE.fullmatch(stem):
            return Name(text, tuple(folders), plain_number(coco[1] or coco[2]), file, "coco", is_id=True)
        source = next((folder.lower() for folder in reversed(folders) if folder.lower() in SOURCES), "")
        is_id = folders == [source] and not file
        return Name(text, tuple(folders), plain_number(stem), file, source, is_id)

    def contradicts(self, other: "Name") -> bool:
        if self.source and other.source and self.source != other.source:
            return True
        if self.is_id and other.is_id:
            return False
        return bool(self.file and other.file and self.file != other.file)

    def is_spelling_of(self, other: "Name") -> bool:
        """Whether two names with one key must mean one photograph."""
        if self.contradicts(other):
            return False
        bare = [not (name.folders or name.file) for name in (self, other)]
        return self.folders == other.folders or (self.is_id and other.is_id) or any(bare)


class Index:
    def __init__(self, known: Iterable[str]) -> None:
        self.exact = {text: Name.parse(text) for text in known}
        self.by_path: dict[tuple[Folders, str], list[Name]] = defaultdict(list)
        self.by_ending: dict[tuple[Folders, str], list[Name]] = defaultdict(list)  # Without the first folders.
        self.by_source: dict[tuple[str, str], list[Name]] = defaultdict(list)
        for name in self.exact.values():
            self.by_path[name.folders, name.key].append(name)
            for dropped in range(1, len(name.folders) + 1):
                self.by_ending[name.folders[dropped:], name.key].append(name)
            if name.source:
                self.by_source[name.source, name.key].append(name)

    def meanings(self, name: Name) -> list[Name]:
        """The known names that fit best."""
        if name.text in self.exact:
            return [self.exact[name.text]]

        def fitting(known: Iterable[Name]) -> list[Name]:
            return [one for one in known if not name.contradicts(one)]

        if same := fitting(self.by_path.get((name.folders, name.key), ())):
            return same
        longer = fitting(self.by_ending.get((name.folders, name.key), ()))
        for dropped in range(1, len(name.folders) + 1):
            if shorter := fitting(self.by_path.get((name.folders[dropped:], name.key), ())):
                return shorter + longer
        return longer or fitting(self._in_datasets(name))

    def _in_datasets(self, name: Name) -> list[Name]:
        if name.source:
            return [one for one in self.by_source.get((name.source, name.key), ()) if one.is_id or name.is_id]
        if name.key.isdecimal():  # holiday/42.jpg is not COCO's 42, but Flickr's and Bing's ids are like no other.
            return []
        return [one for source in SOURCES for one in self.by_source.get((source, name.key), ()) if one.is_id]


def match_images(names: Iterable[str], known: Iterable[str]) -> dict[str, str]:
    """The known id that each name means. A name that means none is left out.

    Paths match when one ends with the other, and COCO's file names match its ids. Several spellings of one photograph
    get the same id. A name that fits two ids is refused, and so are two different files that fit one.
    """
    index = Index(known)
    matched: dict[str, str] = {}
    claims: dict[str, list[Name]] = defaultdict(list)
    for name in map(Name.parse, dict.fromkeys(names)):
        meanings = sorted(one.text for one in index.meanings(name))
        if len(meanings) > 1:
            raise VqgError(
                f"The image {brief(name.text)} may be {brief(meanings[0])} or {brief(meanings[1])}. "
                "Write its whole id or path."
            )
        if not meanings:
            continue
        for rival in claims[meanings[0]]:
            if not name.is_spelling_of(rival):
                raise VqgError(
                    f"The images {brief(rival.text)} and {brief(name.text)} both fit {brief(meanings[0])}. "
                    "Remove the one that is another photograph, or use the same names in both places."
                )
        claims[meanings[0]].append(name)
        matched[name.text] = meanings[0]
    return matched
