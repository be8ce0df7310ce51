"""ROUGE-L (Lin, 2004). Its sums are in references.py, where they share a pass with BLEU's."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from vqg_models.metrics.metric import SentenceMetric, counted_once

if TYPE_CHECKING:
    from vqg_models.metrics.evaluation import Evaluation


@dataclass(frozen=True)
class RougeL(SentenceMetric):
    heading = "ROUGE-L"
    meaning = "The longest run of words, gaps allowed, that a question shares with one that people asked."

    def of_sentences(self, evaluation: "Evaluation") -> np.ndarray:
        return counted_once(evaluation.overlaps[:, -2])
