"""The model-written texts and model labels in this folder."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from vqg_models.question import NATURAL

HERE = Path(__file__).parent


@dataclass(frozen=True)
class Labelled:
    """A line of labels.jsonl."""

    image: str
    round: int
    # Our generators' own, each with F (false), N (nonsense), D (dull) or G (good), and then U if it is unkind.
    questions: dict[str, str]
    style: str = NATURAL
    caption: str | None = None
    written: list[str] = field(default_factory=list)  # Good ones, by the labelling model.
    unkind: list[str] = field(default_factory=list)  # By it too, since our generators write few.


def read_lines(name: str) -> list[dict[str, Any]]:
    return list(map(json.loads, (HERE / name).read_text(encoding="utf-8").splitlines()))


def read_labels() -> list[Labelled]:
    return [Labelled(**line) for line in read_lines("labels.jsonl")]
