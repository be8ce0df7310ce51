"""What a metric is: statistics for each photograph that add up, and a way to reduce their sum to a score."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from vqg_models.parts import Part

if TYPE_CHECKING:
    from vqg_models.metrics.evaluation import Evaluation


@dataclass(frozen=True)
class Metric(Part, ABC):
    heading: ClassVar[str]
    meaning: ClassVar[str]  # One line, for a reader who is new to the field.
    scale: ClassVar[float] = 100  # As papers print their scores.
    of_sets: ClassVar[bool] = False  # Whether it needs several questions a photograph.
    waits_for_java: ClassVar[bool] = False

    @abstractmethod
    def statistics(self, evaluation: "Evaluation") -> "np.ndarray | list[list[float]] | None":
        """[photographs, k], by default a sum and a count. None where it does not apply."""

    def reduce(self, totals: np.ndarray) -> np.ndarray:
        """[..., k] -> [...]"""
        return totals[..., 0] / np.maximum(totals[..., 1], 1e-12)

    @property
    def title(self) -> str:
        return self.heading


@dataclass(frozen=True)
class SentenceMetric(Metric):
    """Compares one question with the references. Several questions are averaged."""

    @abstractmethod
    def of_sentences(self, evaluation: "Evaluation") -> np.ndarray | None:
        """[distinct questions of all photographs, k]"""

    def statistics(self, evaluation: "Evaluation") -> np.ndarray | None:
        rows = self.of_sentences(evaluation)
        return None if rows is None else np.add.reduceat(rows * evaluation.times[:, None], evaluation.first)


@dataclass(frozen=True)
class Oracle(Metric):
    of: SentenceMetric

    of_sets = True
    meaning = "The score of each photograph's best question alone, as picked by looking at the references."

    @property
    def title(self) -> str:
        return f"Oracle {self.of.title}"

    def statistics(self, evaluation: "Evaluation") -> np.ndarray | None:
        rows = self.of.of_sentences(evaluation)
        if rows is None:
            return None
        best_first = np.lexsort((-self.reduce(rows), evaluation.owner))
        return rows[best_first[evaluation.first]]

    def reduce(self, totals: np.ndarray) -> np.ndarray:
        return self.of.reduce(totals)


def counted_once(values: "np.ndarray | list[float]") -> np.ndarray:
    """Statistics whose score is the plain mean of these values."""
    return np.stack([np.asarray(values, np.float64), np.ones(len(values))], 1)
