"""The exemplars stage: for each training photograph, training photographs that support it and contrast with it."""

from pydantic import Field

from vqg.storage.facts import Facts
from vqg.storage.parquet import read_rows, write_rows
from vqg.storage.workspace import Workspace
from vqg.tasks.features.step import Features
from vqg.tasks.features.stored import FILE, by_encoder, located
from vqg.tasks.progress import progress
from vqg.tasks.step import Found, Job, Settings, Step

EXEMPLARS = {"sha256": str, "supporting": list[str], "contrasting": list[str]}


class ExemplarSettings(Settings):
    pairs: int = Field(1, ge=1, le=20)
    """K: how many supporting and contrasting pairs each photograph trains with."""
    contrast_rank: int = Field(200, ge=2, le=2000)
    """The rank, by nearness, of the first contrasting photograph."""


class Exemplars(Step):
    stage = "exemplars"

    def __init__(self, settings: ExemplarSettings, features: Features) -> None:
        super().__init__("exemplars", settings.named("exemplars"), merge=features.needs["merge"], features=features)
        self.exemplars, self.distance = settings, features.data.phash_distance

    def inputs(self, workspace: Workspace, found: Found) -> dict[str, str]:
        return by_encoder(found) | {"merge": found["merge"].files["images.parquet"]}

    def build(self, job: Job) -> Facts:
        import numpy as np
        import torch

        from vqg.storage.feature_files import FeatureFile
        from vqg_models.generators.recurrent.training.exemplars import find_exemplars
        from vqg_models.vision.perceptual import near_batches

        ids = [sha for sha, _ in located(job.found["merge"], split="train")]
        phash = {row["sha256"]: int(row["phash"], 16) for row in read_rows(job.found["merge"] / "images.parquet")}
        copies = {row: [row] for row in range(len(ids))}
        for batch in near_batches(np.array([phash[sha] for sha in ids], np.uint64), self.distance):
            for left, right, _ in batch.T.tolist():
                copies[left].append(right)
                copies[right].append(left)
        vectors = torch.from_numpy(FeatureFile(job.found["features"] / FILE).read("vector", ids))
        with progress("Exemplars", len(ids)) as advance:
            found = find_exemplars(vectors, copies, self.exemplars.pairs, self.exemplars.contrast_rank, advance)
        rows = (
            {"sha256": sha, "supporting": [ids[row] for row in near], "contrasting": [ids[row] for row in far]}
            for sha, (near, far) in zip(ids, found.tolist(), strict=True)
        )
        write_rows(job.out / "exemplars.parquet", EXEMPLARS, rows)
        return {"photographs": len(ids)}
