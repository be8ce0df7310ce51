"""A run's photographs as generators and metrics see them: with pictures and stored features, read on demand."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vqg.storage.parquet import read_rows
from vqg.storage.store import Artifact
from vqg.tasks.merge.library import Library
from vqg.tasks.step import Found
from vqg_models.errors import VqgError
from vqg_models.photograph import FEATURES, Photograph

if TYPE_CHECKING:
    import numpy as np

    from vqg.storage.feature_files import FeatureFile

FILE = "features.h5"
Located = tuple[str, str]  # A photograph's SHA-256 and location.


def located(merged: Artifact, **equal: str) -> list[Located]:
    rows = read_rows(merged / "images.parquet", ["sha256", "location"], **equal)
    return sorted({row["sha256"]: row["location"] for row in rows}.items())


def by_encoder(found: Found) -> dict[str, str]:
    """Digests of a step's inputs. Features are named by their encoder, so storing a grid too retrains nothing."""
    return {role: artifact.facts.get("encoder", artifact.digest) for role, artifact in found.items()}


@lru_cache(maxsize=3)
def _feature_file(path: Path) -> "FeatureFile":
    from vqg.storage.feature_files import FeatureFile

    return FeatureFile(path)


@dataclass(frozen=True)
class StoredPhotographs:
    library: Library
    files: Mapping[str, Path]  # By encoder.

    @staticmethod
    def of(library: Library, found: Found) -> "StoredPhotographs":
        return StoredPhotographs(library, {role: one / FILE for role, one in found.items() if FILE in one.files})

    def read(self, name: str, digests: Sequence[str]) -> "np.ndarray":
        if name not in FEATURES or FEATURES[name].encoder not in self.files:
            raise VqgError(f"The features '{name}' were not built. A generator must list them in its `needs`.")
        return _feature_file(self.files[FEATURES[name].encoder]).read(FEATURES[name].array, digests)

    def photographs(self, rows: Sequence[Mapping[str, Any]]) -> list[Photograph]:
        """For rows of images.parquet. The first use of some features reads them for all these rows."""
        read_all = cache(partial(self.read, digests=[row["sha256"] for row in rows]))

        def photograph(place: int, row: Mapping[str, Any]) -> Photograph:
            picture = partial(self.library.picture, row["location"], row["sha256"])
            return Photograph(
                row["image_id"], row["sha256"], picture, lambda name: read_all(name)[place], row.get("caption")
            )

        return [photograph(place, row) for place, row in enumerate(rows)]
