"""The settings of a backbone."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from vqg.tasks.step import Settings


class FeatureSettings(Settings):
    backbone: str = "vgg16"
    """`vgg16`, `vgg19`, `dinov2`, `clip`, or any timm name, such as `resnet50.a1_in1k`."""
    layer: Literal["fc6", "fc7", "pooled", "pooled+mean"] = "fc6"
    """`fc6` and `fc7` mean `pooled` for a backbone that is not VGG. `pooled+mean` appends the mean of the last grid."""
    weights: Path | None = None
    """A weights file for the backbone, in place of the published one."""
    precision: Literal["auto", "fp32"] = "auto"
    """`auto` takes fp16 on CUDA and int8 on CPU, if a check against fp32 passes."""
    batch_size: int = Field(64, ge=1, le=4096)
    """Photographs in a GPU batch, or in flight on the CPU."""
    shard_size: int = Field(256, ge=1, le=65536)
    """Photographs saved at a time. A crash loses at most this many."""
