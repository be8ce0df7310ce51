"""CLIP's shared space: its text tower, and the projection of its image features. Both are in the backbone's file."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn.functional import layer_norm, normalize

from vqg_models.devices import has_bfloat16
from vqg_models.photograph import Photograph
from vqg_models.runtime import Runtime
from vqg_models.vision.encoder import Encoder
from vqg_models.vision.pretrained import CLIP, CLIP_WEIGHTS, PUBLISHED, TOKENIZER, model_file
from vqg_models.vision.spec import ALIASES, SPEC_FILE, EncoderSpec

LAYERS, WIDTH, HEADS = 12, 512, 8
# PyTorch's name for each part of a layer, and the file's.
_PARTS = {"self_attn": "attn", "linear1": "mlp.c_fc", "linear2": "mlp.c_proj", "norm1": "ln_1", "norm2": "ln_2"}


def _quick_gelu(inputs: Tensor) -> Tensor:
    return inputs * torch.sigmoid(1.702 * inputs)


def read_tensors(names: Sequence[str]) -> list[Tensor]:
    with safe_open(model_file(CLIP, CLIP_WEIGHTS), "pt") as file:
        return [file.get_tensor(name) for name in names]


def _layer(number: int) -> nn.Module:
    layer = nn.TransformerEncoderLayer(
        WIDTH, HEADS, 4 * WIDTH, 0.0, _quick_gelu, batch_first=True, norm_first=True, device="meta"
    )
    ours = list(layer.state_dict())
    split = (name.partition(".") for name in ours)
    theirs = [f"transformer.resblocks.{number}.{_PARTS[part]}.{rest}" for part, _, rest in split]
    layer.load_state_dict(dict(zip(ours, read_tensors(theirs), strict=True)), assign=True)
    return layer.eval()


class TextTower:
    """open_clip reads the same file to the same vectors, but takes seconds to import and to load it."""

    def __init__(self) -> None:
        self.tokenizer = Tokenizer.from_file(str(model_file(CLIP, TOKENIZER)))
        self.dtype = torch.bfloat16 if has_bfloat16(torch.device("cpu")) else torch.float32
        names = ["token_embedding.weight", "positional_embedding", "ln_final.weight", "ln_final.bias"]
        self.tokens, self.positions, self.gain, self.bias, self.projection = read_tensors([*names, "text_projection"])
        self.layers = [_layer(number).to(self.dtype) for number in range(LAYERS)]

    def length(self, text: str) -> int:
        return len(self.tokenizer.encode(text, add_special_tokens=False).ids)

    @torch.inference_mode()
    def embed(self, texts: Sequence[str]) -> np.ndarray:
        """Unit vectors [texts, 512]. The texts must be of one length in tokens, so that none needs padding."""
        tokens = torch.tensor([self.tokenizer.encode(text).ids for text in texts])
        hidden = (self.tokens[tokens] + self.positions[: tokens.shape[1]]).to(self.dtype)
        causal = nn.Transformer.generate_square_subsequent_mask(tokens.shape[1], dtype=self.dtype)
        for layer in self.layers:
            hidden = layer(hidden, causal, is_causal=True)
        last = layer_norm(hidden[:, -1].float(), (WIDTH,), self.gain, self.bias)
        return normalize(last @ self.projection).numpy()


class ImageSpace:
    """Photographs in the shared space. A model's own features serve if they are CLIP's. Otherwise CLIP is run."""

    def __init__(self, model: Path, runtime: Runtime) -> None:
        self.model, self.runtime = model, runtime
        self.projection = read_tensors(["visual.proj"])[0].numpy()
        self.spec = EncoderSpec(ALIASES["clip"], "pooled", 224, PUBLISHED[CLIP].digests[CLIP_WEIGHTS])
        own = EncoderSpec.load(model) if (model / SPEC_FILE).exists() else None
        self.has_features = own is not None and own.weights_sha256 == self.spec.weights_sha256

    @cached_property
    def _encoder(self) -> Encoder:
        return Encoder(self.spec, self.model, self.runtime.graphs, self.runtime.device, batch_size=1)

    def vector(self, photograph: Photograph) -> np.ndarray:
        features = photograph.features("image") if self.has_features else self._encoder.vector(photograph.picture())
        pooled = features[: len(self.projection)].astype(np.float32)
        return np.einsum("f,fd->d", pooled, self.projection)
