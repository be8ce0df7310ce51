"""METEOR, and the two measures of a set that are made from it."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from vqg_models.metrics import meteor
from vqg_models.metrics.evaluation import Evaluation, Map
from vqg_models.metrics.metric import Metric, SentenceMetric, counted_once
from vqg_models.streams import chunks

PAIRS = 20_000  # Aligned in one go, here or on a worker.
REMEMBERED = 1_000_000

# Statistics by (candidate, references). Schemes share many questions, and this is the costly part.
aligned: dict[tuple[str, tuple[str, ...]], bytes] = {}


def align_all(written: Sequence[Counter[str]], references: Sequence[tuple[str, ...]], spread: Map) -> list[np.ndarray]:
    """For each photograph, METEOR's statistics [distinct candidates, references, 23]."""
    keys = [[(sentence, theirs) for sentence in times] for times, theirs in zip(written, references, strict=True)]
    known = {key: aligned.get(key, b"") for group in keys for key in group}
    if new := [key for key, value in known.items() if not value]:
        pairs = ((sentence, reference) for sentence, theirs in new for reference in theirs)
        rows, start = np.concatenate(list(spread(meteor.align, chunks(pairs, PAIRS)))), 0
        for sentence, theirs in new:
            end = start + len(theirs)
            known[sentence, theirs] = rows[start:end].tobytes()
            start = end
    if len(aligned) + len(new) > REMEMBERED:
        aligned.clear()
    aligned.update(known)
    return [
        np.frombuffer(b"".join(known[key] for key in group), np.uint16).reshape(len(group), -1, meteor.WIDTH)
        for group in keys
    ]


class Meteor(SentenceMetric):
    heading, needs = "METEOR", ("references", "java")
    meaning = "Agreement with the nearest question that people asked, allowing for synonyms and word forms."

    def of_sentences(self, evaluation: Evaluation) -> np.ndarray:
        return evaluation.alignments[0]

    def reduce(self, totals: np.ndarray) -> np.ndarray:
        return meteor.meteor(totals)


class DistinctMeteor(Meteor):
    heading, of_sets = "Distinct METEOR", True
    meaning = "METEOR with each different question counted once, so that repeating a safe one gains nothing."

    def statistics(self, evaluation: Evaluation) -> np.ndarray:
        return evaluation.averaged(self.of_sentences(evaluation), np.ones_like(evaluation.times))


class Coverage(Metric):
    heading, of_sets, needs = "Coverage", True, Meteor.needs
    meaning = "How well the set covers what people asked: for each of their questions, the best METEOR in the set."

    def statistics(self, evaluation: Evaluation) -> np.ndarray:
        return counted_once(evaluation.alignments[1])
