"""What a judge is."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from vqg_models.candidates import Candidates
from vqg_models.parts import Part
from vqg_models.photograph import Photograph
from vqg_models.runtime import Runtime

if TYPE_CHECKING:
    from vqg_models.generators.generator import Request

Weigh = Callable[[Photograph, Candidates, "Request"], Candidates]


@dataclass(frozen=True)
class Judge(Part, ABC):
    """Says how well a photograph supports each candidate."""

    @abstractmethod
    def load(self, model: Path, runtime: Runtime) -> Weigh:
        """For a model folder: a function that returns the candidates with new weights, and a confidence each."""
