"""A vision-language model's eyes: its vision tower and connector, which turn a picture into a few embeddings."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, Idefics3ForConditionalGeneration

from vqg_models.errors import VqgError
from vqg_models.linear import PackedLinear, pack_linear_layers
from vqg_models.vision.pretrained import WEIGHTS, load_pretrained, model_file, sha256
from vqg_models.vision.spec import EncoderSpec

QUERIES = 256  # Their scores against 1,024 keys stay in the processor's cache.
BLOCKWISE = "vqg_blockwise"


def _attend_in_blocks(
    module: nn.Module, queries: Tensor, keys: Tensor, values: Tensor, mask: None, scaling: float, **_: Any
) -> tuple[Tensor, None]:
    """[B, heads, T, D] in and [B, T, heads, D] out. On a CPU this takes half the time of PyTorch's fused kernel."""
    heads = (part.flatten(0, 1).contiguous() for part in (queries * scaling, keys, values))
    attended = [
        (block @ head_keys.T).softmax(1) @ head_values
        for head_queries, head_keys, head_values in zip(*heads, strict=True)
        for block in head_queries.split(QUERIES)
    ]
    return torch.cat(attended).view(queries.shape).transpose(1, 2), None


AttentionInterface.register(BLOCKWISE, _attend_in_blocks)


class Tower(nn.Module):
    """Bytes [B, size, size, 3] -> their mean embedding [B, D], and the embeddings [B, 64, D] that the model reads.

    The picture is one tile. Cutting it into several, as the model's own processor does, is thirteen times slower.
    """

    def __init__(self, spec: EncoderSpec, device: torch.device, dtype: torch.dtype) -> None:
        super().__init__()
        if sha256(model_file(spec.backbone, WEIGHTS)) != spec.weights_sha256:
            raise VqgError(f"The weights of {spec.backbone} have changed since this model was made. Train it again.")
        whole = load_pretrained(Idefics3ForConditionalGeneration, spec.backbone).model
        self.vision, self.connector = whole.vision_model.to(device, dtype), whole.connector.to(device, dtype)
        self.dtype = dtype
        if device.type == "cpu":
            self.vision.config._attn_implementation = BLOCKWISE
            if self.vision.config.hidden_act == "gelu_pytorch_tanh":
                for layer in self.vision.encoder.layers:
                    layer.mlp.fc1 = PackedLinear(layer.mlp.fc1, then_gelu=True)
                    layer.mlp.activation_fn = nn.Identity()
            pack_linear_layers(self)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        scaled = (pixels.permute(0, 3, 1, 2) / 127.5 - 1).to(self.dtype)
        embeddings = self.connector(self.vision(scaled).last_hidden_state)
        return embeddings.mean(1), embeddings
