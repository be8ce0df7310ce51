"""Features in HDF5: `ids` (SHA-256 of each photograph), `vector` [N, F] and optionally `grid` [N, cells, C]."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import h5py
import numpy as np

BLOCK_BYTES = 64 << 20


def write_features(path: Path, ids: Sequence[str], arrays: Mapping[str, np.ndarray]) -> None:
    with path.open("w+b") as raw, h5py.File(raw, "w") as file:
        file["ids"] = np.array(ids, dtype="S64")
        for name, array in arrays.items():
            file[name] = array


class FeatureFile:
    """Open only while it is read, since a long extraction has more shards than a process may hold open."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with h5py.File(path, "r", locking=False) as file:
            self.row = {sha.decode(): row for row, sha in enumerate(file["ids"][:])}
            self.shapes = {name: data.shape[1:] for name, data in file.items()}

    def read(self, name: str, ids: Sequence[str]) -> np.ndarray:
        """The named array's rows for these photographs, in their order."""
        rows = np.array([self.row[sha] for sha in ids], dtype=np.int64)
        out = np.empty((len(rows), *self.shapes[name]), np.float16)
        order = np.argsort(rows, kind="stable")
        # Neighbouring rows are read in one call: HDF5's own scattered selection is quadratic.
        runs = np.split(order, np.flatnonzero(np.diff(rows[order]) != 1) + 1)
        with h5py.File(self.path, "r", locking=False) as file:
            data = file[name]
            for part in (run[start : start + 1024] for run in runs for start in range(0, len(run), 1024)):
                out[part] = data[rows[part[0]] : rows[part[-1]] + 1]
        return out


def assemble_features(path: Path, ids: Sequence[str], names: Sequence[str], sources: Sequence[FeatureFile]) -> None:
    """Write one file that holds `ids` in order, copying each from the first source that has it."""
    holder = {sha: source for source in reversed(sources) for sha in source.row}
    # Through a Python file, a full disk is an OSError. HDF5's own driver crashes the process as it closes.
    with path.open("w+b") as raw, h5py.File(raw, "w") as file:
        file["ids"] = np.array(ids, dtype="S64")
        for name in names:
            shape = sources[0].shapes[name]
            data = file.create_dataset(name, (len(ids), *shape), np.float16)
            step = max(1, BLOCK_BYTES // (2 * int(np.prod(shape))))
            for start in range(0, len(ids), step):
                wanted = ids[start : start + step]
                places: dict[FeatureFile, list[int]] = {}
                for place, sha in enumerate(wanted):
                    places.setdefault(holder[sha], []).append(place)
                block = np.empty((len(wanted), *shape), np.float16)
                for source, held in places.items():
                    block[held] = source.read(name, [wanted[place] for place in held])
                data[start : start + step] = block
