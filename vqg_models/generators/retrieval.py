"""The retrieval baseline: the questions that people asked about the nearest training photographs."""

from dataclasses import dataclass

from vqg_models.generators.recurrent.recipes import WordLevel


@dataclass(frozen=True)
class Retrieval(WordLevel):
    min_count: int = 1

    retrieves = True

    @property
    def samplers(self) -> tuple[str, ...]:
        return ("consensus",)
