"""The photographs that the texts and labels are about, found by their public ids, and their embeddings."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vqg_models.errors import VqgError
from vqg_models.vision.encoder import Encoder, Features, runnable
from vqg_models.vision.folders import pictures_in
from vqg_models.vision.pretrained import SMOLVLM
from vqg_models.vision.spec import tower_spec


@dataclass(frozen=True)
class Numbered:
    """Photographs as a `Tuner` reads its data."""

    files: list[Path]

    def features(self, name: str, rows: Sequence[int]) -> np.ndarray:
        return np.stack([np.load(self.files[row]) for row in rows])


class Embeddings:
    """They are most of a refit's time, so each is kept in `cache`."""

    def __init__(self, coco: Path, imagenet: Path, cache: Path, device: str) -> None:
        self.paths = {f"coco/{int(path.stem.rpartition('_')[2])}": path for path in pictures_in([coco])}
        self.paths |= {f"imagenet/{path.stem}": path for path in pictures_in([imagenet])}
        self.cache, self.device = cache, device

    def _file(self, image_id: str) -> Path:
        return self.cache / f"{image_id.replace('/', '_')}.npy"

    def prepare(self, image_ids: Sequence[str]) -> None:
        new = [image_id for image_id in dict.fromkeys(image_ids) if not self._file(image_id).exists()]
        if absent := [image_id for image_id in new if image_id not in self.paths]:
            raise VqgError(f"{len(absent):,} photographs are not in those folders, such as {absent[0]}.")
        if not new:
            return
        self.cache.mkdir(parents=True, exist_ok=True)
        encoder = Encoder(runnable(tower_spec(SMOLVLM), self.device), self.cache, self.cache, self.device)
        for image_id, result in zip(new, encoder.encode(new, self.paths.__getitem__), strict=True):
            if not isinstance(result, Features) or result.grid is None:
                raise VqgError(f"{self.paths[image_id]}: {result}")
            np.save(self._file(image_id), result.grid)

    def of(self, image_id: str) -> np.ndarray:
        return np.load(self._file(image_id))

    def numbered(self, image_ids: Sequence[str]) -> Numbered:
        self.prepare(image_ids)
        return Numbered(list(map(self._file, image_ids)))
