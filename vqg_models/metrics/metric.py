"""What a metric is: statistics for each photograph that add up, and a way to reduce their sum to a score."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from vqg_models.metrics.evaluation import Evaluation
from vqg_models.parts import Part

Input = Literal["references", "training questions", "pictures", "java", "labels"]


class Metric(Part, ABC):
    heading: ClassVar[str]
    meaning: ClassVar[str]  # One line, for a reader who is new to the field.
    scale: ClassVar[float] = 100  # As papers print their scores.
    of_sets: ClassVar[bool] = False  # Whether it needs several questions a photograph.
    needs: ClassVar[tuple[Input, ...]] = ()  # Where one of these is absent, the metric is left out.

    @abstractmethod
    def statistics(self, evaluation: Evaluation) -> np.ndarray | list[list[float]]:
        """[photographs, k], with NaN where a photograph has no value.

        Two columns are a sum and a count. Any other statistics must weigh each photograph the same.
        """

    def reduce(self, totals: np.ndarray) -> np.ndarray:
        """[..., k] -> [...]"""
        return totals[..., 0] / totals[..., 1]

    @property
    def title(self) -> str:
        return self.heading

    @property
    def inputs(self) -> tuple[Input, ...]:
        return self.needs


class SentenceMetric(Metric):
    """Compares one question with the references. A photograph's questions are averaged."""

    version = 2
    needs: ClassVar[tuple[Input, ...]] = ("references",)

    @abstractmethod
    def of_sentences(self, evaluation: Evaluation) -> np.ndarray:
        """[distinct questions of all photographs, k]"""

    def statistics(self, evaluation: Evaluation) -> np.ndarray:
        return evaluation.averaged(self.of_sentences(evaluation), evaluation.times)


@dataclass(frozen=True)
class Oracle(Metric):
    of: SentenceMetric

    version, of_sets = 2, True
    meaning = "The score of each photograph's best question alone, as picked by looking at the references."

    @property
    def title(self) -> str:
        return f"Oracle {self.of.title}"

    @property
    def inputs(self) -> tuple[Input, ...]:
        return self.of.inputs

    def statistics(self, evaluation: Evaluation) -> np.ndarray:
        rows = self.of.of_sentences(evaluation)
        best_first = np.lexsort((-self.reduce(rows), evaluation.owner))
        return rows[best_first[evaluation.first]]

    def reduce(self, totals: np.ndarray) -> np.ndarray:
        return self.of.reduce(totals)


def counted_once(values: np.ndarray | list[float]) -> np.ndarray:
    """Statistics whose score is the plain mean of these values."""
    return np.stack([np.asarray(values, np.float64), np.ones(len(values))], 1)


def weighed_once(statistics: np.ndarray) -> np.ndarray:
    """A sum and a count become a mean and 1, so that a photograph weighs 1. A count of 0 gives no value."""
    if statistics.shape[1] != 2:
        return statistics
    counts = statistics[:, 1:]
    return statistics / np.where(counts > 0, counts, np.nan)
