"""The two generators that use a vision-language model."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from vqg_models.generators.generator import Needs
from vqg_models.generators.proposer import Proposer
from vqg_models.generators.training import Fitted, Training
from vqg_models.generators.vlm.settings import Drawing, Lora, Pretrained
from vqg_models.runtime import Runtime
from vqg_models.samplers import Choosing, Greedy

STARTER = "starter"


@dataclass(frozen=True)
class Starter(Pretrained):
    """The base model as published. It is prompted, and each sample's first words are forced."""

    decoding = Drawing(max_tokens=10, sharpening=0.15)

    @property
    def needs(self) -> Needs:
        return Needs(("embeddings",), base=self.base, learns_from=0)

    def load(self, folder: Path, runtime: Runtime) -> Proposer:
        from vqg_models.generators.vlm.proposer import StarterProposer, load_language

        return StarterProposer(load_language(self.base, runtime), self.decoding)


@dataclass(frozen=True)
class Adapted(Lora):
    """The base model with a LoRA adapter on all seven projections of each of its language model's layers."""

    takes = (Choosing, Greedy)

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
