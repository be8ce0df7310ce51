"""BLEU, ROUGE-L (Lin, 2004) and CIDEr-D (Vedantam et al., CVPR 2015). Their sums share one pass, in references.py."""

from dataclasses import dataclass

import numpy as np

from vqg_models.metrics import bleu
from vqg_models.metrics.evaluation import Evaluation
from vqg_models.metrics.metric import SentenceMetric, counted_once


@dataclass(frozen=True)
class Bleu(SentenceMetric):
    order: int

    meaning = "The share of a question's runs of up to this many words that people also used. Vague questions do well."

    @property
    def title(self) -> str:
        return f"BLEU-{self.order}"

    def of_sentences(self, evaluation: Evaluation) -> np.ndarray:
        return evaluation.overlaps[:, : bleu.WIDTH]

    def reduce(self, totals: np.ndarray) -> np.ndarray:
        return bleu.bleu(totals)[..., self.order - 1]


class RougeL(SentenceMetric):
    heading = "ROUGE-L"
    meaning = "The longest run of words, gaps allowed, that a question shares with one that people asked."

    def of_sentences(self, evaluation: Evaluation) -> np.ndarray:
        return counted_once(evaluation.overlaps[:, -2])


class Cider(SentenceMetric):
    heading = "CIDEr"
    meaning = "Agreement with what people asked, where rare words and phrases count most. The main score."

    def of_sentences(self, evaluation: Evaluation) -> np.ndarray:
        return counted_once(evaluation.overlaps[:, -1])
