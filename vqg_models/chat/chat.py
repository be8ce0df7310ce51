"""What a chat model is, wherever it runs."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

from vqg_models.photograph import Photograph

T = TypeVar("T")


class BadReply(Exception):
    """One picture's reply is of no use. The message says why, in words that can follow the picture's name."""


@dataclass(frozen=True)
class Prompt(Generic[T]):
    photograph: Photograph
    text: str
    read: Callable[[str], T]  # Makes sense of the reply, or raises BadReply, after which it is asked for again.
    max_tokens: int
    temperature: float = 0.0
    seed: int = 0


class Chat(ABC):
    def __init__(self, name: str) -> None:
        self.name = name
        self.used = Counter[str]()  # `requests`, `cached_replies`, `prompt_tokens` and `reply_tokens` so far.

    @abstractmethod
    def replies(self, prompts: Iterable[Prompt[T]]) -> Iterator[T | BadReply]:
        """In order, as they are ready. A fault that every picture would meet raises VqgError."""
