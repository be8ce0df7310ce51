"""A vision-language model's embeddings. They are costly, so only the photographs that a run will use get them."""

import logging
from collections.abc import Sequence
from pathlib import Path

from vqg.storage.facts import Facts
from vqg.storage.store import Artifact
from vqg.storage.workspace import Workspace
from vqg.tasks.features.settings import FeatureSettings
from vqg.tasks.features.step import Features
from vqg.tasks.features.stored import Located
from vqg.tasks.generate.scope import Scope
from vqg.tasks.merge.step import Merge
from vqg.tasks.step import Device, Found, Job, Step
from vqg.tasks.train.subset import learning_rows
from vqg_models.errors import VqgError
from vqg_models.generators.generator import Generator
from vqg_models.streams import cores
from vqg_models.vision.pretrained import WEIGHTS, model_file
from vqg_models.vision.spec import tower_spec

log = logging.getLogger(__name__)

NAME = "embeddings"
SHARD = 32
# One core's seconds for one photograph with the 500M model in bfloat16, as measured on a Zen 5.
TO_EMBED, TO_LEARN_FROM, TO_ASK_ABOUT = 0.65, 0.85, 0.9
WITHOUT_BFLOAT16 = 2.0


class TowerChoice(Step):
    stage = "features"

    def __init__(self, base: str) -> None:
        super().__init__(f"{NAME} calibration", {"train.base": base})
        self.base = base

    def inputs(self, workspace: Workspace, found: Found) -> dict[str, str]:
        if not Path(self.base).is_absolute():
            return {}
        return {"weights": str(workspace.digests.of([model_file(self.base, WEIGHTS)])[0])}

    def build(self, job: Job) -> Facts:
        tower_spec(self.base).save(job.out)
        return {"evidence": "as it was published"}


class Embeddings(Features):
    def __init__(self, generators: Sequence[Generator], scope: Scope, merge: Merge, device: Device) -> None:
        bases = sorted({generator.needs.base for generator in generators if generator.needs.base})
        if not bases:
            raise VqgError("A generator that reads `embeddings` must name their model, as the `base` in its `needs`.")
        if len(bases) > 1:
            raise VqgError(f"One run can use one base model, not both {bases[0]} and {bases[1]}. Set train.base.")
        self.generators, self.scope = generators, Scope(scope.splits, None, scope.max_photographs)
        self.bounds = sorted({generator.needs.learns_from for generator in generators}, key=str)
        settings = FeatureSettings(batch_size=SHARD, shard_size=SHARD)
        super().__init__(NAME, settings, merge, device, TowerChoice(bases[0]), grid=True)
        self.settings |= {"train.max_photographs": self.bounds, "generate.splits": list(scope.splits)}
        self.settings |= {"generate.max_photographs": scope.max_photographs}

    def wanted(self, merged: Artifact) -> list[Located]:
        rows = self.scope.all_rows(merged)
        for bound in self.bounds:
            rows += learning_rows(merged, "train", bound) + learning_rows(merged, "val", bound)
        return sorted({row["sha256"]: row["location"] for row in rows}.items())

    def to_check(self, calibration: Artifact, photographs: list[Located]) -> list[Located]:
        return []  # Nothing is quantised.

    def announce(self, job: Job, missing: int) -> None:
        from vqg_models.devices import choose_device, has_bfloat16

        merged, device = job.found["merge"], choose_device(self.device)
        scored, learned, seconds = len(self.scope.all_rows(merged)), 0, missing * TO_EMBED
        for generator in self.generators:
            own = len({row["sha256"] for row in learning_rows(merged, "train", generator.needs.learns_from)})
            learned = max(learned, own)
            seconds += own * getattr(generator, "epochs", 0) * TO_LEARN_FROM + scored * TO_ASK_ABOUT
        log.info(
            "The vision-language model learns from %s photographs (train.max_photographs), "
            "and is scored on %s (generate.max_photographs).",
            *(f"{learned:,}", f"{scored:,}"),
        )
        if device.type == "cpu":
            if not has_bfloat16(device):
                seconds *= WITHOUT_BFLOAT16
            minutes = max(1, round(seconds / cores() / 60))
            log.info("On these %d cores, expect its work to take about %d minutes or more.", cores(), minutes)
