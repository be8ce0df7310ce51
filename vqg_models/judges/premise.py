"""The premise check: does the photograph show the things that a question names?"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from vqg_models.candidates import Candidates
from vqg_models.judges.judge import Judge, Weigh
from vqg_models.parts import setting
from vqg_models.photograph import Photograph
from vqg_models.question import NATURAL, Question
from vqg_models.request import Request
from vqg_models.runtime import Runtime
from vqg_models.selection.meaning import answers_itself, named
from vqg_models.selection.nouns import Thing, things_in
from vqg_models.text import render, tokenize

if TYPE_CHECKING:
    from vqg_models.judges.noun_space import View

POINTING = ("the", "this", "that", "of", "your")


@dataclass(frozen=True)
class PremiseCheck(Judge):
    """CLIP compares the photograph with "a photo of a NOUN", as a z-score among some thousands of nouns."""

    version = 2

    strength: float = setting(1.0, "How much doubt counts: a merit is the support to this power.", ge=0, le=10)
    least_confidence: float = setting(0.1, "A question with less merit than this is dropped.", ge=0, le=1)
    likely_z: float = setting(1.5, "A thing with this z-score has even odds of being there.", ge=-10, le=10)
    steepness: float = 1.5
    unchecked: float = 0.7  # The support of a question that names only people, which CLIP cannot tell, or nothing.
    # An animal is commonly taken for another, so its odds are even only this far below the best-fitting one's score.
    animal_margin: float = 0.5
    trust: float = 1.0  # What the generator adds to that score by naming no other animal.
    hedge: float = 0.3  # The share of an unsure animal's weight that goes to the same question about "this animal".
    clear_lead: float = 1.0  # An animal that leads all others by this is named in such a question.
    # The chance that a question is true, with no support and with full support. It is a straight line between them.
    chance_unsupported: float = 0.26
    chance_supported: float = 0.84

    def chance(self, support: float) -> float:
        return self.chance_unsupported + support * (self.chance_supported - self.chance_unsupported)

    def load(self, folder: Path, runtime: Runtime) -> Weigh:
        return PremiseChecker(self, folder, runtime).weigh


def _sigmoid(value: float) -> float:
    return 1 / (1 + math.exp(-value))


class Claims(NamedTuple):
    """What a question takes for granted."""

    things: list[str]  # Apart from people.
    animals: list[Thing]  # Those that it gives a kind.


class PremiseChecker:
    def __init__(self, settings: PremiseCheck, model: Path, runtime: Runtime) -> None:
        from vqg_models.judges.noun_space import noun_space
        from vqg_models.vision.clip import ImageSpace

        self.settings, self.nouns, self.images = settings, noun_space(), ImageSpace(model, runtime)
        self.claims = lru_cache(maxsize=1 << 16)(self._claims)

    def weigh(
        self, photographs: Sequence[Photograph], proposed: Sequence[Candidates], request: Request
    ) -> list[Candidates]:
        return [self._weigh(one, own, request) if own else own for one, own in zip(photographs, proposed, strict=True)]

    def _weigh(self, photograph: Photograph, candidates: Candidates, request: Request) -> Candidates:
        settings, view = self.settings, self.nouns.view(self.images.vector(photograph))
        weights = _merged(candidates)
        vouched_for, shares = named(("the", *tokenize(photograph.caption or ""))), self._animal_shares(weights)
        support_of = cache(lambda name: 1.0 if name in vouched_for else self._support(view, name, shares.get(name, 0)))
        hedged = Candidates.of(self._with_hedges(weights, view, support_of, request))
        confidences, merits = list[float | None](), []
        for question in hedged.questions:
            supports = list(map(support_of, self.claims(question.tokens).things))
            confidences.append(settings.chance(min(supports)) if supports else None)
            merit = min(supports, default=settings.unchecked) ** settings.strength
            is_idle = request.style == NATURAL and answers_itself(question.tokens)
            merits.append(0.0 if is_idle or merit < settings.least_confidence else merit)
        return hedged.judged(confidences, merits)

    def _claims(self, tokens: tuple[str, ...]) -> Claims:
        things = [thing for thing in things_in(tokens) if self.nouns.subject(thing.name) != "person"]
        animals = [thing for thing in things if thing.name != "animal" and self.nouns.subject(thing.name) == "animal"]
        return Claims([thing.name for thing in things], animals)

    def _animal_shares(self, weights: dict[Question, float]) -> dict[str, float]:
        """How the generator divides its weight among the animals that it names."""
        totals: dict[str, float] = {}
        for question, weight in weights.items():
            for animal in self.claims(question.tokens).animals:
                totals[animal.name] = totals.get(animal.name, 0.0) + weight
        whole = sum(totals.values()) or 1.0
        return {name: total / whole for name, total in totals.items()}

    def _support(self, view: "View", name: str, share: float) -> float:
        """From 0 to 1."""
        settings = self.settings
        if name == "animal":
            return _sigmoid(settings.steepness * (view.z(view.animal) - settings.likely_z - settings.animal_margin))
        if self.nouns.subject(name) != "animal":
            return _sigmoid(settings.steepness * (view.z(name) - settings.likely_z))
        needed = max(settings.likely_z, view.z(view.animal) - settings.animal_margin)
        return _sigmoid(settings.steepness * (view.z(name) + settings.trust * share - needed))

    def _with_hedges(
        self, weights: dict[Question, float], view: "View", support_of: Callable[[str], float], request: Request
    ) -> dict[Question, float]:
        """Where the kind of animal is unsure, "this animal" beats a guess, though not the user's own word."""
        is_clear = view.z(view.animal) - view.z(view.runner_up) >= self.settings.clear_lead
        hedged = dict(weights)
        for question, weight in weights.items():
            animals = self.claims(question.tokens).animals
            if len(animals) != 1 or support_of(animals[0].name) >= 0.5:
                continue
            safer = _renamed(question, animals[0], view.animal if is_clear else "animal")
            if safer and (is_clear or request.allows(safer)):
                hedged[question] -= weight
                hedged[safer] = hedged.get(safer, 0.0) + weight * self.settings.hedge
        return {question: weight for question, weight in hedged.items() if weight > 0}


def _merged(candidates: Candidates) -> dict[Question, float]:
    weights: dict[Question, float] = {}
    for question, weight in zip(candidates.questions, candidates.weights, strict=True):
        weights[question] = weights.get(question, 0.0) + weight
    return weights


@lru_cache(maxsize=1 << 16)
def _renamed(question: Question, animal: Thing, name: str) -> Question | None:
    """The question with another name for its animal, where that is sure to keep it grammatical."""
    tokens = question.tokens
    before, after = tokens[: animal.start], tokens[animal.end :]
    is_singular = " ".join(tokens[animal.start : animal.end]) == animal.name and "are" not in tokens
    if is_singular and question.is_finished and before and before[-1] in POINTING:
        return Question(render([*before, name, *after]))
    return None
