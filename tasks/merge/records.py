"""A photograph as a dataset lists it."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from vqg_models.question import LITERAL, NATURAL, Question

OWN_DATASETS = {NATURAL: "own", LITERAL: "own-literal"}  # A user's questions form a dataset for each style.
SPLITS = ("train", "val", "test")  # A shared photograph stays in the later one.


@dataclass(slots=True, eq=False)
class Record:
    dataset: str
    split: str  # Empty until a user's photograph is given one.
    image_id: str
    url: str = ""
    questions: list[Question] = field(default_factory=list)
    captions: list[str] = field(default_factory=list)
    line: int = 0  # In a user's table.
    table: str = ""  # Which one.
    given: Path | None = None  # The path after --data that brought it.
    location: str = ""
    sha256: str = ""
    phash: int | None = None


class Removal(NamedTuple):
    record: Record
    detail: str = ""
    kept: Record | None = None  # The same photograph, in the split that keeps it.


def stable_fraction(text: str, purpose: str) -> float:
    """A number in [0, 1) that depends on nothing else, so that adding data moves no photograph."""
    return int.from_bytes(hashlib.sha256(f"{purpose}:{text}".encode()).digest()[:6]) / 2**48


def first_by_hash(image_ids: set[str], limit: int | None) -> set[str]:
    """At most `limit` of them. A higher limit keeps what a lower one chose."""
    if limit is None or len(image_ids) <= limit:
        return image_ids
    return set(sorted(image_ids, key=lambda image_id: stable_fraction(image_id, "cap"))[:limit])


def is_own(dataset: str) -> bool:
    return dataset in OWN_DATASETS.values()


def style_of(dataset: str) -> str:
    """VQA asks what a picture can answer. VQG asks what a person would."""
    return LITERAL if dataset in ("vqa", OWN_DATASETS[LITERAL]) else NATURAL
