"""Encodes a shard of photographs, here or on a worker."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from vqg.tasks.features.stored import Located
from vqg.tasks.merge.library import Library
from vqg.tasks.step import Device
from vqg_models.errors import VqgError
from vqg_models.vision.spec import EncoderSpec

if TYPE_CHECKING:
    import numpy as np

    from vqg_models.vision.encoder import Encoder


@dataclass(frozen=True)
class Extractor:
    """Everything that a worker needs to encode photographs."""

    library: Library
    folder: Path  # Holds the spec.
    names: tuple[str, ...]
    device: Device
    batch_size: int

    def extract(self, order: tuple[EncoderSpec, Sequence[Located]]) -> dict[str, "np.ndarray"]:
        import numpy as np

        spec, photographs = order
        graphs = self.library.workspace.cache / "graphs"
        encoder = open_encoder(spec, self.folder, graphs, self.device, self.batch_size, grid="grid" in self.names)
        results = list(encoder.encode(photographs, lambda one: self.library.source(one[1], one[0])))
        for (_, location), result in zip(photographs, results, strict=True):
            if isinstance(result, VqgError):
                raise self.library.unreadable(location, result)
        arrays = {name: np.stack([getattr(result, name) for result in results]) for name in self.names}
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise VqgError(f"{spec.backbone} gave features that are not finite. Check its weights and precision.")
        return arrays

    def settle(self, order: tuple[EncoderSpec, Sequence[Located]]) -> tuple[EncoderSpec, str]:
        """The spec to use on this machine for pictures like these, which the stored scales may never have seen."""
        from vqg_models.devices import choose_device
        from vqg_models.vision.calibration import fidelity
        from vqg_models.vision.encoder import as_fp32, runnable

        spec, sample = order
        if runnable(spec, choose_device(self.device).type) != spec:
            return as_fp32(spec), f"this device cannot run {spec.precision}"
        if spec.precision == "fp32" or not sample:
            return spec, ""
        measured = fidelity(*(self.extract((one, sample))["vector"] for one in (spec, as_fp32(spec))))
        if measured.is_enough():
            return spec, str(measured)
        return as_fp32(spec), f"{spec.precision} missed the fidelity check on these pictures: {measured}"


@lru_cache(maxsize=2)
def open_encoder(
    spec: EncoderSpec, folder: Path, graphs: Path, device: Device, batch_size: int, *, grid: bool
) -> "Encoder":
    from vqg_models.devices import choose_device
    from vqg_models.vision.encoder import Encoder

    encoder = Encoder(spec, folder, graphs, choose_device(device).type, batch_size, grid=grid)
    if encoder.device.type == "cuda":
        encoder.decode_in_processes()
    return encoder
