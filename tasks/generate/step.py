"""A model's questions under one sampler, for every evaluation photograph."""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from pydantic import Field

from vqg.storage.facts import Facts
from vqg.storage.files import read_json, write_json
from vqg.storage.parquet import read_rows
from vqg.storage.store import Artifact
from vqg.storage.workspace import Workspace
from vqg.tasks.features.stored import StoredPhotographs, by_encoder
from vqg.tasks.generate.scope import Scope
from vqg.tasks.generate.system import Description, System
from vqg.tasks.generate.written import QUESTIONS, Written, read_written, write_written
from vqg.tasks.merge.records import style_of
from vqg.tasks.progress import progress
from vqg.tasks.step import Device, Found, Job, Settings, Step, runtime_in
from vqg.tasks.train.step import MODEL, Train
from vqg_models.chat.chat import BadReply
from vqg_models.chat.part import used_in
from vqg_models.errors import VqgError
from vqg_models.judges.chat import ChatJudge
from vqg_models.question import Question
from vqg_models.recipe import Recipe
from vqg_models.request import Request
from vqg_models.samplers import Choosing, Sampler
from vqg_models.streams import chunks

if TYPE_CHECKING:
    from vqg_models.model import Model

log = logging.getLogger(__name__)

NAMED_FAILURES = 10
SHARD_QUESTIONS = 50_000
SHARD_PHOTOGRAPHS = 128


class GenerateSettings(Settings):
    samplers: list[str] | None = Field(None, min_length=1)
    """Samplers by name. Each model takes those that it can use. By default each model's own."""
    splits: list[Literal["val", "test"]] = Field(["val", "test"], min_length=1)
    """The splits to write questions for and score. Use `[val]` while you tune."""
    max_photographs: int | None = Field(None, ge=2)
    """Score at most this many photographs of each dataset's split, the same for every system."""
    premise_check: bool = True
    """Whether the models that have a judge, such as the premise check, use it. `vqg ask` has its own switch."""


class Saved(TypedDict):
    """A finished shard."""

    questions: list[list[Question]]
    failed: dict[str, str]
    used: dict[str, int]


@dataclass(frozen=True)
class Shard:
    model: Path
    model_digest: str
    device: Device
    servers: tuple[tuple[str, str], ...]  # A worker takes their key from its own environment.
    request: Request
    stored: StoredPhotographs
    rows: list[dict[str, Any]]

    def write(self) -> Saved:
        model = _model(self.model, self.model_digest, self.stored.library.workspace.root, self.device, self.servers)
        before, saved = used_in(model.runtime), Saved(questions=[], failed={}, used={})
        for row, own in zip(self.rows, model.stream(self.stored.photographs(self.rows), self.request), strict=True):
            if isinstance(own, BadReply):
                saved["failed"][row["image_id"]] = str(own)
            saved["questions"].append([] if isinstance(own, BadReply) else own)
        saved["used"] = dict(used_in(model.runtime) - before)
        return saved


@lru_cache(maxsize=1)
def _model(folder: Path, digest: str, workspace: Path, device: Device, servers: tuple[tuple[str, str], ...]) -> "Model":
    from vqg_models.model import Model

    return Model.load(folder, runtime_in(Workspace(workspace), device, dict(servers)))


def _written(rows: list[dict[str, Any]], shard: Path) -> Iterator[Written]:
    for row, fields in zip(rows, read_json(shard)["questions"], strict=True):
        yield Written(row["dataset"], row["split"], row["image_id"], row["captions"], list(map(Question._make, fields)))


def writing_settings(recipe: Recipe, sampler: Sampler, *, judged: bool) -> dict[str, Any]:
    """What decides a photograph's questions, beside the model's files and the sampler's name."""
    settings = recipe.generator.decoding_identity() | {"sampler.version": sampler.version}
    if isinstance(sampler, Choosing):
        settings |= sampler.selector.identity("selector")
        if judged and recipe.judge:
            settings |= recipe.judge_identity()
    return settings


