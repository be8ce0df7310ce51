"""Which photographs a run writes questions for and scores. They are the same for all of its systems."""

from dataclasses import dataclass
from typing import Any, Literal

from vqg.storage.facts import SplitSize
from vqg.storage.parquet import read_rows
from vqg.storage.store import Artifact
from vqg.tasks.merge.records import first_by_hash
from vqg.tasks.train.learned import Learned

CaptionChoice = Literal["auto", "human", "generated"]


@dataclass(frozen=True)
class Scope:
    splits: tuple[str, ...] = ("test", "val")
    captions: CaptionChoice | None = None  # Set where captions are read. Human ones leave out photographs with none.
    max_photographs: int | None = None  # Of each dataset's split.
    inherited: Learned | None = None  # What a model to fine-tune trained on. No system is scored on those photographs.

    @property
    def settings(self) -> dict[str, Any]:
        settings: dict[str, Any] = {
            "generate.splits": self.splits,
            "generate.max_photographs": self.max_photographs,
            "captions": self.captions,
        }
        if self.inherited:
            settings["what train.init_from trained on"] = self.inherited.digest[:12]
        return settings

    def caption_kind(self, merged: Artifact, dataset: str) -> str | None:
        """`auto` takes human captions where at least half of a dataset's evaluation photographs have one."""
        if self.captions != "auto":
            return self.captions
        splits = [row for row in merged.facts["splits"] if row["dataset"] == dataset and row["split"] != "train"]
        captioned, images = sum(row["captioned"] for row in splits), sum(row["images"] for row in splits)
        return "human" if captioned and 2 * captioned >= images else "generated"

    def tables(self, merged: Artifact) -> list[SplitSize]:
        """Each dataset's split, with its sizes."""
        return [row for row in merged.facts["splits"] if row["split"] in self.splits]

    def rows(self, merged: Artifact, dataset: str, split: str) -> list[dict[str, Any]]:
        """The rows of images.parquet."""
        rows = read_rows(merged / "images.parquet", dataset=dataset, split=split)
        kept = first_by_hash({row["sha256"] for row in rows}, self.max_photographs)
        if self.inherited:
            kept -= self.inherited.among(merged)
        needs_caption = self.caption_kind(merged, dataset) == "human"
        return [row for row in rows if row["sha256"] in kept and (row["captioned"] or not needs_caption)]

    def all_rows(self, merged: Artifact) -> list[dict[str, Any]]:
        return [row for table in self.tables(merged) for row in self.rows(merged, table["dataset"], table["split"])]

    def references(self, merged: Artifact, dataset: str, split: str) -> dict[str, list[str]]:
        """The human questions, by image id."""
        references: dict[str, list[str]] = {row["image_id"]: [] for row in self.rows(merged, dataset, split)}
        for row in read_rows(merged / "questions.parquet", ["image_id", "question"], dataset=dataset, split=split):
            if row["image_id"] in references:
                references[row["image_id"]].append(row["question"])
        return references
