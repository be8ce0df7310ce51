"""A model: a generator's candidates, weighed by its judge and picked by a sampler's selector."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import tee
from pathlib import Path

from vqg_models.candidates import Candidates
from vqg_models.chat.chat import BadReply
from vqg_models.errors import VqgError
from vqg_models.generators.generator import Generator
from vqg_models.generators.proposer import Proposer
from vqg_models.judges.judge import Judge, WeighStream
from vqg_models.model_card import read_card
from vqg_models.photograph import Photograph
from vqg_models.question import LITERAL, NATURAL, Question
from vqg_models.recipe import stored_recipe
from vqg_models.request import Request
from vqg_models.runtime import Runtime
from vqg_models.samplers import Choosing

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
    def _weigh(self) -> WeighStream | None:
        return self.judge.load_stream(self.folder, self.runtime) if self.judge else None

    def check(self, request: Request) -> None:
        if not self.generator.can_use(request.sampler):
            raise VqgError(f"The model {self.name} cannot use the sampler {request.sampler.name}.")
        if request.about and not isinstance(request.sampler, Choosing):
            raise VqgError(f"The sampler {request.sampler.name} cannot keep to a topic. Use consensus or diverse-5.")
        if request.instruction and not self.generator.takes_instructions:
            raise VqgError(
                f"The model {self.name} cannot follow an instruction. Leave it out, or name a chat model with --base."
            )
        self.proposer.check(request)

    def write(self, photographs: Sequence[Photograph], request: Request) -> list[list[Question]]:
        """Each photograph's chosen questions, best first. A failed reply is an error."""
        written = []
        for photograph, own in zip(photographs, self.stream(photographs, request), strict=True):
            if isinstance(own, BadReply):
                raise VqgError(f"{photograph.id}: {own}.")
            written.append(own)
        return written

    def stream(
        self, photographs: Iterable[Photograph], request: Request, batch: int = CANDIDATES_AT_ONCE
    ) -> Iterator[list[Question] | BadReply]:
        """The same as they are ready, with a failed reply in its photograph's place."""
        self.check(request)
        if request.style not in self.styles:  # As when a dataset has photographs to score, but none to train on.
            request = replace(request, style=self.default_style)
        batch = min(
            batch, SLOW_BATCH if self.generator.is_slow else max(1, CANDIDATES_AT_ONCE // request.sampler.count)
        )
        written: Iterator[list[Question] | BadReply]
        if isinstance(sampler := request.sampler, Choosing):
            photographs, again = tee(photographs)
            pairs = zip(self._candidates(photographs, request, batch), again, strict=True)
            written = (self._choose(photograph, own, sampler, request) for own, photograph in pairs)
        else:
            written = (drawn.questions for drawn in self.proposer.stream(photographs, request, batch))
        for own in written:
            yield own if isinstance(own, BadReply) else [one._replace(style=request.style) for one in own]

    def _candidates(self, photographs: Iterable[Photograph], request: Request, batch: int) -> Iterator[Candidates]:
        """The user's constraints hold last, since a judge may reword a question."""
        weigh = self._weigh if request.judged else None  # Loaded first, since it may watch the generator at work.
        photographs, again = tee(photographs)
        proposed = (_allowed(own, request) for own in self.proposer.stream(photographs, request, batch))
        if weigh:
            return (_allowed(own, request) for own in weigh(zip(again, proposed, strict=True), request, batch))
        return proposed

    def _choose(
        self, photograph: Photograph, candidates: Candidates, sampler: Choosing, request: Request
    ) -> list[Question] | BadReply:
        selector, wording, chosen = sampler.selector, self.proposer.wording(request.style), list[Question]()
        while True:
            if candidates.failure:
                return BadReply(candidates.failure)
            if candidates:
                agreement = selector.agreement_of(candidates, wording, has_prefix=bool(request.prefix))
                chosen += selector.choose(agreement, chosen, sampler.count)
            if not (selector.wants_more(chosen, sampler.count) and self.proposer.can_widen(request, len(chosen))):
                return chosen
            request = replace(request, widened=request.widened + 1)
            (candidates,) = self._candidates([photograph], request, 1)


def _allowed(candidates: Candidates, request: Request) -> Candidates:
    if not candidates or (not request.prefix and not request.about):
        return candidates
    return candidates.take(row for row, question in enumerate(candidates.questions) if request.allows(question))
