"""A model: a generator's candidates, weighed by its judge and picked by a sampler's selector."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from vqg_models.candidates import Candidates
from vqg_models.errors import VqgError
from vqg_models.generators.generator import Generator, Proposer, Request
from vqg_models.model_card import generator_of, read_card
from vqg_models.photograph import Photograph
from vqg_models.runtime import Runtime
from vqg_models.samplers import Choosing
from vqg_models.selection.judge import Weigh
from vqg_models.streams import chunks

CANDIDATES_AT_ONCE = 4096  # Bounds memory, whatever the sampler's count.


@dataclass
class Model:
    name: str
    generator: Generator
    proposer: Proposer
    styles: Sequence[str] = ("natural",)  # Those that it was trained on.
    seed: int = 0
    folder: Path | None = None  # A model that is still training has none, and no judge.
    runtime: Runtime = Runtime()  # noqa: RUF009

    @staticmethod
    def load(folder: Path, runtime: Runtime) -> "Model":
        card = read_card(folder)
        generator = generator_of(card)
        proposer = generator.load(folder, runtime)
        return Model(card["name"], generator, proposer, card["styles"], card["seed"], folder, runtime)

    @property
    def default_style(self) -> str:
        return "literal" if set(self.styles) == {"literal"} else "natural"

    @cached_property
    def _weigh(self) -> Weigh | None:
        if self.generator.judge is None or self.folder is None:
            return None
        return self.generator.judge.load(self.folder, self.runtime)

    def check(self, request: Request) -> None:
        if not self.generator.can_use(request.sampler):
            raise VqgError(f"The model {self.name} cannot use the sampler {request.sampler.name}.")
        self.proposer.check(request)

    def write(self, photographs: Sequence[Photograph], request: Request) -> list[Candidates]:
        """Each photograph's chosen questions, best first."""
        self.check(request)
        if request.style not in self.styles:  # As when a dataset has photographs to score, but none to train on.
            request = replace(request, style=self.default_style)
        written = []
        for batch in chunks(photographs, max(1, CANDIDATES_AT_ONCE // request.sampler.count)):
            proposed = self.proposer.propose(batch, request)
            if isinstance(request.sampler, Choosing):
                proposed = [self._choose(*pair, request) for pair in zip(batch, proposed, strict=True)]
            written += proposed
        return written

    def _choose(self, photograph: Photograph, candidates: Candidates, request: Request) -> Candidates:
        sampler = request.sampler
        chosen = candidates
        if candidates:
            chosen = sampler.selector.choose(candidates, self.proposer.wording(request.style), sampler.count)
        if len(chosen) < sampler.count and request.widened < self.proposer.widenings:
            wider = replace(request, widened=request.widened + 1)
            return self._choose(photograph, self.proposer.propose([photograph], wider)[0], wider)
        return chosen
