"""Teaches `starter`'s adapter from examples.jsonl."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from refit.photographs import Embeddings, read_lines
from vqg_models.generators.vlm.recipes import STARTER_ADAPTER
from vqg_models.generators.vlm.tuning import Lesson, Tuner

log = logging.getLogger(__name__)


class _Pictures:
    def __init__(self, embeddings: Embeddings, image_ids: list[str]) -> None:
        self.embeddings, self.image_ids = embeddings, image_ids

    def features(self, name: str, rows: Sequence[int]) -> np.ndarray:
        return np.stack([self.embeddings.of(self.image_ids[row]) for row in rows])


def fit_adapter(embeddings: Embeddings, folder: Path) -> None:
    examples = read_lines("examples.jsonl")
    image_ids = [example["image"] for example in examples]
    embeddings.prepare(image_ids)
    pictures: Any = _Pictures(embeddings, image_ids)
    tuner = Tuner(STARTER_ADAPTER, pictures, 0, torch.device(embeddings.device))
    lessons = []
    for row, example in enumerate(examples):
        questions = [tuner.language.encode(f" {text}") for text in example["questions"]]
        style, caption, about = example.get("style", "natural"), example.get("caption"), example.get("about", "")
        lessons.append(Lesson(row, style, questions, caption, about))
    for epoch in range(STARTER_ADAPTER.epochs):
        log.info("adapter, epoch %d: loss %.3f", epoch + 1, tuner.train_epoch(lessons, epoch)["train_loss"])
    tuner.adapter.save(folder, torch.float16)
