"""A weighted pool of other generators' candidates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vqg_models.candidates import Candidates
from vqg_models.errors import VqgError
from vqg_models.generators.generator import Generator, Needs, Proposer, Request
from vqg_models.generators.training import Fitted, Training
from vqg_models.model_card import generator_of, read_card
from vqg_models.parts import Part
from vqg_models.photograph import Photograph
from vqg_models.runtime import Runtime
from vqg_models.selection.premise import PremiseCheck
from vqg_models.selection.selectors import DiverseSet

if TYPE_CHECKING:
    from vqg_models.selection.wording import Wording

LEADER, SECOND = "vlm", "best"


@dataclass(frozen=True)
class Pooling(Part):
    leaders_share: float = 0.65


@dataclass(frozen=True)
class Ensemble(Generator):
    """`vlm` sees what is there, and `best` knows what people ask. Its folder holds both."""

    decoding = Pooling()
    judge = PremiseCheck(strength=0.5)

    @property
    def needs(self) -> Needs:
        return Needs(("image", "embeddings"), unpictured=True, learns_from=0)

    @property
    def reads_captions(self) -> bool:
        return True

    def parts(self, configure: Callable[[str], Generator]) -> dict[str, Generator]:
        return {name: configure(name) for name in (LEADER, SECOND)}

    def decoding_identity(self) -> dict[str, Any]:
        from vqg_models.generators.named import generator_named

        identity = super().decoding_identity()
        for name in (LEADER, SECOND):
            identity |= generator_named(name).decoding.identity(f"{name}.decoding")
        return identity

    def fit(self, training: Training) -> Fitted:
        leader, second = (set(read_card(training.folder / name)["styles"]) for name in (LEADER, SECOND))
        return Fitted(card={"styles": sorted(leader & second)})

    def load(self, folder: Path, runtime: Runtime) -> Proposer:
        leader, second = (
            generator_of(read_card(folder / name)).load(folder / name, runtime) for name in (LEADER, SECOND)
        )
        return PoolProposer(leader, second, self.decoding.leaders_share)


class PoolProposer(Proposer):
    def __init__(self, leader: Proposer, second: Proposer, leaders_share: float) -> None:
        self.leader, self.second, self.leaders_share = leader, second, leaders_share

    def wording(self, style: str) -> "Wording":
        return replace(self.second.wording(style), training=None)  # The leader's new sentences are sound.

    def can_widen(self, request: Request, found: int) -> bool:
        return self.leader.can_widen(request, found)

    def propose(self, photographs: Sequence[Photograph], request: Request) -> list[Candidates]:
        led = self.leader.propose(photographs, request)
        try:
            self.second.check(request)
        except VqgError:  # It lacks a word that was asked for.
            return led
        wording, pooled = self.second.wording(request.style), []
        for leaders, seconds in zip(led, self.second.propose(photographs, request), strict=True):
            if seconds:
                own = DiverseSet().pool(seconds, wording, request)
                seconds = own.candidates.take(own.usable.nonzero()[0].tolist())
            pooled.append(leaders.weighing(self.leaders_share) + seconds.weighing(1 - self.leaders_share))
        return pooled
