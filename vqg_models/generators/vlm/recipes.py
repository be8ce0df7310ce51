"""The two generators that use a vision-language model."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from vqg_models.chat.local_files import SHARDS, all_files, described, description, settled
from vqg_models.generators.generator import Needs
from vqg_models.generators.proposer import Proposer
from vqg_models.generators.training import Fitted, Training
from vqg_models.generators.vlm.settings import Drawing, Lora, Pretrained
from vqg_models.model_card import read_card
from vqg_models.question import NATURAL
from vqg_models.runtime import Runtime
from vqg_models.samplers import Choosing, Greedy, Sampler, parse_sampler
from vqg_models.shipped import ADAPTER, WEIGHTS, digest_of
from vqg_models.vision.pretrained import SMALLER_SMOLVLM, SMOLVLM, TOKENIZER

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
    """The base model with a LoRA adapter on every projection in each of its language model's layers."""

    version = 2
    takes = (Choosing, Greedy)

    @property
    def needs(self) -> Needs:
        if self.plain:
            return Needs(learns_from=self.max_photographs)
        return Needs(("embeddings",), base=self.base, learns_from=self.max_photographs)

    def base_files(self) -> list[Path]:
        return all_files(self.base) if self.plain and Path(self.base).is_absolute() else []

    def configured(self, given: Mapping[str, Any]) -> Self:
        own = super().configured(given)
        if (base := settled(own.base)) == self.base:
            return replace(own, base=base)
        return replace(own, base=base, plain=not _is_like_smolvlm(base))

    def continuing(self, parent: Self) -> Self:
        same = replace(self, base=parent.base, plain=parent.plain, rank=parent.rank, scale=parent.scale)
        return replace(same, learning_rate=self.learning_rate / 2)

    def fit(self, training: Training) -> Fitted:
        from vqg_models.generators.vlm.tuning import fit

        return fit(self, training)

    def load(self, folder: Path, runtime: Runtime) -> Proposer:
        from vqg_models.generators.vlm.proposer import VlmProposer, load_adapted

        drawing = self.decoding.restored(read_card(folder)["drawing"])
        if self.plain:
            from vqg_models.generators.vlm.plain import load_plain

            return load_plain(self, drawing, folder, runtime)
        return load_adapted(VlmProposer, self, drawing, folder, runtime)


def _is_like_smolvlm(base: str) -> bool:
    """In its architecture, its chat format and its one file of weights."""
    if base in (SMOLVLM, SMALLER_SMOLVLM):
        return True
    if description(base).get("model_type") != "idefics3" or (described(base) / SHARDS).exists():
        return False
    tokens = {token["content"] for token in description(base, TOKENIZER).get("added_tokens", [])}
    return {"<|im_start|>", "<end_of_utterance>"} <= tokens


# How the adapter that ships with `starter` is taught. It leaves the lower layers to the critic.
STARTER_ADAPTER = Adapted(rank=8, first_layer=16, epochs=1, batch_size=2, learning_rate=1.2e-3)
