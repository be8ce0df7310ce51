"""What decides a photograph's features. It is stored with them and with every model trained on them."""

import hashlib
import json
import shutil
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from vqg_models.errors import VqgError
from vqg_models.older_formats import present_encoder
from vqg_models.parts import Part
from vqg_models.vision.pretrained import CONFIG, PUBLISHED, WEIGHTS, model_file, sha256
from vqg_models.vision.reading import READING_VERSION

ALIASES = {
    "vgg16": "vgg16.tv_in1k",
    "vgg19": "vgg19.tv_in1k",
    "dinov2": "vit_small_patch14_dinov2.lvd142m",
    "clip": "vit_base_patch32_clip_quickgelu_224.openai",
}
SPEC_FILE = "encoder.json"
TOWER = "connector"  # The layer of a vision-language model whose output its language model reads.
WEIGHTS_STEM = "backbone"


@dataclass(frozen=True)
class Quantisation(Part):
    """How int8 is made. It is stored with the features, so that a model's graph can be made again as it was."""

    seven_bits: bool = True  # x86 without VNNI adds pairs of products in 16 bits, which full bytes overflow.
    # The second layer of each MLP reads the largest outliers, and errors in the first block grow most.
    kept_in_fp32: str = "/(fc2|blocks.0)/"
    block_size: int = 128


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
    quantisation: Quantisation | None = None

    @property
    def id(self) -> str:
        return hashlib.sha256(json.dumps([asdict(self), READING_VERSION], sort_keys=True).encode()).hexdigest()[:20]

    def save(self, folder: Path) -> None:
        (folder / SPEC_FILE).write_text(json.dumps(asdict(self), sort_keys=True), encoding="utf-8")

    @staticmethod
    def load(folder: Path) -> "EncoderSpec":
        values = present_encoder(json.loads((folder / SPEC_FILE).read_bytes()))
        if values["precision"] == "int8":
            values["quantisation"] = Quantisation(**values["quantisation"])
        return EncoderSpec(**values)


def tower_spec(base: str) -> EncoderSpec:
    """For the models that vqg knows, this needs no download."""
    if base in PUBLISHED:
        return EncoderSpec(base, TOWER, 512, PUBLISHED[base].digests[WEIGHTS], precision="bf16")
    configuration = json.loads(model_file(base, CONFIG).read_bytes())
    if configuration.get("model_type") != "idefics3":
        raise VqgError(f"train.base={base} is not built like SmolVLM: its model_type must be idefics3.")
    size = configuration["vision_config"]["image_size"]
    return EncoderSpec(base, TOWER, size, sha256(model_file(base, WEIGHTS)), precision="bf16")


def copy_spec(source: Path, target: Path) -> None:
    """Copy a spec between folders, with the user's weights if it has them."""
    spec = EncoderSpec.load(source)
    target.mkdir(exist_ok=True)
    spec.save(target)
    if spec.weights_file:
        shutil.copyfile(source / spec.weights_file, target / spec.weights_file)


def resolve_layer(backbone: str, layer: str) -> str:
    """fc6 and fc7 exist in VGG alone. Any other backbone gives its pooled output in their place."""
    return "pooled" if layer in ("fc6", "fc7") and not backbone.startswith("vgg") else layer
