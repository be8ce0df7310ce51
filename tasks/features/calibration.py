"""Decides how a backbone is run, and so what its features are."""

import logging
import shutil
from pathlib import Path
from typing import Any

from vqg.storage.facts import Facts
from vqg.storage.store import Artifact
from vqg.storage.workspace import Workspace
from vqg.tasks.features.settings import FeatureSettings
from vqg.tasks.features.stored import located
from vqg.tasks.merge.step import Merge
from vqg.tasks.step import Device, Found, Job, Step
from vqg_models.errors import VqgError
from vqg_models.gpus import has_gpu
from vqg_models.vision.spec import ALIASES, WEIGHTS_STEM, EncoderSpec, Quantisation, copy_spec, resolve_layer

log = logging.getLogger(__name__)


class Calibration(Step):
    """Chooses the precision and int8 scales, once for a CPU and once for a GPU: new data must not move old features."""

    stage = "features"

    def __init__(
        self, section: str, features: FeatureSettings, merge: Merge, device: Device, like: Path | None
    ) -> None:
        backbone = ALIASES.get(features.backbone, features.backbone)
        settings: dict[str, Any] = {}
        if not like:
            settings[f"{section}.backbone"] = backbone
            settings[f"{section}.layer"] = resolve_layer(backbone, features.layer)
            settings[f"{section}.precision"] = features.precision
            settings["device"] = device
            if features.precision == "auto":
                settings |= Quantisation().identity("quantisation")
                if device == "auto" and has_gpu():  # int8, as chosen for a CPU, would leave the GPU idle.
                    settings["device"] = "cuda"
        super().__init__("calibration" if section == "features" else f"{section} calibration", settings, merge=merge)
        self.features, self.data, self.device, self.like = features, merge.data, device, like
        self.files = (features.weights, like)

    def inputs(self, workspace: Workspace, found: Found) -> dict[str, str]:
        if self.like:
            return {"train.init_from": EncoderSpec.load(self.like).id}
        inputs = {"kind of picture": "drawings" if found["merge"].facts["synthetic"] else "photographs"}
        if self.features.weights:
            if not (digest := workspace.digests.of([self.features.weights])[0]):
                raise VqgError(f"The weights file {self.features.weights} cannot be read.")
            inputs["weights"] = digest
        return inputs

    def build(self, job: Job) -> Facts:
        if self.like:
            copy_spec(self.like, job.out)
            return {"evidence": "as the model to fine-tune"}
        (facts,) = job.spread(self._calibrate, [(job.workspace, job.found["merge"], job.out)])
        return facts

    def _calibrate(self, order: tuple[Workspace, Artifact, Path]) -> Facts:
        from vqg_models.devices import choose_device
        from vqg_models.vision.backbones import describe
        from vqg_models.vision.calibration import PICTURES, calibrate
        from vqg_models.vision.pictures import square_pixels

        workspace, merged, out = order
        weights = self.features.weights
        if weights:
            weights = Path(shutil.copyfile(weights, out / f"{WEIGHTS_STEM}{weights.suffix}"))
        spec = describe(self.features.backbone, self.features.layer, weights)
        evidence, sample = "it was asked for", list[tuple[str, str]]()
        if self.features.precision == "auto":
            library, sample = self.data.library(workspace), located(merged, split="train")[:PICTURES]
            pixels = [square_pixels(library.picture(location, sha), spec.size) for sha, location in sample]
            spec, evidence = calibrate(spec, out, pixels, workspace.cache / "graphs", choose_device(self.device))
        spec.save(out)
        log.info("features: %s %s in %s (%s)", spec.backbone, spec.layer, spec.precision, evidence)
        return {"precision": spec.precision, "evidence": evidence, "checked_on": [sha for sha, _ in sample]}
