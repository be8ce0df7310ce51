"""The small weights that come with vqg. `python -m refit` fits them again."""

from pathlib import Path

from vqg_models.vision.pretrained import sha256

WEIGHTS = Path(__file__).with_name("weights")
ADAPTER = "adapter_model.safetensors"  # As in any model's folder. The one in WEIGHTS is `starter`'s.
CRITIC = WEIGHTS / "critic.safetensors"


def digest_of(file: Path) -> str:
    return sha256(file)[:12]
