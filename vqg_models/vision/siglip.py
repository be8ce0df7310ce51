"""SigLIP's vectors for photographs and nouns. Each is worked out once, and kept in a cache folder."""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from vqg_models.array_cache import kept_arrays
from vqg_models.photograph import Photograph
from vqg_models.vision.pretrained import SIGLIP, TOKENIZER, load_pretrained, model_file
from vqg_models.vision.reading import READING_VERSION

PROMPT = "a photo of a {}"
TOKENS, PAD = 64, 1  # It was trained on texts filled to this length.
SIZE = 224


class _Network:
    def __init__(self) -> None:
        import torch
        from tokenizers import Tokenizer
        from transformers import SiglipModel

        from vqg_models.devices import has_bfloat16
        from vqg_models.linear import pack_linear_layers

        self.dtype = torch.bfloat16 if has_bfloat16(torch.device("cpu")) else torch.float32
        # It reads neither of these tokens, and transformers warns of its own defaults for them.
        self.model = load_pretrained(SiglipModel, SIGLIP, bos_token_id=None, eos_token_id=None).to(self.dtype)
        for tower in (self.model.text_model, self.model.vision_model):
            pack_linear_layers(tower.encoder)
        self.tokenizer = Tokenizer.from_file(str(model_file(SIGLIP, TOKENIZER)))

    def picture(self, photograph: Photograph) -> np.ndarray:
        import torch

        from vqg_models.vision.pictures import square_pixels

        pixels = torch.tensor(square_pixels(photograph.picture(), SIZE)).permute(2, 0, 1) / 127.5 - 1
        return _unit(self.model.vision_model(pixels[None].to(self.dtype)))

    def noun(self, name: str) -> np.ndarray:
        import torch

        tokens = self.tokenizer.encode(PROMPT.format(name)).ids
        return _unit(self.model.text_model(torch.tensor([(tokens + [PAD] * TOKENS)[:TOKENS]])))


def _unit(output: Any) -> np.ndarray:
    vector = output.pooler_output[0].float().numpy()
    return vector / np.linalg.norm(vector)


_network = cache(_Network)


class Siglip:
    def __init__(self, cache_folder: Path) -> None:
        self.folder = cache_folder / "siglip"
        self.folder.mkdir(parents=True, exist_ok=True)

    def pictures(self, photographs: Sequence[Photograph]) -> np.ndarray:
        return np.stack([self._kept(f"{one.digest} {READING_VERSION}", _Network.picture, one) for one in photographs])

    def nouns(self, names: Sequence[str]) -> np.ndarray:
        return np.stack([self._kept(PROMPT.format(name), _Network.noun, name) for name in names])

    def _kept(self, key: str, embed: Callable[[_Network, Any], np.ndarray], subject: object) -> np.ndarray:
        return kept_arrays(self.folder, key, lambda: {"vector": embed(_network(), subject)})["vector"]
