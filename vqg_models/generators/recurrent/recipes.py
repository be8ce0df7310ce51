"""The word-level generators, each with its own settings."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal, Self

from vqg_models.generators import shared_settings as shared
from vqg_models.generators.generator import Generator, Needs, Proposer
from vqg_models.generators.training import Fitted, Training
from vqg_models.parts import Part, setting
from vqg_models.photograph import FEATURES
from vqg_models.runtime import Runtime
from vqg_models.samplers import Choosing, Latent, Sampler, WordByWord
from vqg_models.selection.premise import PremiseCheck

if TYPE_CHECKING:
    from vqg_models.generators.recurrent.networks.decoder import Network, Sizes

CAPTIONER = "captioner"


@dataclass(frozen=True)
class Decoding(Part):
    version = 2

    steps: int = 24  # A question has at most this many tokens after any prefix, END included.
    # The rest make the pool for consensus, diverse sets and exploration.
    candidates: int = 256
    draws_for_each: int = 4  # For each question asked for, where that makes more.
    temperature: float = 1.1
    min_p: float = 0.02
    scouts: int = 8
    suited_words: int = 768
    neighbours: int = 60
    neighbour_share: float = 0.3
    nearness: float = 10.0  # Sharpens the neighbours' weights.


@dataclass(frozen=True)
class WordLevel(Generator):
    """Writes with the training questions' words, from a network, from a bank of those questions, or from both."""

    min_count: int = 2

    decoding: ClassVar[Decoding] = Decoding()
    retrieves: ClassVar[bool] = False  # Whether the training questions go with the model.
    word_sources: ClassVar[tuple[str, ...]] = ("questions",)

    @property
    def needs(self) -> Needs:
        return Needs(("image",), vocabulary=True)

    @property
    def reads(self) -> tuple[str, ...]:
        """Its network's cues, among image, grid, place, caption and tags."""
        return ("image",)

    @property
    def borrowed_share(self) -> float:
        return 0.0

    def configured(self, given: "shared.Given") -> Self:
        return replace(super().configured(given), min_count=given.get("min_count", self.min_count))

    def continuing(self, parent: Self) -> Self:
        return replace(parent, min_count=1)

    def network(self, sizes: "Sizes") -> "Network | None":
        return None

    def fit(self, training: Training) -> Fitted:
        from vqg_models.generators.recurrent.training.fitting import fit

        return fit(self, training)

    def load(self, folder: Path, runtime: Runtime) -> Proposer:
        from vqg_models.generators.recurrent.proposer import WordProposer
        from vqg_models.generators.recurrent.weights import Weights

        return WordProposer(Weights.load(folder, runtime.device))


@dataclass(frozen=True)
class Recurrent(WordLevel):
    hidden: int = setting(512, "H: the size of hidden states and of word embeddings.", fixed=True, ge=4, le=4096)
    dropout: float = setting(0.5, "Dropout on the image's projection, and in the decoders that use any.", ge=0, lt=1)
    optimizer: Literal["adam", "rmsprop"] = setting("adam", "The optimiser.")
    learning_rate: float = shared.learning_rate(2e-3)
    weight_decay: float = shared.weight_decay(0.1)
    halve_every: int = setting(3, "The rate is halved after this many epochs, again and again.", ge=1)
    batch_size: int = shared.batch_size(128)
    epochs: int = shared.epochs(30)
    patience: int = shared.patience(2)
    max_steps: int | None = shared.max_steps(None)
    precision: shared.Precision = shared.precision("auto")  # noqa: RUF009
    averaging: float = 0.5  # Span of the running average of the weights, in epochs.
    by_photograph: bool = False  # Whether a photograph's questions share a batch.

    takes: ClassVar[tuple[type[Sampler], ...]] = (Choosing, WordByWord)

    @property
    def samplers(self) -> tuple[str, ...]:
        return ("greedy",)

    @property
    def warm_up_epochs(self) -> float:
        """Epochs before this optimise another loss, and cannot be the best."""
        return 0.0

    def continuing(self, parent: Self) -> Self:
        return replace(super().continuing(parent), learning_rate=self.learning_rate / 2, batch_size=32)


