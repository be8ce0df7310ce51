"""CIDEr-D (Vedantam et al., CVPR 2015). Its sums are in references.py, where they share a pass with BLEU's."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from vqg_models.metrics.metric import SentenceMetric, counted_once

if TYPE_CHECKING:
    from vqg_models.metrics.evaluation import Evaluation


@dataclass(frozen=True)
class Cider(SentenceMetric):
    heading = "CIDEr"
    meaning = "Agreement with what people asked, where rare words and phrases count most. The main score."

    def of_sentences(self, evaluation: "Evaluation") -> np.ndarray:
        return counted_once(evaluation.overlaps[:, -1])
