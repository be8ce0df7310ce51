"""The Creativity paper's two measures: generative strength and inventiveness."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from vqg_models.metrics.metric import Metric, counted_once

if TYPE_CHECKING:
    from vqg_models.metrics.evaluation import Evaluation


@dataclass(frozen=True)
class Strength(Metric):
    heading, of_sets, scale = "Distinct", True, 1
    meaning = "How many different questions a photograph gets. A plain count."

    def statistics(self, evaluation: "Evaluation") -> np.ndarray:
        return counted_once([len(times) for times in evaluation.written])


@dataclass(frozen=True)
class Inventiveness(Metric):
    heading, of_sets = "Unseen %", True
    meaning = "The share of a photograph's distinct questions that are not in the training data."

    def statistics(self, evaluation: "Evaluation") -> np.ndarray | None:
        seen = evaluation.seen
        if seen is None:
            return None
        return counted_once([sum(one not in seen for one in times) / len(times) for times in evaluation.written])
