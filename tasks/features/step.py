"""The features stage: one backbone's view of every photograph, computed once for each content."""

import logging
import shutil
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from vqg.storage.digests import digest_file, digest_value
from vqg.storage.facts import Facts
from vqg.storage.files import locked, replacing
from vqg.storage.store import Artifact
from vqg.storage.workspace import Workspace
from vqg.tasks.features.extractor import Extractor, open_encoder
from vqg.tasks.features.settings import FeatureSettings
from vqg.tasks.features.stored import FILE, Located, located
from vqg.tasks.merge.step import Merge
from vqg.tasks.progress import progress
from vqg.tasks.step import Device, Found, Job, Step
from vqg_models.gpus import has_gpu
from vqg_models.streams import chunks
from vqg_models.vision.reading import READING_VERSION
from vqg_models.vision.spec import EncoderSpec, copy_spec

if TYPE_CHECKING:
    from vqg.storage.feature_files import FeatureFile

log = logging.getLogger(__name__)


class Features(Step):
    stage = "features"

    def __init__(
        self,
        section: str,
        features: FeatureSettings,
        merge: Merge,
        device: Device,
        calibration: Step,
        *,
        grid: bool = False,
    ) -> None:
        super().__init__(
            section, {"grid": grid, "picture reading": READING_VERSION}, merge=merge, calibration=calibration
        )
        self.features, self.data, self.device = features, merge.data, device
        self.names = ("vector", "grid") if grid else ("vector",)

    def inputs(self, workspace: Workspace, found: Found) -> dict[str, str]:
        return {"photographs": found["merge"].files["images.parquet"], "calibration": found["calibration"].digest}

    def wanted(self, merged: Artifact) -> list[Located]:
        return located(merged)

    def to_check(self, calibration: Artifact, photographs: list[Located]) -> list[Located]:
        """New data in an old workspace gets its own fidelity check. Data that has only grown keeps the first one."""
        checked = set(calibration.facts.get("checked_on", []))
        familiar = checked & {sha for sha, _ in photographs}
        return [] if 2 * len(familiar) > len(checked) else photographs[:16]

    def announce(self, job: Job, missing: int) -> None:
        """Say what lies ahead, where that is long."""

    def build(self, job: Job) -> Facts:
        from vqg.storage.feature_files import assemble_features

        calibration, photographs = job.found["calibration"], self.wanted(job.found["merge"])
        library = self.data.library(job.workspace)
        extractor = Extractor(library, calibration.path, self.names, self.device, self.features.batch_size)
        sample = self.to_check(calibration, photographs)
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
                if missing and spec.precision == "int8" and self.device != "cpu" and has_gpu():
                    log.warning(
                        "These features are extracted on the CPU: they must match those of train.init_from, which "
                        "are int8. To use the GPU, train that model again on this machine, and fine-tune the new one."
                    )
                self.announce(job, len(missing))
                sources += self._extract(job, extractor, spec, missing, shards)
                assemble_features(job.out / FILE, [sha for sha, _ in photographs], self.names, sources)
            finally:
                open_encoder.cache_clear()
        copy_spec(calibration.path, job.out)
        spec.save(job.out)
        return {
            "encoder": spec.id,
            "evidence": evidence or calibration.facts.get("evidence", ""),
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
        self, job: Job, extractor: Extractor, spec: EncoderSpec, missing: list[Located], shards: Path
    ) -> Iterator["FeatureFile"]:
        from vqg.storage.feature_files import FeatureFile, write_features

        groups = list(chunks(missing, self.features.shard_size))
        extracted = job.spread(extractor.extract, [(spec, group) for group in groups])
        with progress("Features", len(missing)) as advance:
            for group, arrays in zip(groups, extracted, strict=True):
                ids = [sha for sha, _ in group]
                path = shards / digest_value(ids)[:12]
                with replacing(path) as scratch:
                    write_features(scratch, ids, arrays)
                yield FeatureFile(path.replace(shards / f"{path.name}-{digest_file(path)}.h5"))
                advance(len(group))
