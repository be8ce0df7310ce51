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
from vqg_models.selection.meaning import mentions, topic_stems
from vqg_models.streams import chunks
from vqg_models.text import tokenize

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
        if request.about and not isinstance(request.sampler, Choosing):
            raise VqgError(f"The sampler {request.sampler.name} cannot keep to a topic. Use consensus or diverse-5.")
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
        selector, wording = request.sampler.selector, self.proposer.wording(request.style)
        chosen = Candidates([], [], [])
        while True:
            candidates = _as_asked(candidates, request)
            if candidates and request.judged and self._weigh:
                candidates = self._weigh(photograph, candidates, request)
            if candidates:
                chosen += selector.choose(candidates, wording, request, chosen)
            if not (
                selector.wants_more(chosen, request.sampler.count) and self.proposer.can_widen(request, len(chosen))
            ):
                return chosen
            request = replace(request, widened=request.widened + 1)
            (candidates,) = self.proposer.propose([photograph], request)


def _as_asked(candidates: Candidates, request: Request) -> Candidates:
    """Those with the first words and the topic that were asked for. A generator only steers toward them."""
    if not request.prefix and not request.about:
        return candidates
    topic = topic_stems(tuple(tokenize(request.about)))
    return candidates.take(
        row
        for row, (_, tokens) in enumerate(candidates.questions)
        if tokens[: len(request.prefix)] == request.prefix and (not topic or mentions(tokens, topic))
    )
