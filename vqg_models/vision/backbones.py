"""Pretrained backbones from timm, as one module from pixels to features."""

import math
from pathlib import Path

import timm
import torch
from huggingface_hub import hf_hub_download
from torch import Tensor, nn

from vqg_models.errors import VqgError, unknown
from vqg_models.vision.pretrained import REVISIONS, in_cache, sha256
from vqg_models.vision.spec import ALIASES, EncoderSpec, resolve_layer

WEIGHT_FILES = ("model.safetensors", "open_clip_model.safetensors")
MAX_GRID_SIDE = 7


class Backbone(nn.Module):
    """Bytes [B, size, size, 3] -> a vector [B, F] and a grid [B, cells, C]."""

    mean: Tensor
    std: Tensor

    def __init__(self, net: nn.Module, layer: str, mean: tuple[float, ...], std: tuple[float, ...]) -> None:
        super().__init__()
        self.net: timm.models.VisionTransformer = net
        self.layer = layer
        self.register_buffer("mean", 255 * torch.tensor(mean))
        self.register_buffer("std", 255 * torch.tensor(std))

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        last = self.net.forward_features(((pixels.to(self.mean.dtype) - self.mean) / self.std).permute(0, 3, 1, 2))
        if self.layer == "fc6":
            vector = self.net.pre_logits.fc1(last).relu().flatten(1)
        else:
            vector = self.net.forward_head(last, pre_logits=True)
        grid = self._channels_first(last)
        if self.layer == "pooled+mean":
            vector = torch.cat([vector, grid.mean((2, 3))], 1)
        shrink = math.ceil(int(grid.shape[-1]) / MAX_GRID_SIDE)
        if shrink > 1:
            grid = nn.functional.avg_pool2d(grid, shrink, ceil_mode=True)
        return vector, grid.flatten(2).transpose(1, 2)

    def _channels_first(self, last: Tensor) -> Tensor:
        if last.ndim == 4:
            return last.permute(0, 3, 1, 2) if getattr(self.net, "output_fmt", "") == "NHWC" else last
        side = math.isqrt(int(last.shape[1]))  # Class and register tokens come before the patches.
        return last[:, -side * side :].transpose(1, 2).unflatten(2, (side, side))


def _cause(error: Exception) -> str:
    return " ".join(str(error).split())[:200] or type(error).__name__


def _configuration(name: str) -> timm.models.PretrainedCfg:
    try:
        if (configuration := timm.models.get_pretrained_cfg(name)) is not None:
            return configuration
    except RuntimeError:
        pass
    raise unknown("backbone", name, [*ALIASES, *timm.list_pretrained()])


def published_weights(name: str) -> Path:
    """The backbone's weights in the Hugging Face cache, downloaded if they are not there."""
    repository = _configuration(name).hf_hub_id
    problem = "timm publishes none"
    for file in WEIGHT_FILES if repository else ():
        if cached := in_cache(repository, file):
            return cached
    for file in WEIGHT_FILES if repository else ():
        try:
            return Path(hf_hub_download(repository, file, revision=REVISIONS.get(repository)))
        except Exception as error:  # The hub's client raises its transport's errors as well as its own.
            problem = f"{repository}: {_cause(error)}"
    raise VqgError(
        f"Cannot get the weights of {name} ({problem}). Check the connection to huggingface.co, "
        "give a file with features.weights=PATH, or choose another features.backbone."
    )


def describe(backbone: str, layer: str, weights: Path | None = None) -> EncoderSpec:
    """The fp32 spec of a backbone."""
    name = ALIASES.get(backbone, backbone)
    size = 224 if "dinov2" in name else _configuration(name).input_size[-1]
    if weights:
        _check_complete(name, size, weights)
    return EncoderSpec(
        name,
        resolve_layer(name, layer),
        size,
        sha256(weights or published_weights(name)),
        weights.name if weights else None,
    )


def load_backbone(spec: EncoderSpec, folder: Path) -> Backbone:
    """The backbone that `spec` names. `folder` holds the spec, and the user's weights if it has them."""
    weights = folder / spec.weights_file if spec.weights_file else published_weights(spec.backbone)
    if sha256(weights) != spec.weights_sha256:
        raise VqgError(f"{weights} is not the file that these features were made with. Delete it to download it again.")
    configuration, net = _configuration(spec.backbone), _network(spec.backbone, spec.size, weights)
    return Backbone(net, spec.layer, configuration.mean, configuration.std).eval().requires_grad_(False)


def _network(name: str, size: int, weights: Path) -> nn.Module:
    resized = {"img_size": size} if size != _configuration(name).input_size[-1] else {}
    overlay = {"file": str(weights), "custom_load": False}
    try:
        return timm.create_model(name, pretrained=True, num_classes=0, pretrained_cfg_overlay=overlay, **resized)
    except Exception as error:  # Each file format fails in its own way.
        raise VqgError(f"The weights file does not hold weights for {name}: {_cause(error)}") from error


def _check_complete(name: str, size: int, weights: Path) -> None:
    """timm leaves a layer random if the file lacks it. Such a layer differs between two loads."""
    one, other = (_network(name, size, weights).state_dict() for _ in range(2))
    if lacking := [layer for layer in one if not torch.equal(one[layer], other[layer])]:
        raise VqgError(f"The weights file does not hold weights for {name}: it lacks {', '.join(lacking[:3])}.")
