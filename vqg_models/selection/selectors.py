"""The ways to pick a photograph's questions from its candidates."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING

from vqg_models.candidates import Candidates
from vqg_models.parts import Part

if TYPE_CHECKING:
    from vqg_models.selection.wording import Wording


@dataclass(frozen=True)
class Selector(Part, ABC):
    @abstractmethod
    def choose(self, candidates: Candidates, wording: "Wording", count: int) -> Candidates:
        """At most `count` of them, best first."""


@dataclass(frozen=True)
class AsDrawn(Selector):
    """The papers' schemes: whatever the search wrote, repeats and all."""

    def choose(self, candidates: Candidates, wording: "Wording", count: int) -> Candidates:
        return candidates


@dataclass(frozen=True)
class ByAgreement(Selector):
    """Minimum Bayes risk: a candidate is good if it would score well with the others as its references."""

    idf_floor: float = 1.0  # Added to each n-gram's IDF, so that common words count for something.
    length_sigma: float = 6.0  # As in CIDEr-D.


@dataclass(frozen=True)
class DiverseSet(ByAgreement):
    """The consensus, then by maximal marginal relevance: each next question covers most of what is still uncovered."""

    novel_prior: float = 0.75  # For a sentence that is not among the training questions: most nonsense is new.
    telling_idf: float = 2.0  # A question without a word this rare is marked down, since it would suit any photograph.

    def choose(self, candidates: Candidates, wording: "Wording", count: int) -> Candidates:
        import numpy as np

        from vqg_models.selection.pool import Pool

        pool = Pool(candidates, wording, self)
        if not pool.usable.any():
            return candidates.take([])
        specificity = pool.highest_idf().clip(max=self.telling_idf) + self.idf_floor
        prior = specificity * np.where(wording.is_novel(pool.words), self.novel_prior, 1)
        chosen = [int(np.where(pool.usable, pool.agreement() * prior, -1).argmax())]
        if count > 1:
            similarity = pool.similarity()
            covered, free = similarity[chosen[0]].copy(), pool.usable.copy()
            free[chosen] = False
            while len(chosen) < count and free.any():
                gain = (np.maximum(similarity - covered, 0) * pool.weights).sum(1) * prior
                best = int(np.where(free, gain * (1 - covered), -1).argmax())
                chosen.append(best)
                free[best] = False
                covered = np.maximum(covered, similarity[best]).clip(max=1)
        return pool.candidates.take(chosen)


@dataclass(frozen=True)
class Exploration(ByAgreement):
    keep: float = 0.41

    def choose(self, candidates: Candidates, wording: "Wording", count: int) -> Candidates:
        import numpy as np

        from vqg_models.selection.pool import Pool

        pool = Pool(candidates, wording, self)
        if not pool.usable.any():
            return candidates.take([])
        ranked = np.argsort(-pool.agreement(), kind="stable")
        return pool.candidates.take(np.resize(ranked[pool.usable[ranked]][: math.ceil(self.keep * count)], count))
