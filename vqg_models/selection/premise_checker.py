"""The premise check at work."""

import math
from collections.abc import Callable
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from vqg_models.candidates import Candidates, Question, write_question
from vqg_models.generators.generator import Request
from vqg_models.photograph import Photograph
from vqg_models.runtime import Runtime
from vqg_models.selection.meaning import answers_itself, named
from vqg_models.selection.noun_space import View, noun_space
from vqg_models.selection.nouns import Thing, things_in
from vqg_models.selection.premise import PremiseCheck
from vqg_models.text import tokenize
from vqg_models.vision.clip import ImageSpace

POINTING = ("the", "this", "that", "of", "your")


def _sigmoid(value: float) -> float:
    return 1 / (1 + math.exp(-value))


class Claims(NamedTuple):
    """What a question takes for granted."""

    things: list[str]  # Apart from people.
    animals: list[Thing]  # Those that it gives a kind.


class PremiseChecker:
    def __init__(self, settings: PremiseCheck, model: Path, runtime: Runtime) -> None:
        self.settings, self.nouns, self.images = settings, noun_space(), ImageSpace(model, runtime)
        self.claims = lru_cache(maxsize=1 << 16)(self._claims)

    def weigh(self, photograph: Photograph, candidates: Candidates, request: Request) -> Candidates:
        settings, view = self.settings, self.nouns.view(self.images.vector(photograph))
        weights = _merged(candidates)
        vouched_for, shares = named(("the", *tokenize(photograph.caption or ""))), self._animal_shares(weights)
        support_of = cache(lambda name: 1.0 if name in vouched_for else self._support(view, name, shares.get(name, 0)))
        questions, kept_weights, confidences = [], [], []
        for question, weight in self._with_hedges(weights, view, support_of).items():
            support = min(map(support_of, self.claims(question.tokens).things), default=settings.unchecked)
            confidence = support**settings.strength
            if confidence < settings.least_confidence:
                continue
            if request.style != "natural" or not answers_itself(question.tokens):
                questions.append(question)
                kept_weights.append(weight * confidence)
                confidences.append(confidence)
        return Candidates(questions, kept_weights, confidences)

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

    def _support(self, view: View, name: str, share: float) -> float:
        """From 0 to 1."""
        settings = self.settings
        if name == "animal":
            return _sigmoid(settings.steepness * (view.z(view.animal) - settings.likely_z - settings.animal_margin))
        if self.nouns.subject(name) != "animal":
            return _sigmoid(settings.steepness * (view.z(name) - settings.likely_z))
        needed = max(settings.likely_z, view.z(view.animal) - settings.animal_margin)
        return _sigmoid(settings.steepness * (view.z(name) + settings.trust * share - needed))

    def _with_hedges(
        self, weights: dict[Question, float], view: View, support_of: Callable[[str], float]
    ) -> dict[Question, float]:
        """Where the kind of animal is unsure, "this animal" beats a guess."""
        is_clear = view.z(view.animal) - view.z(view.runner_up) >= self.settings.clear_lead
        hedged = dict(weights)
        for question, weight in weights.items():
            animals = self.claims(question.tokens).animals
            if len(animals) != 1 or support_of(animals[0].name) >= 0.5:
                continue
            if safer := _renamed(question, animals[0], view.animal if is_clear else "animal"):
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
        return write_question([*before, name, *after])
    return None
