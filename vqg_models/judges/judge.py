"""What a judge is."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from vqg_models.candidates import Candidates
from vqg_models.parts import Part
from vqg_models.photograph import Photograph
from vqg_models.request import Request
from vqg_models.runtime import Runtime
from vqg_models.streams import chunks

Weigh = Callable[[Sequence[Photograph], Sequence[Candidates], Request], list[Candidates]]
Proposed = tuple[Photograph, Candidates]
WeighStream = Callable[[Iterable[Proposed], Request, int], Iterator[Candidates]]


@dataclass(frozen=True)
class Judge(Part, ABC):
    """Says how well a photograph supports each candidate. No photograph's result may depend on its neighbours."""

    @abstractmethod
    def load(self, folder: Path, runtime: Runtime) -> Weigh:
        """For a model's folder: a function that gives each photograph's candidates back, `judged`."""

    def load_stream(self, folder: Path, runtime: Runtime) -> WeighStream:
        """The same for a stream, so many at a time. One that waits for a server goes without batches."""
        weigh = self.load(folder, runtime)

        def stream(proposed: Iterable[Proposed], request: Request, batch: int) -> Iterator[Candidates]:
            for some in chunks(proposed, batch):
                photographs, drawn = zip(*some, strict=True)
                for own, judged in zip(drawn, weigh(photographs, drawn, request), strict=True):
                    yield own if own.failure else judged

        return stream
