"""What a judge is."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from vqg_models.candidates import Candidates
from vqg_models.parts import Part
from vqg_models.photograph import Photograph
from vqg_models.request import Request
from vqg_models.runtime import Runtime

Weigh = Callable[[Sequence[Photograph], Sequence[Candidates], Request], list[Candidates]]


@dataclass(frozen=True)
class Judge(Part, ABC):
    """Says how well a photograph supports each candidate. No photograph's result may depend on its neighbours."""

    @abstractmethod
    def load(self, folder: Path, runtime: Runtime) -> Weigh:
        """For a model's folder: a function that gives each photograph's candidates back, `judged`."""
