"""What passes from a generator to a judge and a selector: text, and weights."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from vqg_models.text import render, tokenize


class Question(NamedTuple):
    text: str
    tokens: tuple[str, ...]

    @property
    def is_finished(self) -> bool:
        return self.text.endswith("?")


@lru_cache(maxsize=1 << 16)
def read_question(text: str) -> Question:
    return Question(text, tuple(tokenize(text)))


def write_question(tokens: Iterable[str], *, finished: bool = True) -> Question:
    tokens = tuple(tokens)
    return Question(render(tokens, finished), tokens)


@dataclass(frozen=True)
class Candidates:
    """One photograph's questions, in the order drawn. A weight is a guess at how often people would ask that."""

    questions: list[Question]
    weights: list[float]
    confidence: list[float] | None = None  # From 0 to 1, once a judge has weighed them.

    @staticmethod
    def of(weighted: Mapping[str, float]) -> "Candidates":
        return Candidates([read_question(text) for text in weighted], list(weighted.values()))

    @property
    def texts(self) -> list[str]:
        return [question.text for question in self.questions]

    def __len__(self) -> int:
        return len(self.questions)

    def __add__(self, other: "Candidates") -> "Candidates":
        confidence = None
        if self.confidence is not None and other.confidence is not None:
            confidence = self.confidence + other.confidence
        return Candidates(self.questions + other.questions, self.weights + other.weights, confidence)

    def take(self, rows: Iterable[int]) -> "Candidates":
        rows = list(rows)
        confidence = None if self.confidence is None else [self.confidence[row] for row in rows]
        return Candidates([self.questions[row] for row in rows], [self.weights[row] for row in rows], confidence)

    def weighing(self, total: float) -> "Candidates":
        """The same, with weights that add up to `total`."""
        present = sum(self.weights) or 1.0
        return Candidates(self.questions, [weight * total / present for weight in self.weights], self.confidence)
