"""How well a photograph supports its questions, by a model that takes no part in choosing them."""

from dataclasses import dataclass

import numpy as np

from vqg_models.metrics.evaluation import Evaluation
from vqg_models.metrics.metric import Metric

CHANCE = 0.5


@dataclass(frozen=True)
class Grounding(Metric):
    """For each thing that a question names, SigLIP ranks some photographs of the split by how well they show it.

    The question gets the share of the others that its own photograph beats, for its worst thing.
    """

    photographs: int = 100  # Of a split, since each costs far more than its other scores.
    questions: int = 5  # Of a photograph.

    version, heading, needs = 2, "Grounding", ("pictures",)
    meaning = (
        "How well the photograph shows the things that its questions name. Vague or random questions get 50 or less."
    )

    def statistics(self, evaluation: Evaluation) -> np.ndarray:
        from vqg_models.selection.meaning import named
        from vqg_models.vision.siglip import Siglip

        photographs = evaluation.photographs
        assert photographs is not None and evaluation.cache
        sample = sorted(range(len(photographs)), key=lambda row: photographs[row].digest)[: self.photographs]
        things = {
            row: [named(tuple(sentence.split())) for sentence in evaluation.distinct[row][: self.questions]]
            for row in sample
        }
        names = sorted({name for questions in things.values() for own in questions for name in own})
        siglip = Siglip(evaluation.cache)
        fits = {}
        if names:
            pictures = siglip.pictures([photographs[row] for row in sample])
            fits = dict(zip(names, siglip.nouns(names) @ pictures.T, strict=True))
        statistics = np.full((len(photographs), 2), np.nan)
        for place, row in enumerate(sample):
            scores = [min((_share_beaten(fits[name], place) for name in own), default=CHANCE) for own in things[row]]
            statistics[row] = (np.mean(scores) if scores else 0), 1
        return statistics


def _share_beaten(fits: np.ndarray, place: int) -> float:
    return float((fits < fits[place]).sum() / max(1, len(fits) - 1))
