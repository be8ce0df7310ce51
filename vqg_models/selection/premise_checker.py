"""The premise check at work."""

import math
from collections.abc import Callable
from functools import cache
from pathlib import Path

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

POINTING = ("the", "this", "that", "these", "those", "of", "many", "your")


def _sigmoid(value: float) -> float:
    return 1 / (1 + math.exp(-value))


class PremiseChecker:
    def __init__(self, settings: PremiseCheck, model: Path, runtime: Runtime) -> None:
        self.settings, self.nouns, self.images = settings, noun_space(), ImageSpace(model, runtime)

    def weigh(self, photograph: Photograph, candidates: Candidates, request: Request) -> Candidates:
        settings, view = self.settings, self.nouns.view(self.images.vector(photograph))
        vouched_for = named(("the", *tokenize(photograph.caption or "")))
        support_of = cache(lambda name: 1.0 if name in vouched_for else self._support(view, name))
        questions, weights, confidences = [], [], []
        for question, weight in self._with_hedges(_merged(candidates), support_of).items():
            if request.style == "natural" and answers_itself(question.tokens):
                continue
            checked = [support_of(name) for name in named(question.tokens) if self.nouns.subject(name) != "person"]
            confidence = min(checked, default=settings.unchecked) ** settings.strength
            if confidence >= settings.least_confidence:
                questions.append(question)
                weights.append(weight * confidence)
                confidences.append(confidence)
        return Candidates(questions, weights, confidences)

    def _support(self, view: View, name: str) -> float:
        """From 0 to 1."""
        settings = self.settings
        if name == "animal":  # Any will do, if nothing else fits much better.
            return _sigmoid(settings.steepness * (view.best_animal - max(settings.likely_z, view.best - 1)))
        needed = settings.likely_z
        if self.nouns.subject(name) == "animal":
            needed = max(needed, view.best_animal - settings.animal_margin)
        return _sigmoid(settings.steepness * (view.z(name) - needed))

    def _with_hedges(self, weights: dict[Question, float], support_of: Callable[[str], float]) -> dict[Question, float]:
        """Where the kind of animal is unsure, "this animal" beats a guess."""
        hedged = dict(weights)
        for question, weight in weights.items():
            animals = [one for one in things_in(question.tokens) if self.nouns.subject(one.name) == "animal"]
            if len(animals) != 1 or animals[0].name == "animal" or support_of(animals[0].name) >= 0.5:
                continue
            if vaguer := _about_an_animal(question, animals[0]):
                del hedged[question]
                hedged[vaguer] = hedged.get(vaguer, 0.0) + weight * self.settings.hedge
        return hedged


def _merged(candidates: Candidates) -> dict[Question, float]:
    weights: dict[Question, float] = {}
    for question, weight in zip(candidates.questions, candidates.weights, strict=True):
        weights[question] = weights.get(question, 0.0) + weight
    return weights


def _about_an_animal(question: Question, animal: Thing) -> Question | None:
    """The question with "animal" for the animal's name, where that keeps it grammatical."""
    before, name, after = (
        question.tokens[: animal.start],
        question.tokens[animal.end - 1],
        question.tokens[animal.end :],
    )
    if not before or before[-1] not in POINTING or not question.is_finished:
        return None
    is_plural = name != animal.name.split()[-1] or before[-1] in ("these", "those", "many") or "are" in question.tokens
    return write_question([*before, "animals" if is_plural else "animal", *after])
