"""Whether a question is about what the user asked for."""

from dataclasses import dataclass
from functools import cached_property

from vqg_models.question import Question
from vqg_models.selection.kinds import is_a, shared_subjects
from vqg_models.selection.meaning import Tokens, named
from vqg_models.selection.nouns import plurals, things_in, usual_tag
from vqg_models.selection.sentences import nearness
from vqg_models.selection.words import FILLERS, GENERAL

FRAME = "A question about {}."
LEAST_LEAD = 0.05  # Low, since a generator has already steered toward the topic.
LEAST_LEAD_FOR_A_THING = 0.1


@dataclass(frozen=True)
class Topic:
    text: str

    @cached_property
    def _tokens(self) -> Tokens:
        return ("the", *Question(self.text).tokens)  # A first word is never taken for a thing.

    @cached_property
    def _things(self) -> frozenset[str]:
        return named(self._tokens)

    @cached_property
    def _words(self) -> list[str]:
        words = list(self._tokens[1:])
        telling = [word for word in words if word not in FILLERS and usual_tag(word)[:2] in ("NN", "JJ", "VB")]
        return telling or words

    @cached_property
    def _is_a_thing(self) -> bool:
        """As is "the red car", but neither "car safety" nor "vehicles"."""
        if self._tokens[-1] in GENERAL:
            return False
        return any(thing.end == len(self._tokens) and thing.name not in GENERAL for thing in things_in(self._tokens))

    def is_named_in(self, tokens: Tokens) -> bool:
        """By one of its own words, in either number, or by a kind of it."""
        if any(own == word or own in plurals(word) or word in plurals(own) for own in self._words for word in tokens):
            return True
        return any(is_a(name, own) for name in named(tokens) for own in self._things - {"person"})

    def admits(self, question: Question) -> bool:
        if self.is_named_in(question.tokens):
            return True
        if not self._is_a_thing:
            return self.lead(question.text) >= LEAST_LEAD
        if any(shared_subjects(name, own) for name in named(question.tokens) for own in self._things):
            return False  # To the encoder, a cat is very near a dog.
        return self.lead(question.text) >= LEAST_LEAD_FOR_A_THING

    def lead(self, text: str) -> float:
        """How much nearer a text is to this topic than to none, since a vague one is fairly near to every topic."""
        return nearness(FRAME.format(self.text), text) - nearness(FRAME.format("something"), text)
