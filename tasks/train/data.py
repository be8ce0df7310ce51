"""Turns a run's artifacts into what the training loop takes."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import torch

from vqg.storage.feature_files import FeatureFile
from vqg.storage.parquet import read_rows
from vqg.tasks.features.step import FILE
from vqg.tasks.merge.records import style_of
from vqg.tasks.step import Found
from vqg_models.generators.recurrent.training.examples import Photographs, Sentences
from vqg_models.generators.recurrent.weights import Model
from vqg_models.generators.recurrent.writer import Writer
from vqg_models.streams import chunks
from vqg_models.vocabulary import STYLES


@dataclass(frozen=True, slots=True)
class Text:
    photograph: int
    style: str
    tokens: str


class TrainingData:
    """The training and validation splits. Photographs are numbered in that order, and the test split is never read."""

    def __init__(self, found: Found) -> None:
        self.found, self.merged = found, found["merge"]
        images = {
            split: read_rows(self.merged / "images.parquet", ["image_id", "sha256"], split=split)
            for split in ("train", "val")
        }
        ids = {split: sorted({row["sha256"] for row in rows}) for split, rows in images.items()}
        self.ids, self.training_count = ids["train"] + ids["val"], len(ids["train"])
        self.number = {sha: number for number, sha in enumerate(self.ids)}
        self.number_of = {row["image_id"]: self.number[row["sha256"]] for rows in images.values() for row in rows}
        self.features = FeatureFile(found["features"] / FILE)

    def questions(self, split: str) -> list[Text]:
        rows = read_rows(self.merged / "questions.parquet", ["dataset", "image_id", "tokens"], split=split)
        return [Text(self.number_of[row["image_id"]], style_of(row["dataset"]), row["tokens"]) for row in rows]

    def captions(self, split: str) -> list[Text]:
        rows = read_rows(self.merged / "captions.parquet", ["image_id", "tokens"], split=split)
        return [Text(self.number_of[row["image_id"]], "caption", row["tokens"]) for row in rows]

    def unpictured(self) -> list[Text]:
        """Training questions whose photograph is missing. `photograph` numbers their rows."""
        rows, number = read_rows(self.merged / "unpictured.parquet", ["image_id", "tokens"]), dict[str, int]()
        return [Text(number.setdefault(row["image_id"], len(number)), "natural", row["tokens"]) for row in rows]

    @cached_property
    def vectors(self) -> dict[str, torch.Tensor]:
        files = {"image": self.features} | (
            {"place": FeatureFile(self.found["place"] / FILE)} if "place" in self.found else {}
        )
        return {cue: torch.from_numpy(file.read("vector", self.ids)) for cue, file in files.items()}

    def grid(self, rows: torch.Tensor) -> torch.Tensor:
        return torch.from_numpy(self.features.read("grid", [self.ids[row] for row in rows.tolist()]))

    def photographs(self, model: Model, only_generated: bool) -> Photographs:
        texts, first = {}, None
        if model.recipe.reads_captions:
            captions: list[list[list[str]]] = [[] for _ in self.ids]
            for text in () if only_generated else self.captions("train") + self.captions("val"):
                captions[text.photograph].append(list(map(sys.intern, text.tokens.split())))
            writer = Writer(model)
            for rows in chunks((row for row, own in enumerate(captions) if not own), 1024):
                for row, caption in zip(rows, writer.captions(self.vectors["image"][rows].numpy()), strict=True):
                    captions[row].append(caption)
            texts = model.encode_captions([caption for own in captions for caption in own])
            first = torch.tensor([0, *map(len, captions)]).cumsum(0)
        grid = self.grid if "grid" in model.recipe.cues else None
        return Photographs(self.vectors, grid, texts, first, self._exemplars(model))

    def _exemplars(self, model: Model) -> torch.Tensor | None:
        if "exemplars" not in self.found:
            return None
        rows = read_rows(self.found["exemplars"] / "exemplars.parquet")
        found = torch.tensor(
            [[[self.number[sha] for sha in row[kind]] for kind in ("supporting", "contrasting")] for row in rows]
        )
        if not model.recipe.random_exemplars:
            return found
        return (torch.arange(len(found))[:, None, None] + torch.randint(1, len(found), found.shape)) % len(found)


def sentences(model: Model, texts: Iterable[Text], styled: bool = False) -> Sentences:
    """With `styled`, each starts with its style's token even if the model's network takes none."""
    texts = list(texts)
    start = STYLES.__getitem__ if styled else model.start_token
    return Sentences.of(
        [model.vocabulary.encode(text.tokens.split()) for text in texts],
        [start(text.style) for text in texts],
        torch.tensor([text.photograph for text in texts], dtype=torch.long),
    )
