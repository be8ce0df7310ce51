"""A run's artifacts as the training data that generators take."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from vqg.storage.parquet import read_rows
from vqg.tasks.features.stored import StoredPhotographs
from vqg.tasks.merge.library import Library
from vqg.tasks.merge.records import style_of
from vqg.tasks.step import Found
from vqg.tasks.train.learned import Learned
from vqg.tasks.train.subset import learning_rows
from vqg.tasks.vocab import word_counts
from vqg_models.generators.training import Example
from vqg_models.photograph import Photograph
from vqg_models.question import Question


class RunData:
    """Photographs are numbered by split and then by digest. The test split is never read."""

    def __init__(
        self,
        found: Found,
        library: Library,
        *,
        bound: int | None = None,
        human_captions: bool = True,
        inherited: Learned | None = None,
    ) -> None:
        self.found, self.merged, self.human_captions = found, found["merge"], human_captions
        self.stored = StoredPhotographs.of(library, found)
        train, val = (learning_rows(self.merged, split, bound) for split in ("train", "val"))
        if inherited:  # What the parent trained on cannot tell when to stop.
            seen = inherited.among(self.merged)
            val = [row for row in val if row["sha256"] not in seen] or val
        self.rows = [*_once_each(train), *_once_each(val)]
        self.training_count = len(_once_each(train))
        self.number = {row["sha256"]: number for number, row in enumerate(self.rows)}
        self.number_of = {row["image_id"]: self.number[row["sha256"]] for row in train + val}
        self.photographs: Sequence[Photograph] = self.stored.photographs(self.rows)

    def questions(self, split: str) -> list[Example]:
        rows = self._texts("questions", split)
        return [Example(self.number_of[row["image_id"]], _question(row), row["tokens"]) for row in rows]

    def captions(self, split: str) -> list[Example]:
        if not self.human_captions:
            return []
        rows = self._texts("captions", split)
        return [
            Example(self.number_of[row["image_id"]], Question(row["caption"], "caption"), row["tokens"]) for row in rows
        ]

    def _texts(self, table: str, split: str) -> list[dict[str, str]]:
        if split not in ("train", "val"):
            raise ValueError(f"Training sees the splits train and val, not {split}.")
        rows = read_rows(self.merged / f"{table}.parquet", split=split)
        return [row for row in rows if row["image_id"] in self.number_of]

    def unpictured(self) -> list[Example]:
        rows, number = read_rows(self.merged / "unpictured.parquet"), dict[str, int]()
        return [Example(number.setdefault(row["image_id"], len(number)), _question(row), row["tokens"]) for row in rows]

    def features(self, name: str, rows: Sequence[int] | None = None) -> np.ndarray:
        chosen = self.rows if rows is None else [self.rows[row] for row in rows]
        return self.stored.read(name, [row["sha256"] for row in chosen])

    def word_counts(self, *sources: str) -> Counter[str]:
        return word_counts(self.found["vocab"], *sources)

    def exemplars(self) -> list[list[list[int]]]:
        rows = read_rows(self.found["exemplars"] / "exemplars.parquet")
        return [[[self.number[sha] for sha in row[kind]] for kind in ("supporting", "contrasting")] for row in rows]

    @cached_property
    def styles(self) -> list[str]:
        trained_on = (row for row in self.merged.facts["splits"] if row["split"] == "train" and row["images"])
        return sorted({style_of(row["dataset"]) for row in trained_on})


def _question(row: dict[str, str]) -> Question:
    return Question(row["question"], row["style"], row["answer"])


def _once_each(rows: list[dict[str, str]]) -> list[dict[str, str]]:
    by_digest = {row["sha256"]: row for row in rows}
    return [by_digest[digest] for digest in sorted(by_digest)]
