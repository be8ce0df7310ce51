"""What decides a photograph's features. It is stored with them and with every model trained on them."""

import hashlib
import json
import shutil
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

ALIASES = {
    "vgg16": "vgg16.tv_in1k",
    "vgg19": "vgg19.tv_in1k",
    "dinov2": "vit_small_patch14_dinov2.lvd142m",
    "clip": "vit_base_patch32_clip_quickgelu_224.openai",
}
SPEC_FILE = "encoder.json"
WEIGHTS_STEM = "backbone"


@dataclass(frozen=True)
class EncoderSpec:
    backbone: str
    layer: str
    size: int
    weights_sha256: str
    weights_file: str | None = None  # The user's own weights, beside the spec. Otherwise they are timm's.
    precision: str = "fp32"
    method: str | None = None  # How int8 was made.
    scales: dict[str, Any] | None = field(default=None, hash=False)  # Activation ranges, for the static method.

    @property
    def id(self) -> str:
        return hashlib.sha256(json.dumps(asdict(self), sort_keys=True).encode()).hexdigest()[:20]

    def save(self, folder: Path) -> None:
        (folder / SPEC_FILE).write_text(json.dumps(asdict(self), sort_keys=True), encoding="utf-8")

    @staticmethod
    def load(folder: Path) -> "EncoderSpec":
        return EncoderSpec(**json.loads((folder / SPEC_FILE).read_bytes()))


def copy_spec(source: Path, target: Path) -> None:
    """Copy a spec between folders, with the user's weights if it has them."""
    spec = EncoderSpec.load(source)
    spec.save(target)
    if spec.weights_file:
        shutil.copyfile(source / spec.weights_file, target / spec.weights_file)


def resolve_layer(backbone: str, layer: str) -> str:
    """fc6 and fc7 exist in VGG alone. Any other backbone gives its pooled output in their place."""
    return "pooled" if layer in ("fc6", "fc7") and not backbone.startswith("vgg") else layer
