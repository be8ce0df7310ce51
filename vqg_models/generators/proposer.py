"""What a generator is once it has been loaded."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from vqg_models.candidates import Candidates
from vqg_models.photograph import Photograph
from vqg_models.request import Request
from vqg_models.streams import chunks

if TYPE_CHECKING:
    from vqg_models.selection.wording import Wording


class Proposer(ABC):
    """A photograph's candidates must depend on it and the request, and never on its neighbours."""

    @abstractmethod
    def propose(self, photographs: Sequence[Photograph], request: Request) -> list[Candidates]: ...

    def stream(self, photographs: Iterable[Photograph], request: Request, batch: int) -> Iterator[Candidates]:
        """`propose`, for so many at a time. One that waits for a server goes without batches, to keep that busy."""
        for some in chunks(photographs, batch):
            yield from self.propose(some, request)

    def can_widen(self, request: Request, found: int) -> bool:
        """Whether it is worth asking again with `widened` raised, after too few questions were `found`."""
        return False

    def check(self, request: Request) -> None:  # noqa: B027
        """Raise VqgError for a request that can never be met."""

    def wording(self, style: str) -> "Wording":
        from vqg_models.selection.wording import Wording

        return Wording()
