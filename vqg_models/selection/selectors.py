"""The ways to pick a photograph's questions from its candidates."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from vqg_models.candidates import Candidates
from vqg_models.parts import Part
from vqg_models.question import Question
from vqg_models.selection.meaning import asked, is_vague, named, repeats, unnamed
from vqg_models.selection.sentences import nearness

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

    No two ask the same of what may be one thing.
    """

    version = 4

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
        prior = specificity * np.where(pool.wording.is_novel(pool.words), self.novel_prior, 1) * pool.merits
        sentences = [question.tokens for question in pool.questions]
        free = pool.usable.copy()
        for question in chosen:
            free &= [not repeats(tokens, question.tokens) for tokens in sentences]
        similarity = pool.similarity() if wanted > 1 else np.zeros((len(free), 1))
        rows: list[int] = []
        gain, covered = pool.expected_cider(), np.zeros(len(free), np.float32)
        vague = np.array([is_vague(tokens) for tokens in sentences])
        later_prior = gain**self.centrality * np.where(vague, self.vague_prior, 1)
        while len(rows) < wanted and free.any():
            best = int(np.where(free, gain * prior, -1).argmax())
            rows.append(best)
            if len(rows) == wanted:
                break
            free &= [not repeats(tokens, sentences[best]) for tokens in sentences]
            covered = np.maximum(covered, similarity[best]).clip(max=1)
            gain = (np.maximum(similarity - covered, 0) * pool.weights).sum(1) * (1 - covered) * later_prior
        return [pool.questions[row] for row in rows]


@dataclass(frozen=True)
class ByMerit(Selector):
    """The judge's favourites, of which no two ask the same, by their words or to a sentence encoder."""

    same_meaning: float = 0.62  # The nearness from which one question rewords another.
    worn_opening: float = 0.7  # Marks down a question whose first two words already open two of the set.

    def choose(self, pool: "Agreement", chosen: list[Question], count: int) -> list[Question]:
        taken = list(chosen)
        free = [row for row, is_usable in enumerate(pool.usable) if is_usable]

        def standing(row: int) -> tuple[float, float]:
            alike = sum(one.tokens[:2] == pool.questions[row].tokens[:2] for one in taken)
            prior = self.worn_opening if alike >= 2 else 1.0
            return pool.merits[row] * prior, pool.weights[row]

        while free and len(taken) < count:
            best = max(free, key=standing)
            free.remove(best)
            if not any(self._ask_the_same(pool.questions[best], one) for one in taken):
                taken.append(pool.questions[best])
        return taken[len(chosen) :]

    def _ask_the_same(self, one: Question, other: Question) -> bool:
        if asked(one.tokens) == asked(other.tokens):  # The encoder would take the prices of milk and of eggs for one.
            return repeats(one.tokens, other.tokens)
        shared = named(one.tokens) & named(other.tokens)  # To the encoder, all questions about a giraffe are alike.
        return nearness(unnamed(one.tokens, shared), unnamed(other.tokens, shared)) >= self.same_meaning


@dataclass(frozen=True)
class InOrder(Selector):
    """The heaviest, of which no two ask the same. A chat model's weights are its own order of preference."""

    def choose(self, pool: "Agreement", chosen: list[Question], count: int) -> list[Question]:
        rows = sorted(range(len(pool.questions)), key=lambda row: -pool.weights[row])
        if pool.wording.training:  # A word-level model's unsound sentences. Those rules would drop sound Chinese.
            rows = [row for row in rows if pool.usable[row]]
        return without_repeats((pool.questions[row] for row in rows), chosen, count - len(chosen))


def without_repeats(questions: Iterable[Question], earlier: list[Question], most: int | None = None) -> list[Question]:
    """The first of them that ask something new."""
    kept: list[Question] = []
    for question in questions:
        if len(kept) == most:
            break
        if not any(repeats(question.tokens, one.tokens) for one in earlier + kept):
            kept.append(question)
    return kept


@dataclass(frozen=True)
class Exploration(Selector):
    """Every different question that passes the bar, however few that is."""

    version = 3

    least_agreement: float = 0.25  # As a share of the highest. What agrees with nothing is mostly nonsense.
    least_merit: float = 0.4

    def choose(self, pool: "Agreement", chosen: list[Question], count: int) -> list[Question]:
        import numpy as np

        agreement = pool.expected_cider()
        passes = pool.usable & (agreement >= self.least_agreement * agreement.max())
        passes &= pool.merits >= self.least_merit
        ranked = np.argsort(-agreement, kind="stable")
        best_wording: dict[object, int] = {}
        for row in ranked[passes[ranked]].tolist():
            tokens = pool.questions[row].tokens
            best_wording.setdefault((asked(tokens), named(tokens)), row)
        return [pool.questions[row] for row in best_wording.values()][:count]

    def wants_more(self, chosen: list[Question], count: int) -> bool:
        return not chosen