@dataclass(frozen=True)
class Vae(Recurrent):
    latent: int = setting(20, "M: the size of the VAE's z.", fixed=True, ge=1, le=1024)
    kl_warmup: float = setting(0.0, "The VAE's KL weight rises from 0 to 1 over this many epochs.", ge=0)
    free_bits: float = setting(0.0, "Nats of KL that the VAE is not charged for, shared among z's dimensions.", ge=0)

    takes = (Choosing, WordByWord, Latent)

    @property
    def samplers(self) -> tuple[str, ...]:
        return ("N1-100", "N1-500", "U10-100", "U10-500", "U20-100", "U20-500")

    @property
    def tells_styles_apart(self) -> bool:
        return False

    @property
    def warm_up_epochs(self) -> float:
        return self.kl_warmup

    def network(self, sizes: "Sizes") -> "Network":
        from vqg_models.generators.recurrent.networks.vae import VAE

        return VAE(self, sizes)


@dataclass(frozen=True)
class Grnn(Recurrent):
    @property
    def samplers(self) -> tuple[str, ...]:
        return ("beam-8", "greedy")

    def network(self, sizes: "Sizes") -> "Network":
        from vqg_models.generators.recurrent.networks.grnn import GRNN

        return GRNN(self, sizes)


@dataclass(frozen=True)
class Multimodal(Recurrent):
    """MDN without its triplet loss."""

    cues: tuple[str, ...] = ("image", "caption")
    mixture: str | None = "joint"
    pools_caption: bool = True

    version = 2
    former_settings = (("pools_caption", False),)

    @property
    def reads(self) -> tuple[str, ...]:
        return self.cues

    @property
    def needs(self) -> Needs:
        features = dict.fromkeys(cue for cue in ("image", *self.cues) if cue in FEATURES)
        return Needs(tuple(features), vocabulary=True, captions=any(cue not in FEATURES for cue in self.cues))

    @property
    def samplers(self) -> tuple[str, ...]:
        if self.cues == ("image",):  # With Yang et al.'s two decodings.
            return ("greedy", "beam-8", "max", "sample")
        return ("greedy", "beam-8")

    def parts(self, configure: Callable[[str], Generator]) -> dict[str, Generator]:
        if not self.needs.captions:
            return {}
        captioner = Captioner(epochs=self.epochs, max_steps=self.max_steps, precision=self.precision)
        return {CAPTIONER: replace(captioner, hidden=min(captioner.hidden, self.hidden))}

    def network(self, sizes: "Sizes") -> "Network":
        from vqg_models.generators.recurrent.networks.mdn import MDN

        return MDN(self, sizes)


@dataclass(frozen=True)
class Differential(Multimodal):
    gamma: float = setting(0.001, "The weight of the triplet loss, in the models that have one.", ge=0)
    margin: float = setting(0.2, "The triplet loss's margin.", ge=0)
    random_exemplars: bool = False

    @property
    def needs(self) -> Needs:
        return replace(super().needs, exemplars=self.gamma > 0)

    @property
    def samplers(self) -> tuple[str, ...]:
        return ("greedy", "beam-8")

    def network(self, sizes: "Sizes") -> "Network":
        from vqg_models.generators.recurrent.networks.mdn import MDN

        return MDN(self, sizes, self.gamma, self.margin)


@dataclass(frozen=True)
class Grounded(Recurrent):
    def network(self, sizes: "Sizes") -> "Network":
        from vqg_models.generators.recurrent.networks.grounded import GroundedLSTM

        return GroundedLSTM(self, sizes)


@dataclass(frozen=True)
class Best(Grounded):
    borrows: float = setting(
        0.5,
        "For `best`: the share of VQG training rows without a photograph that train with similar photographs.",
        ge=0,
        le=1,
    )

    retrieves = True
    judge = PremiseCheck()
    word_sources = ("questions", "captions")

    @property
    def needs(self) -> Needs:
        return replace(super().needs, unpictured=self.borrows > 0)

    @property
    def borrowed_share(self) -> float:
        return self.borrows

    @property
    def samplers(self) -> tuple[str, ...]:
        return ("consensus", "diverse-5", "explore-500")


@dataclass(frozen=True)
class Captioner(Grounded):
    """Writes the captions that caption-reading models get where a photograph has none."""

    hidden: int = 256
    dropout: float = 0.3
    learning_rate: float = 4e-3
    averaging: float = 1.0

    word_sources = ("captions",)

    @property
    def tells_styles_apart(self) -> bool:
        return False
