"""The features stage: one backbone's view of every photograph, computed once for each content."""

import logging
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from vqg.storage.digests import digest_file, digest_value
from vqg.storage.files import locked, replacing
from vqg.storage.store import Artifact
from vqg.storage.workspace import Workspace
from vqg.tasks.merge.library import Library
from vqg.tasks.merge.step import Merge
from vqg.tasks.progress import progress
from vqg.tasks.step import Device, Found, Job, Settings, Step
from vqg_models.errors import VqgError
from vqg_models.streams import chunks
from vqg_models.vision.spec import ALIASES, WEIGHTS_STEM, EncoderSpec, copy_spec, resolve_layer

if TYPE_CHECKING:
    import numpy as np

    from vqg.storage.feature_files import FeatureFile
    from vqg_models.vision.encoder import Encoder

log = logging.getLogger(__name__)

FILE = "features.h5"
Photograph = tuple[str, str]  # SHA-256 and location.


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


def photographs_of(merged: Artifact, **equal: str) -> list[Photograph]:
    from vqg.storage.parquet import read_rows

    rows = read_rows(merged / "images.parquet", ["sha256", "location"], **equal)
    return sorted({row["sha256"]: row["location"] for row in rows}.items())


def by_encoder(found: Found) -> dict[str, str]:
    """Digests of a step's inputs. Features are named by their encoder, so storing a grid too retrains nothing."""
    return {role: artifact.facts.get("encoder", artifact.digest) for role, artifact in found.items()}


class Calibration(Step):
    """Chooses the precision and sets the int8 scales, once a workspace: new photographs must not move old features."""

    stage = "features"

    def __init__(
        self, section: str, features: FeatureSettings, merge: Merge, device: Device, like: Path | None
    ) -> None:
        backbone = ALIASES.get(features.backbone, features.backbone)
        settings = {"backbone": backbone, "layer": resolve_layer(backbone, features.layer)}
        settings = {
            f"{section}.{name}": value for name, value in (settings | {"precision": features.precision}).items()
        }
        super().__init__(
            "calibration" if section == "features" else f"{section} calibration",
            {} if like else settings | {"device": device},
            merge=merge,
        )
        self.features, self.data, self.device, self.like = features, merge.data, device, like

    def inputs(self, workspace: Workspace, found: Found) -> dict[str, str]:
        if self.like:
            return {"train.init_from": EncoderSpec.load(self.like).id}
        inputs = {"kind of picture": "drawings" if found["merge"].facts["synthetic"] else "photographs"}
        if self.features.weights:
            if not (digest := workspace.digests.of([self.features.weights])[0]):
                raise VqgError(f"The weights file {self.features.weights} cannot be read.")
            inputs["weights"] = digest
        return inputs

    def build(self, job: Job) -> dict[str, Any]:
        if self.like:
            copy_spec(self.like, job.out)
            return {"reason": "as the model to fine-tune"}
        (facts,) = job.spread(self._calibrate, [(job.workspace, job.found["merge"], job.out)])
        return dict(facts)

    def _calibrate(self, order: tuple[Workspace, Artifact, Path]) -> dict[str, Any]:
        from vqg_models.devices import choose_device
        from vqg_models.vision.backbones import describe
        from vqg_models.vision.calibration import PICTURES, calibrate
        from vqg_models.vision.pictures import square_pixels

        workspace, merged, out = order
        weights = self.features.weights
        if weights:
            weights = Path(shutil.copyfile(weights, out / f"{WEIGHTS_STEM}{weights.suffix}"))
        spec = describe(self.features.backbone, self.features.layer, weights)
        facts: dict[str, Any] = {"reason": "it was asked for"}
        if self.features.precision == "auto":
            library, sample = self.data.library(workspace), photographs_of(merged, split="train")[:PICTURES]
            pixels = [square_pixels(library.picture(location, sha), spec.size) for sha, location in sample]
            spec, facts = calibrate(spec, out, pixels, workspace.cache / "graphs", choose_device(self.device))
            facts = facts | {"checked_on": [sha for sha, _ in sample]}
        spec.save(out)
        log.info("features: %s %s in %s (%s)", spec.backbone, spec.layer, spec.precision, _evidence(facts))
        return facts | {"precision": spec.precision}


def _evidence(facts: dict[str, Any]) -> str:
    return facts.get("reason") or f"cosine to fp32 {facts['mean_cosine']:.4f}, {facts['worst_cosine']:.4f} at worst"


@dataclass(frozen=True)
class Extractor:
    """Everything that a worker needs to encode photographs."""

    library: Library
    folder: Path  # Holds the spec.
    names: tuple[str, ...]
    device: Device
    batch_size: int

    def encoder(self, spec: EncoderSpec) -> "Encoder":
        return _encoder(spec, self.folder, self.library.workspace.cache / "graphs", self.device, self.batch_size)

    def extract(self, order: tuple[EncoderSpec, Sequence[Photograph]]) -> dict[str, "np.ndarray"]:
        import numpy as np

        spec, photographs = order
        results = list(self.encoder(spec).encode(photographs, lambda one: self.library.source(one[1], one[0])))
        for (_, location), result in zip(photographs, results, strict=True):
            if isinstance(result, VqgError):
                raise self.library.unreadable(location, result)
        arrays = {name: np.stack([getattr(result, name) for result in results]) for name in self.names}
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise VqgError(f"{spec.backbone} gave features that are not finite. Check its weights and precision.")
        return arrays

    def settle(self, order: tuple[EncoderSpec, Sequence[Photograph]]) -> tuple[EncoderSpec, dict[str, Any]]:
        """The spec to use on this machine for pictures like these, which the stored scales may never have seen."""
        from vqg_models.vision.calibration import fidelity, is_faithful
        from vqg_models.vision.encoder import as_fp32, runnable

        spec, sample = order
        if runnable(spec) != spec:
            return as_fp32(spec), {"reason": f"this machine cannot run {spec.precision}"}
        if spec.precision == "fp32" or not sample:
            return spec, {}
        measured = fidelity(*(self.extract((one, sample))["vector"] for one in (spec, as_fp32(spec))))
        if is_faithful(measured):
            return spec, measured
        return as_fp32(spec), {"reason": f"{spec.precision} missed the fidelity check on these pictures: {measured}"}


