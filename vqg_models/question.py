"""The one record of a question, from the readers to the last export."""

import hashlib
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from vqg_models.text import has_end_mark, tokenize

NATURAL, LITERAL = "natural", "literal"  # What a person would ask, and what the picture answers.
QUESTION_STYLES = (NATURAL, LITERAL)


class Question(NamedTuple):
    text: str
    style: str = NATURAL
    answer: str | None = None
    confidence: float | None = None  # From 0 to 1, once a judge has weighed it.

    @property
    def id(self) -> str:
        """The same for one text in every run, model and export. With its photograph, it names a row."""
        return _digest(self.text)

    @property
    def tokens(self) -> tuple[str, ...]:
        return _tokens(self.text)

    @property
    def is_finished(self) -> bool:
        return has_end_mark(self.text)


def texts_of(questions: Iterable[Question]) -> list[str]:
    return [question.text for question in questions]


@lru_cache(maxsize=1 << 16)
def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:16]


@lru_cache(maxsize=1 << 16)
def _tokens(text: str) -> tuple[str, ...]:
    return tuple(tokenize(text))
