"""What the word-level generators have in common. Training and decoding know no more of them than this."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar, Literal, Self

from vqg_models.generators import shared_settings as shared
from vqg_models.generators.generator import Generator, Needs
from vqg_models.parts import Part, setting
from vqg_models.samplers import Choosing, Sampler, WordByWord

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

    min_count: int = setting(2, "A word seen fewer times is unknown.", ge=1)

    decoding: ClassVar[Decoding] = Decoding()
    retrieves: ClassVar[bool] = False  # Whether the training questions go with the model.
    word_sources: ClassVar[tuple[str, ...]] = ("questions",)
    # Off, and in no key, unless a subclass makes a field of one.
    borrows = 0.0
    random_exemplars = False

    @property
    def needs(self) -> Needs:
        return Needs(("image",), vocabulary=True)

    @property
    def reads(self) -> tuple[str, ...]:
        """Its network's cues, among image, grid, place, caption and tags."""
        return ("image",)

    def continuing(self, parent: Self) -> Self:
        return replace(parent, min_count=1)

    def network(self, sizes: "Sizes") -> "Network | None":
        return None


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
    kl_warmup = 0.0  # A setting of the VAE. Epochs before this optimise another loss, and cannot be the best.

    @property
    def samplers(self) -> tuple[str, ...]:
        return ("greedy",)

    def continuing(self, parent: Self) -> Self:
        return replace(super().continuing(parent), learning_rate=self.learning_rate / 2, batch_size=32)
