"""Each system's questions under the one protocol."""

import logging
from abc import abstractmethod
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import Field

from vqg.storage.digests import digest_value
from vqg.storage.facts import Facts
from vqg.storage.parquet import read_rows
from vqg.storage.store import Artifact
from vqg.storage.workspace import Workspace
from vqg.tasks.features.stored import StoredPhotographs
from vqg.tasks.generate.scope import Scope
from vqg.tasks.generate.system import Description, System
from vqg.tasks.generate.written import read_written
from vqg.tasks.merge.records import stable_fraction
from vqg.tasks.merge.step import Merge
from vqg.tasks.score.cards import write_scores
from vqg.tasks.step import Found, Job, Settings, Step
from vqg.tasks.train.learned import Learned
from vqg_models.metrics.java import has_java
from vqg_models.metrics.named import all_metrics
from vqg_models.metrics.protocol import signature
from vqg_models.question import Question
from vqg_models.vision.reading import READING_VERSION

log = logging.getLogger(__name__)

WRONG_IMAGE_SAMPLES = 10
INPUT_VERSIONS = {"pictures": READING_VERSION}  # Of the metrics' inputs that no artifact's digest stands for.


class ScoreSettings(Settings):
    meteor: bool = True
    """Whether to compute METEOR, which needs Java."""
    grounding: bool = True
    """Whether to compute grounding, which downloads SigLIP (815 MB)."""
    min_images: int = Field(10, ge=2)
    """A dataset's split with fewer photographs is reported as too small, and not scored."""

    @property
    def with_meteor(self) -> bool:
        return self.meteor and has_java()


@dataclass(frozen=True)
class Entry:
    """One row of a table: a system's questions for the photographs of one dataset's split."""

    dataset: str
    split: str
    references: dict[str, list[str]]
    candidates: list[list[Question]]
    control: str | None = None
    captions: str | None = None
    sets: bool = False


class Scoring(Step):
    stage = "score"
    version = 2

    def __init__(self, name: str, settings: ScoreSettings, scope: Scope, merge: Merge, **needs: Step) -> None:
        self.score, self.scope, self.data, self.with_meteor = settings, scope, merge.data, settings.with_meteor
        values = settings.named("score") | scope.settings | {"score.meteor": self.with_meteor}
        self.without = () if settings.grounding else ("grounding",)
        for key, metric in all_metrics().items():
            if key not in self.without:
                inputs = {need: INPUT_VERSIONS.get(need) for need in metric.inputs}
                values[f"metric.{key}"] = [*metric.identity(key).values(), inputs]
        super().__init__(name, values, merge=merge, **needs)

    @abstractmethod
    def entries(self, job: Job, dataset: str, split: str, references: dict[str, list[str]]) -> Iterator[Entry]: ...

    @abstractmethod
    def labels(self, job: Job, entry: Entry) -> dict[str, Any]: ...

    def seen(self, job: Job) -> Container[str] | None:
        return None

    def build(self, job: Job) -> Facts:
        from vqg_models.metrics.scorer import score

        merged, seen, scored, too_few = job.found["merge"], self.seen(job), [], []
        stored = StoredPhotographs.of(self.data.library(job.workspace), job.found)
        for size in self.scope.tables(merged):
            dataset, split = size["dataset"], size["split"]
            references = self.scope.references(merged, dataset, split)
            table = {"dataset": dataset, "split": split, "n_images": len(references), "n_listed": size["listed"]}
            if len(references) < self.score.min_images:
                too_few.append(table)
                continue
            photographs = {one.id: one for one in stored.photographs(self.scope.rows(merged, dataset, split))}
            for entry in self.entries(job, dataset, split, references):
                card = score(
                    entry.candidates,
                    list(entry.references.values()),
                    seen,
                    self.with_meteor,
                    sets=entry.sets,
                    spread=job.spread,
                    photographs=[photographs[image_id] for image_id in entry.references],
                    cache=job.workspace.cache,
                    without=self.without,
                )
                result = self.labels(job, entry) | table | {"captions": entry.captions, "control": entry.control}
                result |= card.scores() | {"n_images": len(card), "signature": signature(self.with_meteor)}
                result |= {"intervals": card.intervals(), "photographs": digest_value(entry.references)[:12]}
                scored.append((result, entry.references, card))
        write_scores(job.out, scored)
        return {"results": [result for result, _, _ in scored], "too_few": too_few}


def training_questions(merged: Artifact, tables: Sequence[str]) -> set[str]:
    return {row["tokens"] for one in tables for row in read_rows(merged / f"{one}.parquet", ["tokens"], split="train")}


class Score(Scoring):
    """A system, and the same given the wrong photographs."""

    def __init__(self, system: System, settings: ScoreSettings, scope: Scope, merge: Merge) -> None:
        super().__init__(system.name, settings, scope, merge, generate=system)

    def inputs(self, workspace: Workspace, found: Found) -> dict[str, str]:
        return super().inputs(workspace, found) | {"system": found["generate"].address}

    def _system(self, job: Job) -> Description:
        return Description(**job.found["generate"].facts["system"])

    def labels(self, job: Job, entry: Entry) -> dict[str, Any]:
        system = self._system(job)
        labels: dict[str, Any] = {"model": system.model, "sampler": system.sampler, "seed": system.seed}
        asked = zip(entry.references, entry.candidates, strict=True)
        lacking = [image_id for image_id, own in asked if not any(question.tokens for question in own)]
        if lacking and not entry.control:
            labels["lacking"] = lacking
        return labels

    def seen(self, job: Job) -> Container[str] | None:
        system, merged = self._system(job), job.found["merge"]
        if not (system.several and system.seen):
            return None
        if self.scope.inherited:
            return Learned.from_merge(merged, unpictured="unpictured" in system.seen) | self.scope.inherited
        return training_questions(merged, system.seen)

    def entries(self, job: Job, dataset: str, split: str, references: dict[str, list[str]]) -> Iterator[Entry]:
        rows = read_written(job.found["generate"], dataset=dataset, split=split)
        if not rows:
            log.warning("%s has no questions for %s %s, and is left out of that table.", self.name, dataset, split)
            return
        captions, written = rows[0].captions, {row.image_id: row.questions for row in rows}
        own = [written[image_id] for image_id in references]
        yield Entry(dataset, split, references, own, captions=captions, sets=self._system(job).several)
        # Questions depend on their own photograph alone, so passing them on is feeding the model another one.
        order = sorted(references, key=lambda image_id: stable_fraction(image_id, "wrong-image"))
        other = dict(zip(order, order[1:] + order[:1], strict=True))
        wrong = [written[other[image_id]][:WRONG_IMAGE_SAMPLES] for image_id in references]
        yield Entry(dataset, split, references, wrong, "wrong-image", captions)

    def build(self, job: Job) -> Facts:
        system = self._system(job)
        facts = super().build(job) | {"generate": job.found["generate"].address, "seen": system.seen}
        if system.train:
            facts["train"] = system.train
        return facts | {"settings": system.settings | {"data": job.found["merge"].digest[:6]}}
