"""A model: a generator's candidates, weighed by its judge and picked by a sampler's selector."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from vqg_models.candidates import Candidates
from vqg_models.errors import VqgError
from vqg_models.generators.generator import Generator
from vqg_models.generators.proposer import Proposer
from vqg_models.judges.judge import Judge, Weigh
from vqg_models.model_card import read_card
from vqg_models.photograph import Photograph
from vqg_models.question import LITERAL, NATURAL, Question
from vqg_models.recipe import stored_recipe
from vqg_models.request import Request
from vqg_models.runtime import Runtime
from vqg_models.samplers import Choosing
from vqg_models.streams import chunks

CANDIDATES_AT_ONCE = 4096  # Bounds memory, whatever the sampler's count.
SLOW_BATCH = 8  # Photographs. A vision-language model keeps their states for its judge.


@dataclass
class Model:
    name: str
    generator: Generator
    proposer: Proposer
    styles: Sequence[str] = (NATURAL,)  # Those that it was trained on.
    seed: int = 0
    judge: Judge | None = None
    folder: Path = Path()  # The judge is loaded from it, when first heard.
    runtime: Runtime = Runtime()  # noqa: RUF009

    @staticmethod
    def load(folder: Path, runtime: Runtime) -> "Model":
        card, recipe = read_card(folder), stored_recipe(folder)
        proposer = recipe.generator.load(folder, runtime)
        return Model(
            recipe.name, recipe.generator, proposer, card["styles"], card["seed"], recipe.judge, folder, runtime
        )

    @property
    def default_style(self) -> str:
        return LITERAL if set(self.styles) == {LITERAL} else NATURAL

    @cached_property
    def _weigh(self) -> Weigh | None:
        return self.judge.load(self.folder, self.runtime) if self.judge else None

    def check(self, request: Request) -> None:
        if not self.generator.can_use(request.sampler):
            raise VqgError(f"The model {self.name} cannot use the sampler {request.sampler.name}.")
        if request.about and not isinstance(request.sampler, Choosing):
            raise VqgError(f"The sampler {request.sampler.name} cannot keep to a topic. Use consensus or diverse-5.")
        self.proposer.check(request)

    def write(self, photographs: Sequence[Photograph], request: Request) -> list[list[Question]]:
        """Each photograph's chosen questions, best first."""
        self.check(request)
        if request.style not in self.styles:  # As when a dataset has photographs to score, but none to train on.
            request = replace(request, style=self.default_style)
        written = []
        size = SLOW_BATCH if self.generator.is_slow else max(1, CANDIDATES_AT_ONCE // request.sampler.count)
        for batch in chunks(photographs, size):
            if isinstance(request.sampler, Choosing):
                pairs = zip(batch, self._candidates(batch, request), strict=True)
                written += [self._choose(*pair, request.sampler, request) for pair in pairs]
            else:
                written += [drawn.questions for drawn in self.proposer.propose(batch, request)]
        return [[one._replace(style=request.style) for one in questions] for questions in written]

    def _candidates(self, photographs: Sequence[Photograph], request: Request) -> list[Candidates]:
        """The user's constraints hold last, since a judge may reword a question."""
        weigh = self._weigh if request.judged else None  # Loaded first, since it may watch the generator at work.
        proposed = [_allowed(own, request) for own in self.proposer.propose(photographs, request)]
        if weigh:
            return [_allowed(own, request) for own in weigh(photographs, proposed, request)]
        return proposed

    def _choose(
        self, photograph: Photograph, candidates: Candidates, sampler: Choosing, request: Request
    ) -> list[Question]:
        selector, wording, chosen = sampler.selector, self.proposer.wording(request.style), list[Question]()
        while True:
            if candidates:
                agreement = selector.agreement_of(candidates, wording, has_prefix=bool(request.prefix))
                chosen += selector.choose(agreement, chosen, sampler.count)
            if not (selector.wants_more(chosen, sampler.count) and self.proposer.can_widen(request, len(chosen))):
                return chosen
            request = replace(request, widened=request.widened + 1)
            (candidates,) = self._candidates([photograph], request)


def _allowed(candidates: Candidates, request: Request) -> Candidates:
    if not request.prefix and not request.about:
        return candidates
    return candidates.take(row for row, question in enumerate(candidates.questions) if request.allows(question))
