"""Each system's questions under the one protocol."""

import logging
from abc import abstractmethod
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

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
from vqg.tasks.score.cards import row_key, write_scores
from vqg.tasks.score.labelling import Labelling, labelling_signature, takes_part
from vqg.tasks.step import Found, Job, Settings, Step
from vqg.tasks.train.learned import MODEL, Learned
from vqg_models.errors import VqgError
from vqg_models.metrics.java import has_java
from vqg_models.metrics.labeller import Labeller
from vqg_models.metrics.named import all_metrics, model_labelled
from vqg_models.metrics.protocol import signature
from vqg_models.question import Question, texts_of
from vqg_models.recipe import stored_recipe
from vqg_models.vision.reading import READING_VERSION

log = logging.getLogger(__name__)

WRONG_IMAGE_SAMPLES = 10
FOR_JUDGE = ("judge", "judged_photographs", "judged_questions", "judged_singly", "challenge")
INPUT_VERSIONS = {"pictures": READING_VERSION}  # Of the metrics' inputs that no artifact's digest stands for.


class ScoreSettings(Settings):
    meteor: bool = True
    """Whether to compute METEOR, which needs Java."""
    grounding: bool = True
    """Whether to compute grounding, which downloads SigLIP (815 MB)."""
    min_images: int = Field(10, ge=2)
    """A dataset's split with fewer photographs is reported as too small, and not scored."""
    judge: str | None = Field(None, pattern=r"\S")
    """The chat model that labels every system's questions, for [Good % and False %](metrics.md#a-judges-labels)."""
    judged_photographs: int = Field(100, ge=2)
    """The judge labels at most this many photographs of each dataset's split. Each is a request for every row."""
    judged_questions: int = Field(5, ge=1, le=WRONG_IMAGE_SAMPLES)
    """The judge labels at most this many of a photograph's questions, from the first."""
    judged_singly: bool = False
    """For a [judge too small](metrics.md#small-judges) to write a list: two requests a question, for a yes or a no."""
    challenge: Literal["cider", "good"] = "cider"
    """Which score decides a [challenge](champions.md#challenges). `good` needs a judge."""

    @model_validator(mode="after")
    def _check_judge(self) -> Self:
        for name in FOR_JUDGE:
            if not self.judge and getattr(self, name) != type(self).model_fields[name].default:
                raise VqgError(f"score.{name}={getattr(self, name)} needs a judge. Name one with score.judge=NAME.")
        if self.challenge == "good" and self.judged_photographs < self.min_images:
            raise VqgError(f"A challenge takes {self.min_images} photographs. Raise score.judged_photographs to that.")
        return self

    @property
    def labeller(self) -> Labeller | None:
        if not self.judge:
            return None
        return Labeller(self.judge, self.judged_photographs, self.judged_questions, self.judged_singly)

    @property
    def decider(self) -> Labeller | None:
        """The one that decides challenges in CIDEr's place, if any does."""
        return self.labeller if self.challenge == "good" else None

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
    rows_a_table: ClassVar[int]  # At most.

    def __init__(self, name: str, settings: ScoreSettings, scope: Scope, merge: Merge, **needs: Step) -> None:
        self.score, self.scope, self.data, self.with_meteor = settings, scope, merge.data, settings.with_meteor
        values = settings.named("score", *FOR_JUDGE) | scope.settings | {"score.meteor": self.with_meteor}
        self.chat_models = (settings.judge,) if settings.judge else ()
        self.without = [] if settings.grounding else ["grounding"]
        if settings.judge:
            values |= settings.named("score", "meteor", "challenge")
        else:
            self.without += model_labelled()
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

    def inputs(self, workspace: Workspace, found: Found) -> dict[str, str]:
        inputs, labeller = super().inputs(workspace, found), self.score.labeller
        return inputs | {"labelling": labelling_signature(labeller, workspace)} if labeller else inputs

    def is_self_judged(self, job: Job, judge: str) -> bool:
        return False

    def requests(self, merged: Artifact) -> int:
        if not (labeller := self.score.labeller):
            return 0
        sizes = [len(self.scope.rows(merged, one["dataset"], one["split"])) for one in self.scope.tables(merged)]
        judged = [min(size, labeller.photographs) for size in sizes if size >= self.score.min_images]
        return self.rows_a_table * sum(judged) * labeller.requests

    def expired(self, workspace: Workspace, artifact: Artifact) -> str | None:
        failed = sum(len(result.get("unlabelled", ())) for result in artifact.facts["results"])
        return f"{failed:,} of its requests for labels failed" if failed and self.retries else None

    def build(self, job: Job) -> Facts:
        from vqg_models.metrics.scorer import score

        labeller = self.score.labeller
        labelling = Labelling(labeller, job.workspace, job.runtime()) if labeller else None
        merged, seen, scored, too_few = job.found["merge"], self.seen(job), [], []
        stored = StoredPhotographs.of(self.data.library(job.workspace), job.found)
        for size in self.scope.tables(merged):
            dataset, split = size["dataset"], size["split"]
            references = self.scope.references(merged, dataset, split)
            table = {"dataset": dataset, "split": split, "n_images": len(references), "n_listed": size["listed"]}
            if len(references) < self.score.min_images:
                too_few.append(table)
                continue
            by_id = {one.id: one for one in stored.photographs(self.scope.rows(merged, dataset, split))}
            for entry in self.entries(job, dataset, split, references):
                photographs = [by_id[image_id] for image_id in entry.references]
                labels, judged = None, dict[str, Any]()
                if labelling:
                    name = " ".join(filter(None, (self.name, entry.control, dataset, split)))
                    asked, key = list(map(texts_of, entry.candidates)), row_key(dataset, split, entry.control)
                    labels, judged = labelling.of(name, photographs, asked, key)
                    judged["self_judged"] = self.is_self_judged(job, labelling.labeller.judge)
                only_labelled = entry.control == "references"  # They cannot be scored against themselves.
                card = score(
                    entry.candidates,
                    list(entry.references.values()),
                    seen,
                    self.with_meteor and not only_labelled,
                    sets=entry.sets,
                    spread=job.spread,
                    photographs=photographs,
                    cache=job.workspace.cache,
                    labels=labels,
                    without=all_metrics().keys() - model_labelled() if only_labelled else self.without,
                )
                result = self.labels(job, entry) | table | {"captions": entry.captions, "control": entry.control}
                result |= card.scores() | {"n_images": len(photographs), "signature": signature(self.with_meteor)}
                result |= {"intervals": card.intervals(), "photographs": digest_value(entry.references)[:12]}
                scored.append((result | judged, entry.references, card))
        write_scores(job.out, scored)
        facts: Facts = {"results": [result for result, _, _ in scored], "too_few": too_few}
        if labelling:
            labelling.save(job.out)
            facts["used"] = dict(labelling.chat.used)
        return facts


def training_questions(merged: Artifact, tables: Sequence[str]) -> set[str]:
    return {row["tokens"] for one in tables for row in read_rows(merged / f"{one}.parquet", ["tokens"], split="train")}


class Score(Scoring):
    """A system, and the same given the wrong photographs."""

    rows_a_table = 2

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

    def is_self_judged(self, job: Job, judge: str) -> bool:
        """Of another program's file, only the name is known."""
        system = self._system(job)
        trained = job.workspace.store.at(system.train) if system.train else None
        return takes_part(judge, stored_recipe(trained / MODEL)) if trained else system.model == judge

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
