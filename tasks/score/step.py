"""The score stage: each sampler's questions, and the controls, under the one protocol."""

import random
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field

from vqg.storage.digests import digest_value
from vqg.storage.store import Artifact
from vqg.tasks.generate.captions import CaptionChoice, caption_kind
from vqg.tasks.generate.step import QUESTIONS, Generate
from vqg.tasks.merge.records import stable_fraction, style_of
from vqg.tasks.step import Job, Settings, Step
from vqg_models.metrics.java import has_java
from vqg_models.metrics.protocol import METRICS, signature

if TYPE_CHECKING:
    from vqg_models.metrics.scorecard import Scorecard

WRONG_IMAGE_SAMPLES = 10
_TABLE = {"dataset": str, "split": str, "control": str}


class ScoreSettings(Settings):
    meteor: bool = True
    """Whether to compute METEOR, which needs Java."""
    min_images: int = Field(10, ge=2)
    """A dataset's split with fewer photographs is reported as too small, and not scored."""

    @property
    def with_meteor(self) -> bool:
        return self.meteor and has_java()


@dataclass(frozen=True)
class Table:
    """One system's questions for the photographs of one dataset's split."""

    dataset: str
    split: str
    references: dict[str, list[str]]
    candidates: list[list[str]]
    control: str | None = None
    captions: str | None = None
    sets: bool = False


class Scoring(Step):
    stage = "score"

    def __init__(
        self, name: str, settings: ScoreSettings, splits: list[str], captions: CaptionChoice | None, **needs: Step
    ) -> None:
        """`captions` is set when any model in the run reads them. Where they are human, every model is then scored
        on the photographs that have one, so that all are scored on the same.
        """
        self.score, self.splits, self.captions, self.with_meteor = settings, splits, captions, settings.with_meteor
        values = {"score.meteor": self.with_meteor, "generate.splits": splits, "captions": captions}
        super().__init__(name, settings.named("score") | values, **needs)

    def tables(self, job: Job, dataset: str, split: str, references: dict[str, list[str]]) -> Iterator[Table]:
        raise NotImplementedError

    def labels(self, job: Job, table: Table) -> dict[str, Any]:
        raise NotImplementedError

    def seen(self, job: Job) -> set[str] | None:
        return None

    def build(self, job: Job) -> dict[str, Any]:
        from vqg_models.metrics.scorer import score

        merged, seen = job.found["merge"], self.seen(job)
        results, cards, too_few = [], [], []
        for size in (row for row in merged.facts["splits"] if row["split"] in self.splits):
            dataset, split = size["dataset"], size["split"]
            references = references_of(merged, dataset, split, self.captions)
            if len(references) < self.score.min_images:
                too_few.append(
                    {"dataset": dataset, "split": split, "n_images": len(references), "n_listed": size["listed"]}
                )
                continue
            for table in self.tables(job, dataset, split, references):
                theirs = list(table.references.values())
                card = score(table.candidates, theirs, seen, self.with_meteor, table.sets, job.spread)
                cards.append((table, card))
                results.append(
                    self.labels(job, table)
                    | {"dataset": dataset, "split": split, "captions": table.captions, "control": table.control}
                    | card.scores()
                    | {"n_images": len(card), "n_listed": size["listed"], "signature": signature(self.with_meteor)}
                    | {"intervals": card.intervals(), "photographs": digest_value(table.references)[:12]}
                )
        _write(job.out, results, cards)
        return {"results": results, "too_few": too_few}


def training_questions(merged: Artifact, borrowed: bool) -> set[str]:
    """What counts as seen. For a model that borrows photographs, that includes the questions that lost their own."""
    from vqg.storage.parquet import read_rows

    names = ["questions", *["unpictured"] * borrowed]
    return {row["tokens"] for name in names for row in read_rows(merged / f"{name}.parquet", ["tokens"], split="train")}


def references_of(merged: Artifact, dataset: str, split: str, captions: CaptionChoice | None) -> dict[str, list[str]]:
    """The human questions of the photographs to score, by image id."""
    from vqg.storage.parquet import read_rows

    captioned_only = captions and caption_kind(merged, dataset, captions) == "human"
    images = read_rows(merged / "images.parquet", ["image_id", "captioned"], dataset=dataset, split=split)
    references: dict[str, list[str]] = {row["image_id"]: [] for row in images if row["captioned"] or not captioned_only}
    for row in read_rows(merged / "questions.parquet", ["image_id", "question"], dataset=dataset, split=split):
        references.get(row["image_id"], []).append(row["question"])
    return references


