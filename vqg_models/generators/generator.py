"""What a generator is: it declares its settings and needs, fits itself to data, and loads as a proposer."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

from vqg_models.candidates import Candidates
from vqg_models.errors import VqgError
from vqg_models.generators.training import Fitted, Training
from vqg_models.parts import Part
from vqg_models.photograph import FEATURES, Photograph
from vqg_models.runtime import Runtime
from vqg_models.samplers import Choosing, Sampler
from vqg_models.selection.judge import Judge

if TYPE_CHECKING:
    from vqg_models.selection.wording import Wording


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
class Request:
    sampler: Sampler
    style: str = "natural"
    seed: int = 0
    prefix: tuple[str, ...] = ()  # Tokens that each question must start with.
    about: str = ""  # A thing or topic to ask about.
    judged: bool = True  # Whether the generator's judge, if it has one, is heard.
    widened: int = 0  # How many times the candidates have proved too few.


class Proposer(ABC):
    """A loaded generator. A photograph's candidates must depend on it and the request, and never on its neighbours."""

    @abstractmethod
    def propose(self, photographs: Sequence[Photograph], request: Request) -> list[Candidates]: ...

    def can_widen(self, request: Request, found: int) -> bool:
        """Whether it is worth asking again with `widened` raised, after too few questions were `found`."""
        return False

    def check(self, request: Request) -> None:  # noqa: B027
        """Raise VqgError for a request that can never be met."""

    def wording(self, style: str) -> "Wording":
        from vqg_models.selection.wording import Wording

        return Wording()


@dataclass(frozen=True)
class Generator(Part, ABC):
    """A subclass imports heavy libraries inside `fit` and `load`, so that planning a run stays quick."""

    takes: ClassVar[tuple[type[Sampler], ...]] = (Choosing,)
    judge: ClassVar[Judge | None] = None
    decoding: ClassVar[Part] = Part()  # What decides its candidates, but not its training.
    former_settings: ClassVar[tuple[tuple[str, Any], ...]] = ()  # For stored models that are older than a setting.

    @abstractmethod
    def fit(self, training: Training) -> Fitted | None:
        """Learn from `training.data`, and write what `load` needs into `training.folder`."""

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
    def tells_styles_apart(self) -> bool:
        return True

    def parts(self, configure: Callable[[str], "Generator"]) -> dict[str, "Generator"]:
        """Generators to train first, whose folders go inside its own. `configure` gives a model as the run sets it."""
        return {}

    def decoding_identity(self) -> dict[str, Any]:
        return self.decoding.identity("decoding")

    def can_use(self, sampler: Sampler) -> bool:
        return isinstance(sampler, self.takes)

    def configured(self, given: Mapping[str, Any]) -> Self:
        """With those of a run's `train` settings that are its own."""
        own = [field.name for field in fields(self) if "meaning" in field.metadata]
        return replace(self, **{name: given[name] for name in own if name in given})

    def continuing(self, parent: Self) -> Self:
        """The settings for fine-tuning `parent`, before the run's own apply."""
        return parent

    def check_continues(self, parent: Self) -> None:
        for field in fields(self):
            theirs = getattr(parent, field.name)
            if field.metadata.get("fixed") and getattr(self, field.name) != theirs:
                raise VqgError(f"train.{field.name} cannot change in fine-tuning: the model has {theirs}.")
