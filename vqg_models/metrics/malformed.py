"""How many questions are visibly broken."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from vqg_models.metrics.evaluation import as_sentence
from vqg_models.metrics.metric import Metric
from vqg_models.text import is_malformed

if TYPE_CHECKING:
    from vqg_models.metrics.evaluation import Evaluation


@dataclass(frozen=True)
class Malformed(Metric):
    heading, of_sets = "Malformed %", True
    meaning = "Distinct questions with no end mark, an unknown word, or a phrase said twice running. Lower is better."

    def statistics(self, evaluation: "Evaluation") -> np.ndarray:
        rows = []
        for texts, times in zip(evaluation.candidates, evaluation.written, strict=True):
            sentences = {text: as_sentence(text) for text in set(texts or [""])}
            faulty = {sentence for text, sentence in sentences.items() if is_malformed(text, sentence.split())}
            rows.append([len(faulty), len(times)])
        return np.array(rows, np.float64)
