"""A trained model, and the folder that holds it."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from vqg_models.errors import VqgError
from vqg_models.generators.recurrent.bank import Bank
from vqg_models.generators.recurrent.batches import MAX_WORDS, padded
from vqg_models.generators.recurrent.networks import NETWORKS
from vqg_models.generators.recurrent.networks.decoder import Network, Sizes
from vqg_models.generators.recurrent.recipes import Recipe
from vqg_models.generators.recurrent.tags import WIDTH, encode_tags
from vqg_models.model_card import CARD, FORMAT, read_card, recipe_of
from vqg_models.selection.pool import Rarity
from vqg_models.vocabulary import END, START, STYLES, Vocabulary

WEIGHTS = "weights.safetensors"
CAPTIONER = "captioner"


@dataclass
class Model:
    name: str
    recipe: Recipe
    sizes: Sizes
    vocabulary: Vocabulary
    caption_vocabulary: Vocabulary
    rarity: dict[str, Rarity] = field(default_factory=dict)  # By each style that it was trained on.
    network: Network | None = None
    bank: Bank | None = None
    captioner: "Model | None" = None
    seed: int = 0

    @property
    def default_style(self) -> str:
        return "literal" if set(self.rarity) == {"literal"} else "natural"

    def start_token(self, style: str) -> int:
        return STYLES[style] if self.recipe.styled else START

    def encode_captions(self, captions: Sequence[Sequence[str]]) -> dict[str, Tensor]:
        """The cue that this model takes from tokenized captions."""
        if "tags" in self.recipe.cues:
            return {"tags": padded([encode_tags(tokens, self.caption_vocabulary) for tokens in captions], WIDTH)}
        encoded = [[*self.caption_vocabulary.encode(tokens[:MAX_WORDS]), END] for tokens in captions]
        return {"caption": padded(encoded, MAX_WORDS + 1)}

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        card = {
            "format": FORMAT,
            "name": self.name,
            "seed": self.seed,
            "recipe": asdict(self.recipe),
            "sizes": self.sizes._asdict(),
            "styles": sorted(self.rarity),
            "words": self.vocabulary.words,
            "caption_words": self.caption_vocabulary.words,
        }
        (folder / CARD).write_text(json.dumps(card), encoding="utf-8")
        parts = {"network": self.network.state_dict()} if self.network else {}
        parts |= {"bank": {name: getattr(self.bank, name) for name in Bank.__dataclass_fields__}} if self.bank else {}
        for style, rarity in self.rarity.items():
            parts[style] = {"codes": torch.from_numpy(rarity.codes.view(np.int64)), "idf": torch.from_numpy(rarity.idf)}
        tensors = {f"{part}/{name}": one.cpu().clone() for part, state in parts.items() for name, one in state.items()}
        (folder / WEIGHTS).write_bytes(save(tensors))  # save_file would make it readable by its owner alone.
        if self.captioner:
            self.captioner.save(folder / CAPTIONER)

    @staticmethod
    def load(folder: Path, device: torch.device | str = "cpu") -> "Model":
        card = read_card(folder)
        model = Model(
            card["name"],
            recipe_of(card),
            Sizes(**card["sizes"]),
            Vocabulary(card["words"]),
            Vocabulary(card["caption_words"]),
        )
        model.seed = card["seed"]
        parts: dict[str, dict[str, Tensor]] = {}
        try:
            for key, tensor in load_file(folder / WEIGHTS).items():
                part, _, name = key.partition("/")
                parts.setdefault(part, {})[name] = tensor
        except (OSError, SafetensorError) as error:
            raise VqgError(
                f"{folder / WEIGHTS} is missing or damaged ({error}). Copy or train the model again."
            ) from None
        if "network" in parts:
            with torch.random.fork_rng(devices=[]):
                model.network = NETWORKS[model.recipe.network](model.recipe, model.sizes)
            model.network.load_state_dict(parts["network"])
            model.network.to(device).eval()
        model.bank = Bank(**parts["bank"]) if "bank" in parts else None
        for style in card["styles"]:
            model.rarity[style] = Rarity(parts[style]["codes"].numpy().view(np.uint64), parts[style]["idf"].numpy())
        if model.recipe.reads_captions:
            model.captioner = Model.load(folder / CAPTIONER, device)
        return model
