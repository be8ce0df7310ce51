"""One system's questions beside the references, with the work that several metrics share done once."""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from vqg_models.chat.labels import Label
from vqg_models.metrics import meteor
from vqg_models.metrics.diversity import diversity
from vqg_models.metrics.references import DocumentFrequency, References
from vqg_models.photograph import Photograph
from vqg_models.question import Question
from vqg_models.text import tokenize

Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]


@lru_cache(maxsize=1 << 18)
def as_sentence(text: str) -> str:
    """Its tokens, with a space between them."""
    return " ".join(tokenize(text))


@dataclass
class Evaluation:
    asked: Sequence[Sequence[Question | str]]  # For each photograph.
    references: Sequence[Sequence[str]]
    seen: Container[str] | None = None  # The training questions, as sentences.
    photographs: Sequence[Photograph] | None = None  # `vqg score` has none.
    cache: Path | None = None  # A folder for what is costly to work out again.
    labels: Sequence[Sequence[Label] | None] | None = None  # A chat model's. A photograph may have None.
    aligning: Future[list[np.ndarray]] | None = None

    @cached_property
    def questions(self) -> list[list[Question]]:
        return [[Question(one) if isinstance(one, str) else one for one in own] for own in self.asked]

    @cached_property
    def candidates(self) -> list[list[str]]:
        """The questions' texts, as written."""
        return [[one if isinstance(one, str) else one.text for one in own] for own in self.asked]

    @cached_property
    def written(self) -> list[Counter[str]]:
        """How often each photograph got each sentence. Silence, or a text without words, is the empty one."""
        written = []
        for texts in self.candidates:
            times = Counter[str]()
            for text, count in Counter(texts or [""]).items():
                times[as_sentence(text)] += count
            written.append(times)
        return written

    @cached_property
    def distinct(self) -> list[list[str]]:
        """Each photograph's different sentences, without silence."""
        return [list(filter(None, times)) for times in self.written]

    @cached_property
    def reference_sentences(self) -> list[tuple[str, ...]]:
        return [tuple(map(as_sentence, texts)) for texts in self.references]

    # These have a row for each distinct sentence of each photograph, or point into such rows.

    @cached_property
    def times(self) -> np.ndarray:
        return np.array([count for times in self.written for count in times.values()])

    @cached_property
    def owner(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.written)), list(map(len, self.written)))

    @cached_property
    def first(self) -> np.ndarray:
        return np.searchsorted(self.owner, np.arange(len(self.written)))

    def averaged(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Each photograph's weighted mean of its rows."""
        sums = np.add.reduceat(rows * weights[:, None], self.first)
        return sums / np.add.reduceat(weights, self.first)[:, None]

    @cached_property
    def overlaps(self) -> np.ndarray:
        """BLEU's statistics, then ROUGE-L and CIDEr-D, which one pass over the n-grams gives."""
        frequency, rows = DocumentFrequency(self.reference_sentences), []
        for times, theirs in zip(self.written, self.reference_sentences, strict=True):
            prepared = References(theirs, frequency)
            rows.append(np.array([prepared.statistics(sentence) for sentence in times]))
        return np.concatenate(rows)

    @cached_property
    def diversities(self) -> list[tuple[list[float], list[float]]]:
        return [diversity(times) for times in self.written]

    @cached_property
    def alignments(self) -> tuple[np.ndarray, list[float]]:
        """METEOR's statistics against each sentence's best reference, and each photograph's coverage."""
        assert self.aligning
        best, coverage = [], []
        for times, pairs in zip(self.written, self.aligning.result(), strict=True):
            scores = meteor.meteor(pairs.astype(np.float64))
            rows = pairs[np.arange(len(pairs)), scores.argmax(1)].astype(np.float64)
            if "" in times:
                rows[list(times).index("")] = meteor.silence(pairs[0])
            best.append(rows)
            coverage.append(scores.max(0).mean())
        return np.concatenate(best), coverage
