"""What a generator is given to learn from, and what it reports back."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from vqg_models.errors import VqgError
from vqg_models.generators.proposer import Proposer
from vqg_models.photograph import Photograph
from vqg_models.question import Question

if TYPE_CHECKING:
    import numpy as np

Epoch = dict[str, Any]  # Has at least epoch, train_loss and val_loss.
LEAST_GAIN = 0.005  # Nats a token. A rate that keeps falling gains ever less, and never quite nothing.


@dataclass(frozen=True, slots=True)
class Example:
    photograph: int  # Its place in `TrainingData.photographs`.
    question: Question  # A caption comes as one too, in the style `caption`.
    tokens: str  # With a space between them.

    @property
    def text(self) -> str:
        return self.question.text

    @property
    def style(self) -> str:
        return self.question.style


class TrainingData(Protocol):
    """The splits `train` and `val`. The test split is never here."""

    photographs: Sequence[Photograph]  # Training photographs first.
    training_count: int

    def questions(self, split: str) -> list[Example]: ...
    def captions(self, split: str) -> list[Example]: ...

    def unpictured(self) -> list[Example]:
        """Training questions whose photograph is lost. `photograph` numbers their rows."""

    def features(self, name: str, rows: Sequence[int] | None = None) -> "np.ndarray": ...

    def word_counts(self, *sources: str) -> Counter[str]:
        """Among the training split's `questions`, `unpictured` and `captions`."""

    def exemplars(self) -> list[list[list[int]]]:
        """For each training photograph, those that support it and those that contrast with it."""


@dataclass(frozen=True)
class Training:
    data: TrainingData
    folder: Path  # The model's own. Its parts are already inside.
    work: Path  # Still there after a crash, for checkpoints.
    seed: int
    device: str
    parent: Path | None  # The model to fine-tune.
    on_epoch: Callable[[Epoch, Proposer], None]


@dataclass(frozen=True)
class Fitted:
    history: list[Epoch] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)  # For the manifest and the report.
    card: dict[str, Any] = field(default_factory=dict)  # Added to model.json.


def has_stalled(losses: Sequence[float], patience: int) -> bool:
    return len(losses) > patience and min(losses[-patience:]) > min(losses[:-patience]) - LEAST_GAIN


def check_finite(epoch: Epoch, learning_rate: float) -> None:
    if not math.isfinite(epoch["train_loss"] + epoch["val_loss"]):
        raise VqgError(
            f"The loss stopped being finite in epoch {epoch['epoch']}. "
            f"Lower train.learning_rate from {learning_rate}, or set train.precision=fp32."
        )
