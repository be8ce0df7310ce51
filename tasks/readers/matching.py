"""Works out which photograph a name in someone's file means."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from vqg.tasks.readers.cells import brief
from vqg_models.errors import VqgError
from vqg_models.vision.folders import has_picture_suffix

_COCO_FILE = re.compile(r"COCO_[a-z]+\d{4}_(\d+)|(0{6}\d{6})", re.I)
_NUMBER = re.compile(r"0*(\d+)(?:\.0+)?")

Parts = tuple[str, ...]


class Name(NamedTuple):
    """An id, a path or an address, taken apart."""

    text: str
    parts: Parts  # Its folders, and then its stem, with 000042 and 42.0 as 42.
    stem: str
    file: str = ""  # The last part, if it has a picture's extension.

    @staticmethod
    def parse(text: str) -> "Name":
        parts = re.split(r"[/\\]", unicodedata.normalize("NFC", text))
        *folders, stem = [part for part in parts if part not in ("", ".", "..")] or [""]
        file = ""
        if has_picture_suffix(stem):
            stem, _, suffix = stem.rpartition(".")
            file = f"{stem}.{suffix.lower()}"
        if coco := _COCO_FILE.fullmatch(stem):
            stem = str(int(coco[1] or coco[2]))
            return Name(text, ("coco", stem), stem)
        number = _NUMBER.fullmatch(stem)
        return Name(text, (*folders, number[1] if number else stem), stem, file)

    def is_another_file(self, other: "Name") -> bool:
        return bool(self.file and other.file and self.file != other.file)

    def is_spelling_of(self, other: "Name") -> bool:
        """Whether two names that fit one id must mean one photograph. In one file, 007 and 7 need not."""
        is_bare = self.stem in (self.text, other.text)
        return self.stem == other.stem and not self.is_another_file(other) and (self.parts == other.parts or is_bare)


class Index:
    def __init__(self, known: Iterable[str]) -> None:
        self.known = set(known)
        self.by_path: dict[Parts, list[Name]] = defaultdict(list)
        self.by_ending: dict[Parts, list[Name]] = defaultdict(list)  # Without the first folders.
        for name in map(Name.parse, self.known):
            self.by_path[name.parts].append(name)
            for dropped in range(1, len(name.parts)):
                self.by_ending[name.parts[dropped:]].append(name)

    def meanings(self, name: Name) -> list[str]:
        """The known names that fit best."""

        def fitting(known: dict[Parts, list[Name]], parts: Parts) -> list[str]:
            return [one.text for one in known.get(parts, ()) if not name.is_another_file(one)]

        if name.text in self.known:
            return [name.text]
        if same := fitting(self.by_path, name.parts):
            return same
        shorter = (fitting(self.by_path, name.parts[dropped:]) for dropped in range(1, len(name.parts)))
        return next(filter(None, shorter), []) + fitting(self.by_ending, name.parts)


def match_images(names: Iterable[str], known: Iterable[str]) -> dict[str, str]:
    """The known id that each name means. A name that means none is left out.

    Paths match when one ends with the other, and COCO's file names match its ids. Several spellings of one photograph
    get the same id. A name that fits two ids is refused, and so are two different files that fit one.
    """
    index = Index(known)
    matched: dict[str, str] = {}
    claims: dict[str, list[Name]] = defaultdict(list)
    for name in map(Name.parse, dict.fromkeys(names)):
        meanings = sorted(index.meanings(name))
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