def _write(folder: Path, results: list[dict[str, Any]], cards: list[tuple[Table, "Scorecard"]]) -> None:
    from vqg.storage.parquet import RowWriter, write_rows

    metrics = [name for name in METRICS if any(name in result for result in results)]
    labels = {
        "model": str,
        "sampler": str,
        "seed": int,
        "captions": str,
        "n_images": int,
        "n_listed": int,
        "signature": str,
    }
    ends = {f"{name}{end}": float for name in metrics for end in ("", "_low", "_high")}
    write_rows(folder / "scores.parquet", _TABLE | labels | ends, map(flattened, results))
    columns = (
        _TABLE
        | {"image_id": str}
        | dict.fromkeys(metrics, float)
        | {f"{name}_statistics": list[float] for name in metrics}
    )
    with RowWriter(folder / "images.parquet", columns) as writer:
        for table, card in cards:
            values = {name: array.tolist() for name, array in card.per_photograph().items()}
            values |= {f"{name}_statistics": block.tolist() for name, block in card.blocks.items()}
            key = {"dataset": table.dataset, "split": table.split, "control": table.control or ""}
            writer.write(
                key | {"image_id": image_id} | {name: column[row] for name, column in values.items()}
                for row, image_id in enumerate(table.references)
            )


def flattened(result: dict[str, Any]) -> dict[str, Any]:
    """A result with each interval as two plain values."""
    ends = {
        f"{name}_{end}": value
        for name, interval in result["intervals"].items()
        for end, value in zip(("low", "high"), interval, strict=True)
    }
    return {name: value for name, value in result.items() if name != "intervals"} | ends


def read_scorecard(scored: Artifact, result: dict[str, Any]) -> "Scorecard":
    import numpy as np

    from vqg.storage.parquet import read_rows
    from vqg_models.metrics.scorecard import Scorecard

    names = list(result["intervals"])
    key = {"dataset": result["dataset"], "split": result["split"], "control": result["control"] or ""}
    rows = read_rows(scored / "images.parquet", [f"{name}_statistics" for name in names], **key)
    return Scorecard({name: np.array([row[f"{name}_statistics"] for row in rows]) for name in names})


class Score(Scoring):
    """A model under one sampler, and the same fed the wrong images."""

    def __init__(self, generate: Generate, settings: ScoreSettings, captions: CaptionChoice | None) -> None:
        needs = {"generate": generate, "train": generate.train, "merge": generate.needs["merge"]}
        super().__init__(generate.name, settings, generate.splits, captions, **needs)
        self.generate = generate

    def labels(self, job: Job, table: Table) -> dict[str, Any]:
        train = self.generate.train
        return {"model": train.model, "sampler": self.generate.sampler.name, "seed": train.seed}

    def seen(self, job: Job) -> set[str] | None:
        borrowed = bool(self.generate.train.recipe.borrows)
        return training_questions(job.found["merge"], borrowed) if self.generate.sampler.count > 1 else None

    def tables(self, job: Job, dataset: str, split: str, references: dict[str, list[str]]) -> Iterator[Table]:
        from vqg.storage.parquet import read_rows

        rows = {
            row["image_id"]: row for row in read_rows(job.found["generate"] / QUESTIONS, dataset=dataset, split=split)
        }
        captions = next(iter(rows.values()))["captions"]
        written = [rows[image_id]["questions"] for image_id in references]
        yield Table(dataset, split, references, written, None, captions, self.generate.sampler.count > 1)
        # Questions depend on their own photograph alone, so passing them on is feeding the model another one.
        order = sorted(references, key=lambda image_id: stable_fraction(image_id, "wrong-image"))
        other = dict(zip(order, order[1:] + order[:1], strict=True))
        wrong = [rows[other[image_id]]["questions"][:WRONG_IMAGE_SAMPLES] for image_id in references]
        yield Table(dataset, split, references, wrong, "wrong-image", captions)

    def build(self, job: Job) -> dict[str, Any]:
        trained = job.found["train"]
        settings = {name: value for name, value in trained.identity.settings.items() if name != "seed"}
        settings |= {"features": trained.facts["features"], "data": job.found["merge"].digest[:6]}
        addresses = {role: job.found[role].address for role in ("train", "generate", "merge")}
        return super().build(job) | addresses | {"settings": settings}


class Controls(Scoring):
    """The commonest training question, a random one, and one human against the others."""

    def labels(self, job: Job, table: Table) -> dict[str, Any]:
        return {"model": table.control, "sampler": None, "seed": None}

    def tables(self, job: Job, dataset: str, split: str, references: dict[str, list[str]]) -> Iterator[Table]:
        from vqg.storage.parquet import read_rows

        training = read_rows(job.found["merge"] / "questions.parquet", ["dataset", "tokens"], split="train")
        alike = [
            row["tokens"]
            for row in [one for one in training if style_of(one["dataset"]) == style_of(dataset)] or training
        ]
        ((commonest, _),) = Counter(alike).most_common(1)
        yield Table(dataset, split, references, [[commonest]] * len(references), "constant")
        yield Table(dataset, split, references, [[random.Random(one).choice(alike)] for one in references], "random")
        shuffled = {
            one: random.Random(one).sample(texts, len(texts)) for one, texts in references.items() if len(texts) > 1
        }
        if len(shuffled) >= self.score.min_images:
            others = {image_id: texts[1:] for image_id, texts in shuffled.items()}
            yield Table(dataset, split, others, [texts[:1] for texts in shuffled.values()], "human")

    def build(self, job: Job) -> dict[str, Any]:
        return super().build(job) | {"merge": job.found["merge"].address}
