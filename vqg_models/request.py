"""What is asked of a model."""

from dataclasses import dataclass
from functools import cached_property

from vqg_models.question import NATURAL, Question
from vqg_models.samplers import Sampler
from vqg_models.selection.topic import Topic


@dataclass(frozen=True)
class Request:
    sampler: Sampler
    style: str = NATURAL
    seed: int = 0
    prefix: tuple[str, ...] = ()  # Tokens that each question must start with.
    about: str = ""  # A thing or topic to ask about.
    judged: bool = True  # Whether the model's judge, if it has one, is heard.
    widened: int = 0  # How many times the candidates have proved too few.
    instruction: str = ""  # Whom the questions are for, or how to ask.

    @cached_property
    def topic(self) -> Topic | None:
        return Topic(self.about) if Question(self.about).tokens else None

    def allows(self, question: Question) -> bool:
        """Whether it has the first words and the topic that were asked for. A generator only steers toward them."""
        return question.tokens[: len(self.prefix)] == self.prefix and (not self.topic or self.topic.admits(question))
