"""A user's own table: image, question, and optionally caption and split."""

import os
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from vqg.tasks.merge.records import Record
from vqg.tasks.readers.tables import cell_text, cell_texts, read_table
from vqg_models.errors import VqgError
from vqg_models.text import MAX_CHARACTERS

DATASET = "own"
SHOWN = 40

_COLUMNS = {
    "image": ["image", "image_path", "image_url", "images", "photo", "file", "filename", "path", "url"],
    "question": ["question", "questions"],
    "caption": ["caption", "captions"],
    "split": ["split"],
}
_SPLITS = {"": "", "train": "train", "training": "train", "test": "test", "testing": "test"} | dict.fromkeys(
    ["val", "valid", "validation", "dev"], "val"
)


@dataclass
class OwnTable:
    path: Path
    records: list[Record]
    files: dict[str, str]  # Path from the table's folder, by image id.
    problems: list[tuple[int, str]]

    def refuse(self, more: list[tuple[int, str]]) -> None:
        """Raise one error for all the table's problems, if it has any."""
        if problems := sorted(self.problems + more):
            lines = [f"  row {line}: {problem}" for line, problem in problems[:SHOWN]]
            lines += [f"  and {len(problems) - SHOWN} more"] * (len(problems) > SHOWN)
            raise VqgError("\n".join([f"{self.path} has {len(problems)} problem(s) to fix:", *lines]))


def read_own(path: Path) -> OwnTable:
    table = OwnTable(path, [], {}, [])
    records: dict[tuple[str, str], Record] = {}
    for line, row in read_table(path, _COLUMNS, ["image", "question"]):
        image = row.get("image")
        image = image.strip() if isinstance(image, str) else cell_text(image)
        questions, captions = cell_texts(row.get("question"), "---"), cell_texts(row.get("caption"), "---")
        split = _SPLITS.get(cell_text(row.get("split")).lower())
        problems = []
        if not any(re.search(r"\w", question) for question in questions):
            problems.append("the question is empty")
        if any(len(text) > MAX_CHARACTERS for text in questions + captions):
            problems.append(f"a text is past the limit of {MAX_CHARACTERS:,} characters")
        if split is None:
            problems.append(f"split is {cell_text(row['split'])!r}, not train, val or test")
        is_url = bool(re.match(r"https?://", image, re.I))
        if not image:
            problems.append("the image is empty")
        elif re.match(r"\w+://", image) and not is_url:
            problems.append(f"{image}: only http and https addresses are fetched")
        elif not is_url and image not in table.files:
            if file := _existing(path.parent, image):
                image = table.files[file] = file
            else:
                problems.append(f"there is no file {image} (paths start from {path.parent})")
        table.problems += [(line, problem) for problem in problems]
        if split is not None and not problems:
            record = records.setdefault((image, split), Record(DATASET, split, image, image * is_url, line=line))
            record.questions += questions
            record.captions += [caption for caption in captions if caption not in record.captions]
    table.records = list(records.values())
    if not table.records and not table.problems:
        raise VqgError(f"{path} has a header but no rows.")
    return table


def _existing(folder: Path, name: str) -> str | None:
    """The name as this system spells it. Windows writes backslashes, and macOS decomposes accents."""
    forward = name.replace("\\", "/")
    spellings = (name, forward, unicodedata.normalize("NFC", forward), unicodedata.normalize("NFD", forward))
    return next((Path(one).as_posix() for one in spellings if os.path.isfile(folder / one)), None)  # noqa: PTH113
