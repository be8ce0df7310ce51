"""The two generators that use a vision-language model."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from vqg_models.generators.generator import Needs
from vqg_models.generators.proposer import Proposer
from vqg_models.generators.training import Fitted, Training
from vqg_models.generators.vlm.settings import Drawing, Lora, Pretrained
from vqg_models.model_card import read_card
from vqg_models.question import NATURAL
from vqg_models.runtime import Runtime
from vqg_models.samplers import Choosing, Greedy, Sampler, parse_sampler
from vqg_models.shipped import ADAPTER, WEIGHTS, digest_of

STARTER = "starter"
TAUGHT = Drawing(samples=24, temperature=1.0, varied_tokens=3, max_tokens=14)
PROMPTED = Drawing(max_tokens=10, sharpening=0.15)


@dataclass(frozen=True)
class Starter(Pretrained):
    """The base model with the adapter that ships. Any other base is prompted, with forced first words."""

    version = 2

    @property
    def needs(self) -> Needs:
        return Needs(("embeddings",), base=self.base, learns_from=0)

    @property
    def is_taught(self) -> bool:
        return self.base == STARTER_ADAPTER.base

    @property
    def samplers(self) -> tuple[str, ...]:
        return ("consensus", "worthiest-5") if self.is_taught else super().samplers

    def sampler_for(self, count: int, style: str) -> Sampler:
        if self.is_taught and style == NATURAL:
            return parse_sampler(f"worthiest-{count}")
        return super().sampler_for(count, style)

    def decoding_identity(self) -> dict[str, Any]:
        if self.is_taught:
            return TAUGHT.identity("decoding") | {"decoding.adapter": digest_of(WEIGHTS / ADAPTER)}
        return PROMPTED.identity("decoding")

    def load(self, folder: Path, runtime: Runtime) -> Proposer:
        from vqg_models.generators.vlm.language import load_language
        from vqg_models.generators.vlm.proposer import PromptedProposer, TaughtProposer, load_adapted

        if not self.is_taught:
            return PromptedProposer(load_language(self.base, runtime), PROMPTED)
        proposer = load_adapted(TaughtProposer, STARTER_ADAPTER, TAUGHT, WEIGHTS, runtime)
        runtime.lent[self.base] = proposer.language
        return proposer


@dataclass(frozen=True)
class Adapted(Lora):
    """The base model with a LoRA adapter on all seven projections of each of its language model's layers."""

    version = 2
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
        from vqg_models.generators.vlm.proposer import VlmProposer, load_adapted

        return load_adapted(VlmProposer, self, self.decoding.restored(read_card(folder)["drawing"]), folder, runtime)


# How the adapter that ships with `starter` is taught. It leaves the lower layers to the critic.
STARTER_ADAPTER = Adapted(rank=8, first_layer=16, epochs=1, batch_size=2, learning_rate=1.2e-3)
