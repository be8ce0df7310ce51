"""A weighted pool of other generators' candidates."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import tee
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from vqg_models.candidates import Candidates
from vqg_models.errors import VqgError
from vqg_models.generators.generator import Generator, Needs
from vqg_models.generators.proposer import Proposer
from vqg_models.generators.training import Fitted, Training
from vqg_models.model_card import read_card
from vqg_models.photograph import Photograph
from vqg_models.request import Request
from vqg_models.runtime import Runtime
from vqg_models.selection.selectors import DiverseSet

if TYPE_CHECKING:
    from vqg_models.selection.wording import Wording


@dataclass(frozen=True)
class Pool(Generator):
    """Its folder holds each member's. Their own judges are not heard, and the pool's is."""

    shares: tuple[tuple[str, float], ...] = ()  # Each member's name, and its share of the weight.
    members: tuple[Generator, ...] = ()  # In that order, once their own settings are known.

    @property
    def names(self) -> list[str]:
        return [name for name, _ in self.shares]

    @property
    def needs(self) -> Needs:
        needs = [member.needs for member in self.members]
        return Needs(
            tuple(dict.fromkeys(name for own in needs for name in own.features)),
            captions=any(own.captions for own in needs),
            unpictured=any(own.unpictured for own in needs),
            learns_from=0,
        )

    @property
    def reads_captions(self) -> bool:
        return any(member.reads_captions for member in self.members)

    @property
    def takes_instructions(self) -> bool:
        return all(member.takes_instructions for member in self.members)

    @property
    def tells_styles_apart(self) -> bool:
        return any(member.tells_styles_apart for member in self.members)

    @property
    def is_slow(self) -> bool:
        return any(member.is_slow for member in self.members)

    def settings(self) -> dict[str, Any]:
        return {"shares": self.shares}  # A member's own are in its own card and key.

    def decoding_identity(self) -> dict[str, Any]:
        identity = super().decoding_identity()
        for name, member in zip(self.names, self.members, strict=True):
            identity |= {f"{name}.{key}": value for key, value in member.decoding_identity().items()}
        return identity

    def fit(self, training: Training) -> Fitted:
        styles = [set(read_card(training.folder / name)["styles"]) for name in self.names]
        return Fitted(card={"styles": sorted(set.intersection(*styles))})

    def load(self, folder: Path, runtime: Runtime) -> Proposer:
        pairs = zip(self.shares, self.members, strict=True)
        return PoolProposer([Member(one.load(folder / name, runtime), share) for (name, share), one in pairs])


class Member(NamedTuple):
    proposer: Proposer
    share: float

    def shares(self, photographs: Iterable[Photograph], request: Request, batch: int) -> Iterator[Candidates]:
        wording = self.proposer.wording(request.style)
        for candidates in self.proposer.stream(photographs, request, batch):
            if candidates and wording.training:
                own = DiverseSet().agreement_of(candidates, wording, has_prefix=bool(request.prefix))
                candidates = own.candidates.take(own.usable.nonzero()[0].tolist())
            yield candidates if candidates.failure else candidates.weighing(self.share)


class PoolProposer(Proposer):
    def __init__(self, members: list[Member]) -> None:
        self.members = members

    def wording(self, style: str) -> "Wording":
        """That of the first member that has measured any. Each has already dropped its own unsound sentences."""
        wordings = [member.proposer.wording(style) for member in self.members]
        return replace(next((one for one in wordings if one.idf is not None), wordings[0]), training=None)

    def can_widen(self, request: Request, found: int) -> bool:
        return self._able(request)[0].proposer.can_widen(request, found)

    def check(self, request: Request) -> None:
        self._able(request)

    def _able(self, request: Request) -> list[Member]:
        """A member may lack a word that was asked for."""
        able, refusals = [], []
        for member in self.members:
            try:
                member.proposer.check(request)
                able.append(member)
            except VqgError as refusal:
                refusals.append(refusal)
        if not able:
            raise refusals[0]
        return able

    def propose(self, photographs: Sequence[Photograph], request: Request) -> list[Candidates]:
        return list(self.stream(photographs, request, len(photographs)))

    def stream(self, photographs: Iterable[Photograph], request: Request, batch: int) -> Iterator[Candidates]:
        able = self._able(request)
        copies = zip(able, tee(photographs, len(able)), strict=True)
        for shares in zip(*(member.shares(copy, request, batch) for member, copy in copies), strict=True):
            failed = [own for own in shares if own.failure]
            yield failed[0] if failed else sum(shares, Candidates([], []))
