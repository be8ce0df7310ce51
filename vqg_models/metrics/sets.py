"""Measures of a photograph's set that need no references. The first two are the Creativity paper's."""

from dataclasses import dataclass

import numpy as np

from vqg_models.metrics import bleu
from vqg_models.metrics.evaluation import Evaluation, as_sentence
from vqg_models.metrics.metric import Metric, counted_once
from vqg_models.text import is_malformed


class Strength(Metric):
    version, heading, of_sets, scale = 2, "Distinct", True, 1
    meaning = "How many different questions a photograph gets. A plain count."

    def statistics(self, evaluation: Evaluation) -> np.ndarray:
        return counted_once([len(sentences) for sentences in evaluation.distinct])


class Inventiveness(Metric):
    version, heading, of_sets, needs = 2, "Unseen %", True, ("training questions",)
    meaning = "The share of a photograph's distinct questions that are not in the training data."

    def statistics(self, evaluation: Evaluation) -> list[list[float]]:
        seen = evaluation.seen
        assert seen is not None
        return [[sum(one not in seen for one in own), max(1, len(own))] for own in evaluation.distinct]


@dataclass(frozen=True)
class DistinctNgrams(Metric):
    order: int

    of_sets = True
    meaning = "Different words (1) or word pairs (2), as a share of all that a photograph's questions hold."

    @property
    def title(self) -> str:
        return f"Distinct-{self.order}"

    def statistics(self, evaluation: Evaluation) -> np.ndarray:
        return counted_once([shares[self.order - 1] for shares, _ in evaluation.diversities])


class SelfBleu(Metric):
    version, heading, of_sets = 2, "Self-BLEU", True
    meaning = "BLEU-4 of each question against the photograph's others. Lower is more varied."

    def statistics(self, evaluation: Evaluation) -> np.ndarray:
        sizes = [[times.total() if any(times) else np.nan] for times in evaluation.written]  # Silence has no value.
        return np.array([totals for _, totals in evaluation.diversities]) / sizes

    def reduce(self, totals: np.ndarray) -> np.ndarray:
        return bleu.bleu(totals)[..., bleu.ORDERS - 1]


class Malformed(Metric):
    """Silence counts as malformed, or it would hide a system's worst questions."""

    version, heading, of_sets = 2, "Malformed %", True
    meaning = "Distinct questions with no end mark, an unknown word, or a phrase said twice running. Lower is better."

    def statistics(self, evaluation: Evaluation) -> list[list[float]]:
        rows: list[list[float]] = []
        for texts, times in zip(evaluation.candidates, evaluation.written, strict=True):
            sentences = {text: as_sentence(text) for text in set(texts or [""])}
            faulty = {sentence for text, sentence in sentences.items() if is_malformed(text, sentence.split())}
            rows.append([len(faulty), len(times)])
        return rows