@lru_cache(maxsize=2)
def _encoder(spec: EncoderSpec, folder: Path, graphs: Path, device: Device, batch_size: int) -> "Encoder":
    from vqg_models.devices import choose_device
    from vqg_models.vision.encoder import Encoder

    return Encoder(spec, folder, graphs, choose_device(device).type, batch_size)


class Features(Step):
    stage = "features"

    def __init__(
        self,
        section: str,
        features: FeatureSettings,
        merge: Merge,
        device: Device,
        grid: bool,
        like: Path | None = None,
    ) -> None:
        calibration = Calibration(section, features, merge, device, like)
        super().__init__(section, {"grid": grid}, merge=merge, calibration=calibration)
        self.features, self.data, self.device = features, merge.data, device
        self.names = ("vector", "grid") if grid else ("vector",)

    def inputs(self, workspace: Workspace, found: Found) -> dict[str, str]:
        return {"photographs": found["merge"].files["images.parquet"], "calibration": found["calibration"].digest}

    def build(self, job: Job) -> dict[str, Any]:
        from vqg.storage.feature_files import assemble_features

        calibration, photographs = job.found["calibration"], photographs_of(job.found["merge"])
        library = self.data.library(job.workspace)
        extractor = Extractor(library, calibration.path, self.names, self.device, self.features.batch_size)
        # New data in an old workspace gets its own check. Data that has only grown keeps the first one.
        familiar = {*calibration.facts.get("checked_on", [])} & {sha for sha, _ in photographs}
        sample = [] if 2 * len(familiar) > len(calibration.facts.get("checked_on", [])) else photographs[:16]
        ((spec, evidence),) = job.spread(extractor.settle, [(EncoderSpec.load(calibration.path), sample)])
        shards = job.workspace.cache / "shards" / f"{spec.id}-{len(self.names)}"
        with locked(shards.with_suffix(".lock"), "these features"):
            sources = [] if job.forced else self._sources(job.workspace, spec, shards, {sha for sha, _ in photographs})
            try:
                held = {sha for source in sources for sha in source.row}
                missing = [photograph for photograph in photographs if photograph[0] not in held]
                log.info(
                    "%s: extracting %d photographs, reusing %d", self, len(missing), len(photographs) - len(missing)
                )
                self._extract(job, extractor, spec, missing, shards, sources)
                assemble_features(job.out / FILE, [sha for sha, _ in photographs], self.names, sources)
            finally:
                _encoder.cache_clear()
        copy_spec(calibration.path, job.out)
        spec.save(job.out)
        evidence = evidence or {name: value for name, value in calibration.facts.items() if name != "checked_on"}
        return evidence | {
            "encoder": spec.id,
            "backbone": spec.backbone,
            "layer": spec.layer,
            "precision": spec.precision,
            "photographs": len(photographs),
            "extracted": len(missing),
        }

    def tidy(self, workspace: Workspace, artifact: Artifact) -> None:
        shards = workspace.cache / "shards" / f"{artifact.facts['encoder']}-{len(self.names)}"
        with locked(shards.with_suffix(".lock"), "these features"):
            shutil.rmtree(shards, ignore_errors=True)

    def _sources(self, workspace: Workspace, spec: EncoderSpec, shards: Path, wanted: set[str]) -> list["FeatureFile"]:
        """Earlier results and the shards of an unfinished one, where they are whole and hold something wanted."""
        from vqg.storage.feature_files import FeatureFile

        store, sources = workspace.store, []
        earlier = (one for one in store.all(self.stage) if one.facts.get("encoder") == spec.id)
        whole = (path for path in sorted(shards.glob("*.h5")) if digest_file(path) == path.stem.rpartition("-")[2])
        for path in chain((one / FILE for one in earlier if not store.damage(one)), whole):
            source = FeatureFile(path)
            if all(name in source.shapes for name in self.names) and not wanted.isdisjoint(source.row):
                sources.append(source)
                if not (wanted := wanted.difference(source.row)):
                    break
        return sources

    def _extract(
        self,
        job: Job,
        extractor: Extractor,
        spec: EncoderSpec,
        missing: list[Photograph],
        shards: Path,
        sources: list["FeatureFile"],
    ) -> None:
        from vqg.storage.feature_files import FeatureFile, write_features

        groups = list(chunks(missing, self.features.shard_size))
        with progress("Features", len(missing)) as advance:
            for group, arrays in zip(
                groups, job.spread(extractor.extract, [(spec, one) for one in groups]), strict=True
            ):
                ids = [sha for sha, _ in group]
                path = shards / digest_value(ids)[:12]
                with replacing(path) as scratch:
                    write_features(scratch, ids, arrays)
                sources.append(FeatureFile(path.replace(shards / f"{path.name}-{digest_file(path)}.h5")))
                advance(len(group))
