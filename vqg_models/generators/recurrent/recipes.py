"""The word-level generators, each with its own settings."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from vqg_models.generators.generator import Generator, Needs
from vqg_models.generators.proposer import Proposer
from vqg_models.generators.recurrent.settings import CAPTIONER, Recurrent, WordLevel
from vqg_models.generators.training import Fitted, Training
from vqg_models.parts import setting
from vqg_models.photograph import FEATURES
from vqg_models.runtime import Runtime
from vqg_models.samplers import Choosing, Latent, WordByWord

if TYPE_CHECKING:
    from vqg_models.generators.recurrent.networks.decoder import Network, Sizes


class WordGenerator(WordLevel):
    """They all fit and load alike."""

    def fit(self, training: Training) -> Fitted:
        from vqg_models.generators.recurrent.training.fitting import fit

        return fit(self, training)

    def load(self, folder: Path, runtime: Runtime) -> Proposer:
        from vqg_models.generators.recurrent.proposer import WordProposer
        from vqg_models.generators.recurrent.weights import Weights

        return WordProposer(Weights.load(self, folder, runtime.device))


@dataclass(frozen=True)
class Retrieval(WordGenerator):
    """The questions that people asked about the nearest training photographs."""

    retrieves = True
    samplers = ("consensus",)


@dataclass(frozen=True)
class Vae(Recurrent, WordGenerator):
    latent: int = setting(20, "M: the size of the VAE's z.", fixed=True, ge=1, le=1024)
    kl_warmup: float = setting(0.0, "The VAE's KL weight rises from 0 to 1 over this many epochs.", ge=0)
    free_bits: float = setting(0.0, "Nats of KL that the VAE is not charged for, shared among z's dimensions.", ge=0)

    takes = (Choosing, WordByWord, Latent)
    samplers = ("N1-100", "N1-500", "U10-100", "U10-500", "U20-100", "U20-500")
    tells_styles_apart = False

    def network(self, sizes: "Sizes") -> "Network":
        from vqg_models.generators.recurrent.networks.vae import VAE

        return VAE(sizes, self.hidden, self.latent, self.dropout, self.kl_warmup, self.free_bits)


@dataclass(frozen=True)
class Grnn(Recurrent, WordGenerator):
    samplers = ("beam-8", "greedy")

    def network(self, sizes: "Sizes") -> "Network":
        from vqg_models.generators.recurrent.networks.grnn import GRNN

        return GRNN(sizes, self.hidden, self.dropout)


@dataclass(frozen=True)
class Multimodal(Recurrent, WordGenerator):
    """MDN without its triplet loss."""

    cues: tuple[str, ...] = ("image", "caption")
    mixture: str | None = "joint"
    pools_caption: bool = True

    version = 2
    gamma = margin = 0.0  # No triplet loss. `Differential` makes them settings.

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

    def helpers(self) -> dict[str, Generator]:
        if not self.needs.captions:
            return {}
        captioner = Captioner(epochs=self.epochs, max_steps=self.max_steps, precision=self.precision)
        return {CAPTIONER: replace(captioner, hidden=min(captioner.hidden, self.hidden))}

    def network(self, sizes: "Sizes") -> "Network":
        from vqg_models.generators.recurrent.networks.mdn import MDN

        triplet = self.gamma, self.margin
        return MDN(sizes, self.hidden, self.dropout, self.cues, self.mixture, *triplet, pooled=self.pools_caption)


@dataclass(frozen=True)
class Differential(Multimodal):
    gamma: float = setting(0.001, "The weight of the triplet loss, in the models that have one.", ge=0)
    margin: float = setting(0.2, "The triplet loss's margin.", ge=0)
    random_exemplars: bool = False

    samplers = ("greedy", "beam-8")

    @property
    def needs(self) -> Needs:
        return replace(super().needs, exemplars=self.gamma > 0)


@dataclass(frozen=True)
class Grounded(Recurrent, WordGenerator):
    def network(self, sizes: "Sizes") -> "Network":
        from vqg_models.generators.recurrent.networks.grounded import GroundedLSTM

        return GroundedLSTM(sizes, self.hidden, self.dropout)


@dataclass(frozen=True)
class Best(Grounded):
    borrows: float = setting(
        0.5,
        "For `best`: the share of VQG training rows without a photograph that train with similar photographs.",
        ge=0,
        le=1,
    )

    retrieves = True
    word_sources = ("questions", "captions")
    samplers = ("consensus", "diverse-5", "explore-500")

    @property
    def needs(self) -> Needs:
        return replace(super().needs, unpictured=self.borrows > 0)


@dataclass(frozen=True)
class Captioner(Grounded):
    """Writes the captions that caption-reading models get where a photograph has none."""

    hidden: int = 256
    dropout: float = 0.3
    learning_rate: float = 4e-3
    averaging: float = 1.0

    word_sources = ("captions",)
    tells_styles_apart = False
