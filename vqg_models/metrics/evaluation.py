"""One system's questions beside the references, with the work that several metrics share done once."""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from vqg_models.metrics.diversity import diversity
from vqg_models.metrics.references import DocumentFrequency, References
from vqg_models.photograph import Photograph
from vqg_models.text import tokenize

Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]


@lru_cache(maxsize=1 << 18)
def as_sentence(text: str) -> str:
    """Its tokens, with a space between them."""
    return " ".join(tokenize(text))


@dataclass
class Evaluation:
    candidates: Sequence[Sequence[str]]  # For each photograph, the texts as written.
    references: Sequence[Sequence[str]]
    seen: Container[str] | None = None  # The training questions, as sentences.
    photographs: Sequence[Photograph] | None = None  # `vqg score` has none.
    cache: Path | None = None  # A folder for what is costly to work out again.
    aligning: Future[list[np.ndarray]] | None = None

    @cached_property
    def written(self) -> list[Counter[str]]:
        """How often each photograph got each sentence. No question at all counts as an empty one."""
        written = []
        for texts in self.candidates:
            times = Counter[str]()
            for text, count in Counter(texts or [""]).items():
                times[as_sentence(text)] += count
            written.append(times)
        return written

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
    def alignments(self) -> tuple[np.ndarray, list[float]] | None:
        """METEOR's statistics against each sentence's best reference, and each photograph's coverage."""
        from vqg_models.metrics.meteor import meteor

        if self.aligning is None:
            return None
        best, coverage = [], []
        for pairs in self.aligning.result():
            scores = meteor(pairs.astype(np.float64))
            best.append(pairs[np.arange(len(pairs)), scores.argmax(1)])
            coverage.append(scores.max(0).mean())
        return np.concatenate(best).astype(np.float64), coverage
