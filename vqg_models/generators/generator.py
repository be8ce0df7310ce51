"""What a generator is: it declares its settings and needs, fits itself to data, and loads as a proposer."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

from vqg_models.errors import VqgError
from vqg_models.generators.proposer import Proposer
from vqg_models.generators.training import Fitted, Training
from vqg_models.parts import Part
from vqg_models.photograph import FEATURES
from vqg_models.runtime import Runtime
from vqg_models.samplers import Choosing, Sampler, parse_sampler


@dataclass(frozen=True)
class Needs:
    """A run builds only what its generators need. Every generator may look at the pictures themselves."""

    features: tuple[str, ...] = ()  # Among the names in FEATURES.
    vocabulary: bool = False
    exemplars: bool = False
    captions: bool = False  # Whether it is trained and scored with each photograph's caption.
    unpictured: bool = False  # Whether it learns from questions whose photograph is lost.
    base: str | None = None  # The vision-language model whose `embeddings` it reads.
    learns_from: int | None = None  # At most this many training photographs.

    @property
    def encoders(self) -> list[str]:
        return list(dict.fromkeys(FEATURES[name].encoder for name in self.features))


@dataclass(frozen=True)
class Generator(Part, ABC):
    """A subclass imports heavy libraries inside `fit` and `load`, so that planning a run stays quick."""

    takes: ClassVar[tuple[type[Sampler], ...]] = (Choosing,)
    decoding: ClassVar[Part] = Part()  # What decides its candidates, but not its training.

    def fit(self, training: Training) -> Fitted | None:
        """Learn from `training.data`, and write what `load` needs into `training.folder`.

        A generator that leaves this out needs no training, and `ask` can use it without a run.
        """
        return None

    @abstractmethod
    def load(self, folder: Path, runtime: Runtime) -> Proposer: ...

    @property
    def needs(self) -> Needs:
        return Needs()

    @property
    def samplers(self) -> tuple[str, ...]:
        """Those that a run uses by default. The first gives `ask -n 1`."""
        return ("consensus", "diverse-5")

    @property
    def reads_captions(self) -> bool:
        """Whether `ask --caption` means anything to it."""
        return self.needs.captions

    @property
    def takes_instructions(self) -> bool:
        return False

    @property
    def tells_styles_apart(self) -> bool:
        return True

    @property
    def learns(self) -> bool:
        return type(self).fit is not Generator.fit

    @property
    def is_slow(self) -> bool:
        """Whether a photograph takes about a second, so that few should be asked about at once."""
        return False

    def base_files(self) -> list[Path]:
        """The user's own files that it reads, outside its folder. Their digests enter its key."""
        return []

    def helpers(self) -> dict[str, "Generator"]:
        """Generators to train first, whose folders go inside its own."""
        return {}

    def decoding_identity(self) -> dict[str, Any]:
        return self.decoding.identity("decoding")

    def sampler_for(self, count: int, style: str) -> Sampler:
        """What `ask -n` uses."""
        own = parse_sampler(self.samplers[0])
        return own if count == own.count == 1 else parse_sampler(f"diverse-{count}")

    def can_use(self, sampler: Sampler) -> bool:
        return isinstance(sampler, self.takes)

    def continuing(self, parent: Self) -> Self:
        """The settings for fine-tuning `parent`, before the run's own apply."""
        return parent

    def check_continues(self, parent: Self) -> None:
        for name, field in self.settable().items():
            theirs = getattr(parent, name)
            if field.metadata["fixed"] and getattr(self, name) != theirs:
                raise VqgError(f"train.{name} cannot change in fine-tuning: the model has {theirs}.")
