"""The two generators that use a vision-language model, and their settings."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, Self

from vqg_models.generators import shared_settings as shared
from vqg_models.generators.generator import Generator, Needs, Proposer
from vqg_models.generators.training import Fitted, Training
from vqg_models.parts import Part, setting
from vqg_models.runtime import Runtime
from vqg_models.samplers import Choosing, Greedy, Sampler
from vqg_models.selection.premise import PremiseCheck
from vqg_models.vision.pretrained import SMOLVLM

STARTER = "starter"


@dataclass(frozen=True)
class Drawing(Part):
    samples: int = 48
    samples_for_each: int = 4  # For each question asked for, where that makes more.
    temperature: float = 0.8
    top_k: int = 64
    min_p: float = 0.02  # A token this much less likely than the likeliest is never drawn.
    max_tokens: int = 16  # After the opening. Longer questions are seldom good, and each token costs a step.
    sharpening: float = 0.0  # A sample's weight is multiplied by its probability to this power.
    topic_bonus: float = 4.0  # Nats for a token that would bring in the topic asked about.


@dataclass(frozen=True)
class Pretrained(Generator):
    base: str = setting(
        SMOLVLM,
        "For `starter` and `vlm`: the vision-language model, by its Hugging Face name or its folder's absolute path.",
        fixed=True,
    )

    decoding: ClassVar[Drawing] = Drawing()
    judge = PremiseCheck(strength=0.35, trust=1.5)

    @property
    def reads_captions(self) -> bool:
        return True


@dataclass(frozen=True)
class Starter(Pretrained):
    """The base model as published. It is prompted, and each sample's first words are forced."""

    decoding = Drawing(max_tokens=10, sharpening=0.15)

    @property
    def needs(self) -> Needs:
        return Needs(("embeddings",), base=self.base, learns_from=0)

    def fit(self, training: Training) -> Fitted:
        return Fitted(card={"styles": ["literal", "natural"]})

    def load(self, folder: Path, runtime: Runtime) -> Proposer:
        from vqg_models.generators.vlm.proposer import StarterProposer, load_language

        return StarterProposer(load_language(self.base, runtime), self.decoding)


@dataclass(frozen=True)
class Adapted(Pretrained):
    """The base model with a LoRA adapter on all seven projections of each of its language model's layers."""

    rank: int = setting(16, "The rank of `vlm`'s LoRA adapter.", fixed=True, ge=1, le=256)
    max_photographs: int | None = setting(
        None, "`vlm` trains on at most this many photographs, and those of a rare style are the last to go.", ge=10
    )
    learning_rate: float = shared.learning_rate(5e-4)
    weight_decay: float = shared.weight_decay(0.01)
    batch_size: int = shared.batch_size(16)
    epochs: int = shared.epochs(2)
    patience: int = shared.patience(1)
    max_steps: int | None = shared.max_steps(None)
    precision: shared.Precision = shared.precision("auto")  # noqa: RUF009
    scale: float = 2.0  # LoRA's alpha over its rank.
    least_steps: int = 20  # In an epoch: few photographs get smaller batches.

    takes: ClassVar[tuple[type[Sampler], ...]] = (Choosing, Greedy)

    @property
    def needs(self) -> Needs:
        return Needs(("embeddings",), base=self.base, learns_from=self.max_photographs)

    def continuing(self, parent: Self) -> Self:
        return replace(
            self, base=parent.base, rank=parent.rank, scale=parent.scale, learning_rate=self.learning_rate / 2
        )

    def fit(self, training: Training) -> Fitted:
        from vqg_models.generators.vlm.tuning import fit

        return fit(self, training)

    def load(self, folder: Path, runtime: Runtime) -> Proposer:
        from vqg_models.generators.vlm.proposer import load_adapted

        return load_adapted(self, folder, runtime)
