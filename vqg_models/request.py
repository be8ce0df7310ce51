"""What is asked of a model."""

from dataclasses import dataclass
from functools import cached_property

from vqg_models.question import NATURAL, Question
from vqg_models.samplers import Sampler
from vqg_models.selection.meaning import mentions, topic_stems


@dataclass(frozen=True)
class Request:
    sampler: Sampler
    style: str = NATURAL
    seed: int = 0
    prefix: tuple[str, ...] = ()  # Tokens that each question must start with.
    about: str = ""  # A thing or topic to ask about.
    judged: bool = True  # Whether the model's judge, if it has one, is heard.
    widened: int = 0  # How many times the candidates have proved too few.

    @cached_property
    def topic(self) -> frozenset[str]:
        return topic_stems(Question(self.about).tokens)

    def allows(self, question: Question) -> bool:
        """Whether it has the first words and the topic that were asked for. A generator only steers toward them."""
        tokens = question.tokens
        return tokens[: len(self.prefix)] == self.prefix and (not self.topic or mentions(tokens, self.topic))
