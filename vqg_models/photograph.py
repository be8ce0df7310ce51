"""A photograph as generators, judges and metrics see it, whether it lies in a run's store or came as a file."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import numpy as np
    from PIL import Image

MAIN_ENCODER = "features"


class Source(NamedTuple):
    encoder: str  # Also the name of its step.
    array: str


FEATURES = {
    "image": Source(MAIN_ENCODER, "vector"),  # [F]
    "grid": Source(MAIN_ENCODER, "grid"),  # [cells, C]
    "place": Source("place", "vector"),  # [F'], from the second backbone
    "embeddings": Source("embeddings", "grid"),  # [64, D], from a vision-language model's tower
}


@dataclass(frozen=True)
class Photograph:
    id: str
    sha256: str | Callable[[], str]  # Of its file, or a way to work that out.
    picture: Callable[[], "Image.Image"]
    features: Callable[[str], "np.ndarray"]  # By any name in FEATURES that the generator declared.
    caption: str | None = None

    @cached_property
    def digest(self) -> str:
        return self.sha256 if isinstance(self.sha256, str) else self.sha256()


def stacked(photographs: Sequence[Photograph], name: str) -> "np.ndarray":
    import numpy as np

    return np.stack([photograph.features(name) for photograph in photographs])


def randomness(features: "np.ndarray", seed: int) -> list["np.random.Generator"]:
    """A generator for each photograph, seeded by its features, so that its name and place do not matter."""
    import numpy as np

    digests = (hashlib.sha256(vector.tobytes()).digest() for vector in features)
    return [np.random.default_rng([seed, int.from_bytes(digest[:16])]) for digest in digests]


def encoder_folder(model: Path, encoder: str) -> Path:
    """Where a model folder describes one of its encoders."""
    return model if encoder == MAIN_ENCODER else model / encoder
