"""The generate stage: one sampler's questions for every evaluation photograph."""

from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from vqg.storage.files import read_json, write_json
from vqg.storage.store import Artifact
from vqg.storage.workspace import Workspace
from vqg.tasks.features.step import FILE, by_encoder
from vqg.tasks.generate.captions import CaptionChoice, caption_kind, human_captions
from vqg.tasks.merge.records import stable_fraction, style_of
from vqg.tasks.progress import progress
from vqg.tasks.step import Device, Found, Job, Settings, Step
from vqg.tasks.train.step import MODEL, PLACE, Train
from vqg_models.samplers import Sampler
from vqg_models.streams import chunks

if TYPE_CHECKING:
    from vqg_models.generators.recurrent.writer import Writer

GENERATED = {"dataset": str, "split": str, "image_id": str, "captions": str, "questions": list[str]}
QUESTIONS = "questions.parquet"
SHARD_QUESTIONS = 50_000


class GenerateSettings(Settings):
    samplers: list[str] | None = Field(None, min_length=1)
    """Samplers by name. Each model takes those that it can use. By default each model's own."""
    splits: list[Literal["val", "test"]] = Field(["val", "test"], min_length=1)
    """The splits to write questions for and score. Use `[val]` while you tune."""


@dataclass(frozen=True)
class Shard:
    model: Path
    model_digest: str
    features: dict[str, tuple[Path, str]]  # By cue: the file and the array in it.
    device: Device
    sampler: Sampler
    seed: int
    style: str
    ids: list[str]
    captions: list[list[str] | None]

    def write(self) -> list[list[str]]:
        from vqg_models.generators.recurrent.writer import Request

        arrays = {cue: _feature_file(path).read(name, self.ids) for cue, (path, name) in self.features.items()}
        return _writer(self.model, self.model_digest, self.device).write(
            arrays, Request(self.sampler, self.style, self.seed), self.captions
        )


@lru_cache(maxsize=1)
def _writer(folder: Path, digest: str, device: Device) -> "Writer":
    from vqg_models.devices import choose_device
    from vqg_models.generators.recurrent.weights import Model
    from vqg_models.generators.recurrent.writer import Writer

    return Writer(Model.load(folder, choose_device(device)))


@lru_cache(maxsize=2)
def _feature_file(path: Path) -> Any:
    from vqg.storage.feature_files import FeatureFile

    return FeatureFile(path)


class Generate(Step):
    stage = "generate"
    shortcuts = ("longer",)

    def __init__(
        self, train: Train, sampler: Sampler, settings: GenerateSettings, captions: CaptionChoice, longer: Step | None
    ) -> None:
        """`longer` is a sampler whose first questions are this one's, which saves writing them again."""
        self.train, self.sampler, self.splits = train, sampler, sorted({str(split) for split in settings.splits})
        self.captions = captions if train.recipe.reads_captions else None
        super().__init__(
            f"{train.name} {sampler.name}",
            {"generate.splits": self.splits, "captions": self.captions},
            train=train,
            longer=longer,
            **{role: train.needs.get(role) for role in ("merge", "features", PLACE)},
        )

    def inputs(self, workspace: Workspace, found: Found) -> dict[str, str]:
        return by_encoder({role: artifact for role, artifact in found.items() if role not in self.shortcuts})

    def build(self, job: Job) -> dict[str, Any]:
        from vqg.storage.parquet import RowWriter, read_rows, write_rows

        if "longer" in job.found:
            rows = read_rows(job.found["longer"] / QUESTIONS)
            write_rows(
                job.out / QUESTIONS,
                GENERATED,
                (row | {"questions": row["questions"][: self.sampler.count]} for row in rows),
            )
            return {"photographs": len(rows)}
        groups = self._groups(job.found["merge"])
        saved = [job.work / f"shard-{number}.json" for number in range(len(groups))]
        waiting = [number for number, path in enumerate(saved) if not path.exists()]
        with progress(str(self), sum(len(groups[number]) for number in waiting)) as advance:
            shards = (self._shard(job.found, groups[number]) for number in waiting)
            for number, written in zip(waiting, job.spread(Shard.write, shards), strict=True):
                write_json(saved[number], written)
                advance(len(written))
        with RowWriter(job.out / QUESTIONS, GENERATED) as writer:
            for group, path in zip(groups, saved, strict=True):
                writer.write(row | {"questions": texts} for row, texts in zip(group, read_json(path), strict=True))
        return {"photographs": sum(map(len, groups))}

    def _shard(self, found: Found, group: list[dict[str, Any]]) -> Shard:
        features = {"image": (found["features"] / FILE, "vector")}
        features |= {"grid": (found["features"] / FILE, "grid")} if "grid" in self.train.recipe.cues else {}
        features |= {PLACE: (found[PLACE] / FILE, "vector")} if PLACE in found else {}
        ids, captions = [row["sha256"] for row in group], [row.get("caption") for row in group]
        style = style_of(group[0]["dataset"])
        model = found["train"]
        return Shard(
            model / MODEL,
            model.digest,
            features,
            self.train.device,
            self.sampler,
            self.train.seed,
            style,
            ids,
            captions,
        )

    def _groups(self, merged: Artifact) -> list[list[dict[str, Any]]]:
        """The photographs to write for, in shards of one dataset each."""
        from vqg.storage.parquet import read_rows

        human = human_captions(merged) if self.captions else {}
        datasets: dict[str, list[dict[str, Any]]] = {}
        for split in self.splits:
            for row in read_rows(merged / "images.parquet", split=split):
                row["captions"] = self.captions and caption_kind(merged, row["dataset"], self.captions)
                if row["captions"] == "human":
                    if not row["captioned"]:
                        continue
                    row["caption"] = human[row["image_id"]][0]
                datasets.setdefault(row["dataset"], []).append(row)
        size = min(256, max(1, SHARD_QUESTIONS // self.sampler.count))
        return [group for rows in datasets.values() for group in chunks(rows, size)]


def sample_questions(generated: Artifact, photographs: int = 4, each: int = 4) -> str:
    """A few photographs' commonest questions, to show at the end of a run."""
    from vqg.storage.parquet import read_rows

    rows = sorted(read_rows(generated / QUESTIONS), key=lambda row: stable_fraction(row["image_id"], "shown"))
    lines = [
        f"  {row['image_id']}: {'  '.join(text for text, _ in Counter[str](row['questions']).most_common(each))}"
        for row in rows[:photographs]
    ]
    return "\n".join([f"Sample questions from {generated.identity.name}:", *lines])
