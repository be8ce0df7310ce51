"""The ways to pick a photograph's questions from its candidates."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING

from vqg_models.candidates import Candidates
from vqg_models.parts import Part
from vqg_models.question import Question
from vqg_models.selection.meaning import asked, is_vague, named

if TYPE_CHECKING:
    from vqg_models.selection.agreement import Agreement
    from vqg_models.selection.wording import Wording


@dataclass(frozen=True)
class Selector(Part, ABC):
    """Minimum Bayes risk: a candidate is good if it would score well with the others as its references."""

    idf_floor: float = 1.0  # Added to each n-gram's IDF, so that common words count for something.
    length_sigma: float = 6.0  # As in CIDEr-D.
    # Where the training questions are at hand, each run of this many tokens must be among them. Given first words may
    # be strange to the model, which then breaks its sentences more often.
    phrase: int = 4
    phrase_after_prefix: int = 5

    def agreement_of(self, candidates: Candidates, wording: "Wording", *, has_prefix: bool) -> "Agreement":
        from vqg_models.selection.agreement import Agreement

        phrase = self.phrase_after_prefix if has_prefix else self.phrase
        return Agreement(candidates, wording, phrase, self.idf_floor, self.length_sigma)

    @abstractmethod
    def choose(self, pool: "Agreement", chosen: list[Question], count: int) -> list[Question]:
        """Those to add to the ones already `chosen`, best first, up to `count` in all."""

    def wants_more(self, chosen: list[Question], count: int) -> bool:
        return len(chosen) < count


@dataclass(frozen=True)
class DiverseSet(Selector):
    """The consensus, then by maximal marginal relevance: each next question covers most of what is still uncovered.

    No two ask the same, in other words or of another thing.
    """

    version = 3

    novel_prior: float = 0.75  # For a sentence that is not among the training questions: most nonsense is new.
    telling_idf: float = 2.0  # A question without a word this rare is marked down, since it would suit any photograph.
    # Coverage alone would fill a set with strays, so each question after the first also counts its agreement to this
    # power, and a vague one is marked down.
    centrality: float = 1.0
    vague_prior: float = 0.25

    def choose(self, pool: "Agreement", chosen: list[Question], count: int) -> list[Question]:
        import numpy as np

        wanted = count - len(chosen)
        specificity = pool.highest_idf().clip(max=self.telling_idf) + self.idf_floor
        prior = specificity * np.where(pool.wording.is_novel(pool.words), self.novel_prior, 1) * pool.confidence
        meanings = np.array([asked(question.tokens) for question in pool.questions])
        free = pool.usable.copy()
        for question in chosen:
            free &= meanings != asked(question.tokens)
        similarity = pool.similarity() if wanted > 1 else np.zeros((len(free), 1))
        rows: list[int] = []
        gain, covered = pool.expected_cider(), np.zeros(len(free), np.float32)
        vague = np.array([is_vague(question.tokens) for question in pool.questions])
        later_prior = gain**self.centrality * np.where(vague, self.vague_prior, 1)
        while len(rows) < wanted and free.any():
            best = int(np.where(free, gain * prior, -1).argmax())
            rows.append(best)
            free &= meanings != meanings[best]
            if len(rows) == wanted:
                break
            covered = np.maximum(covered, similarity[best]).clip(max=1)
            gain = (np.maximum(similarity - covered, 0) * pool.weights).sum(1) * (1 - covered) * later_prior
        return [pool.questions[row] for row in rows]


@dataclass(frozen=True)
class Exploration(Selector):
    """Every different question that passes the bar, however few that is."""

    version = 3

    least_agreement: float = 0.25  # As a share of the highest. What agrees with nothing is mostly nonsense.
    least_confidence: float = 0.4

    def choose(self, pool: "Agreement", chosen: list[Question], count: int) -> list[Question]:
        import numpy as np

        agreement = pool.expected_cider()
        passes = pool.usable & (agreement >= self.least_agreement * agreement.max())
        passes &= pool.confidence >= self.least_confidence
        ranked = np.argsort(-agreement, kind="stable")
        best_wording: dict[object, int] = {}
        for row in ranked[passes[ranked]].tolist():
            tokens = pool.questions[row].tokens
            best_wording.setdefault((asked(tokens), named(tokens)), row)
        return [pool.questions[row] for row in best_wording.values()][:count]

    def wants_more(self, chosen: list[Question], count: int) -> bool:
        return not chosen