class Generate(System):
    shortcuts = ("longer",)

    def __init__(self, train: Train, sampler: Sampler, scope: Scope, longer: Step | None, *, judged: bool) -> None:
        """`longer` is a sampler whose first questions are this one's, which saves writing them again."""
        generator = train.generator
        self.train, self.sampler = train, sampler
        self.scope = scope if generator.needs.captions else replace(scope, captions=None)
        self.judged = judged
        self.chat_models = tuple(one.base for one in train.recipe.chat_generators())
        self.requests_each = len(self.chat_models)  # For a photograph.
        if judged and isinstance(sampler, Choosing) and isinstance(judge := train.recipe.judge, ChatJudge):
            self.chat_models += (judge.base,)
            self.requests_each += judge.requests(sampler.count)
        settings = self.scope.settings | writing_settings(train.recipe, sampler, judged=judged)
        needs = {role: train.needs[role] for role in ("merge", *generator.needs.encoders)}
        super().__init__(f"{train.name} {sampler.name}", settings, train=train, longer=longer, **needs)

    def inputs(self, workspace: Workspace, found: Found) -> dict[str, str]:
        inputs = by_encoder({role: artifact for role, artifact in found.items() if role not in self.shortcuts})
        return inputs | {"training": found["train"].address}  # Its facts name the training, whose twin may exist.

    def expired(self, workspace: Workspace, artifact: Artifact) -> str | None:
        failed = artifact.facts.get("failed")
        return f"the replies for {len(failed):,} photographs failed" if failed and self.retries else None

    def requests(self, merged: Artifact) -> int:
        each = 0 if "longer" in self.needs else self.requests_each
        return each and each * len(self.scope.all_rows(merged))

    def build(self, job: Job) -> Facts:
        if longer := job.found.get("longer"):
            rows = [replace(one, questions=one.questions[: self.sampler.count]) for one in read_written(longer)]
            write_written(job.out / QUESTIONS, rows)
            facts = Facts(photographs=len(rows))
            if "failed" in longer.facts:
                facts["failed"] = longer.facts["failed"]
        else:
            facts = self._write(job)
        return facts | {"system": asdict(self._description(job.found["train"]))}

    def _description(self, trained: Artifact) -> Description:
        settings = {name: value for name, value in trained.identity.settings.items() if name != "seed"}
        seen = ["questions", "unpictured"] if self.train.generator.needs.unpictured else ["questions"]
        return Description(
            self.train.model,
            self.sampler.name,
            several=self.sampler.count > 1,
            seed=self.train.conditions.seed,
            seen=seen,
            train=trained.address,
            settings=settings | {"features": trained.facts["features"]},
        )

    def _write(self, job: Job) -> Facts:
        groups = self._groups(job.found["merge"])
        paths = [job.work / f"part-{number}.json" for number in range(len(groups))]
        waiting = [number for number, path in enumerate(paths) if not path.exists() or read_json(path)["failed"]]
        failed, used = dict[str, str](), Counter[str]()
        with progress(str(self), sum(len(groups[number]) for number in waiting)) as advance:
            shards = [self._shard(job, groups[number]) for number in waiting]
            for number, saved in zip(waiting, job.spread(Shard.write, shards), strict=True):
                write_json(paths[number], saved)
                failed |= saved["failed"]
                used.update(saved["used"])
                advance(len(saved["questions"]))
        write_written(job.out / QUESTIONS, chain.from_iterable(map(_written, groups, paths)))
        facts = Facts(photographs=sum(map(len, groups)))
        if used:
            facts["used"] = dict(used)
        if failed:
            facts["failed"] = failed
            self._tell(failed, len({row["image_id"] for group in groups for row in group}))
        return facts

    def _tell(self, failed: dict[str, str], photographs: int) -> None:
        named = "".join(f"\n  {image_id}: {reason}" for image_id, reason in islice(failed.items(), NAMED_FAILURES))
        if len(failed) == photographs:
            raise VqgError(f"{self}: no photograph got a usable reply. Try another model, or `vqg ask` on one.{named}")
        log.warning(
            "%s: %s of %s photographs got no usable reply, which counts against its scores. The next run asks for "
            "them again, and this step's manifest names them all.%s",
            *(self, f"{len(failed):,}", f"{photographs:,}", named),
        )

    def _shard(self, job: Job, rows: list[dict[str, Any]]) -> Shard:
        trained, conditions = job.found["train"], self.train.conditions
        request = Request(self.sampler, style_of(rows[0]["dataset"]), conditions.seed, judged=self.judged)
        stored = StoredPhotographs.of(conditions.data.library(job.workspace), job.found)
        servers = tuple(job.runtime().servers.items())
        return Shard(trained / MODEL, trained.digest, conditions.device, servers, request, stored, rows)

    def _groups(self, merged: Artifact) -> list[list[dict[str, Any]]]:
        """The photographs to write for, in shards of one dataset each."""
        first_captions: dict[str, str] = {}
        if self.scope.captions:
            for row in read_rows(merged / "captions.parquet", ["image_id", "caption"]):
                first_captions.setdefault(row["image_id"], row["caption"])
        datasets: dict[str, list[dict[str, Any]]] = {}
        for row in self.scope.all_rows(merged):
            row["captions"] = self.scope.caption_kind(merged, row["dataset"])
            if row["captions"] == "human":
                row["caption"] = first_captions[row["image_id"]]
            datasets.setdefault(row["dataset"], []).append(row)
        size = min(SHARD_PHOTOGRAPHS, max(1, SHARD_QUESTIONS // self.sampler.count))
        return [group for rows in datasets.values() for group in chunks(rows, size)]
