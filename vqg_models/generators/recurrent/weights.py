"""All that a word-level generator has learned, and the files that hold it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vqg_models.generators.checkpoints import read_groups, write_groups
from vqg_models.generators.generator import Generator
from vqg_models.generators.recurrent.bank import Bank
from vqg_models.generators.recurrent.batches import MAX_WORDS, padded
from vqg_models.generators.recurrent.networks.decoder import Network, Sizes
from vqg_models.generators.recurrent.settings import CAPTIONER, WordLevel
from vqg_models.generators.recurrent.tags import WIDTH, encode_tags
from vqg_models.model_card import read_card
from vqg_models.selection.wording import Idf
from vqg_models.vocabulary import END, START, STYLES, Vocabulary

WEIGHTS = "weights.safetensors"


@dataclass
class Weights:
    recipe: WordLevel
    sizes: Sizes
    vocabulary: Vocabulary
    caption_vocabulary: Vocabulary
    idf: dict[str, Idf] = field(default_factory=dict)  # By each style that it was trained on.
    network: Network | None = None
    bank: Bank | None = None
    captioner: "Weights | None" = None

    def start_token(self, style: str) -> int:
        return STYLES[style] if self.recipe.tells_styles_apart else START

    def encode_captions(self, captions: Sequence[Sequence[str]]) -> dict[str, Tensor]:
        """The cue that this model takes from tokenized captions."""
        if "tags" in self.recipe.reads:
            return {"tags": padded([encode_tags(tokens, self.caption_vocabulary) for tokens in captions], WIDTH)}
        encoded = [[*self.caption_vocabulary.encode(tokens[:MAX_WORDS]), END] for tokens in captions]
        return {"caption": padded(encoded, MAX_WORDS + 1)}

    def save(self, folder: Path) -> dict[str, Any]:
        """Write the tensors, and return the rest for the model's card."""
        groups = {}
        if self.network:
            groups["network"] = self.network.state_dict()
        if self.bank:
            groups["bank"] = {one.name: getattr(self.bank, one.name) for one in fields(Bank)}
        for style, idf in self.idf.items():
            groups[style] = {"codes": torch.from_numpy(idf.codes.view(np.int64)), "idf": torch.from_numpy(idf.idf)}
        write_groups(folder / WEIGHTS, groups)
        return {
            "styles": sorted(self.idf),
            "sizes": self.sizes._asdict(),
            "words": self.vocabulary.words,
            "caption_words": self.caption_vocabulary.words,
        }

    @staticmethod
    def load(kind: Generator, folder: Path, device: str = "cpu") -> "Weights":
        card, (groups, _) = read_card(folder), read_groups(folder / WEIGHTS)
        recipe = kind.restored(card["settings"])
        assert isinstance(recipe, WordLevel)
        weights = Weights(recipe, Sizes(**card["sizes"]), Vocabulary(card["words"]), Vocabulary(card["caption_words"]))
        with torch.random.fork_rng(devices=[]):
            weights.network = recipe.network(weights.sizes)
        if weights.network:
            weights.network.load_state_dict(groups["network"])
            weights.network.to(device).eval()
        if recipe.retrieves:
            weights.bank = Bank(**groups["bank"])
        for style in card["styles"]:
            weights.idf[style] = Idf(groups[style]["codes"].numpy().view(np.uint64), groups[style]["idf"].numpy())
        if recipe.needs.captions:
            weights.captioner = Weights.load(recipe.helpers()[CAPTIONER], folder / CAPTIONER, device)
        return weights
