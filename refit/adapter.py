"""Teaches `starter`'s adapter: first to imitate examples.jsonl, and then to prefer the questions labelled good."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, softplus

from refit.photographs import Embeddings
from refit.texts import Labelled, read_labels, read_lines
from vqg_models.generators.vlm.prompts import TUNED, instruction
from vqg_models.generators.vlm.recipes import STARTER_ADAPTER
from vqg_models.generators.vlm.tuning import Lesson, Tuner
from vqg_models.question import NATURAL

log = logging.getLogger(__name__)

PREFERRING = replace(STARTER_ADAPTER, batch_size=4, learning_rate=6e-4)
MOST_GOOD, MOST_BAD = 8, 7  # Of a photograph's questions.
SHARPNESS = 2.0  # A gap of one nat a token, between a good question and a bad one, is this many logits.


@dataclass(frozen=True)
class Contrast(Lesson):
    worse: list[list[int]] = field(default_factory=list)


class Preferrer(Tuner):
    """Beside imitating the good questions, it makes each likelier, token for token, than each bad one."""

    def _loss(self, lessons: Sequence[Any]) -> Tensor:
        trees, wanted, questions = [], [], list[list[int]]()
        for lesson, picture in zip(lessons, self._pictures([one.photograph for one in lessons]), strict=True):
            own = lesson.questions + lesson.worse
            trees.append(self.language.tree(picture, instruction(TUNED[lesson.style], lesson.caption, lesson.about)))
            wanted.append([node for tokens in own for node in trees[-1].branch(tokens[:-1])])
            questions += own
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.mixed):
            logits = self.language(trees, wanted)
        targets = torch.tensor([token for tokens in questions for token in tokens], device=self.device)
        losses = iter(cross_entropy(logits.float(), targets, reduction="none").split(list(map(len, questions))))
        total = torch.zeros((), device=self.device)
        for lesson in lessons:
            good = [next(losses) for _ in lesson.questions]
            total = total + torch.cat(good).sum()
            if bad := [next(losses).mean() for _ in lesson.worse]:
                gaps = torch.stack([one.mean() for one in good])[:, None] - torch.stack(bad)
                total = total + len(lesson) * softplus(SHARPNESS * gaps).mean()
        return total


def imitate(embeddings: Embeddings, folder: Path) -> None:
    examples = read_lines("examples.jsonl")
    pictures: Any = embeddings.numbered([example["image"] for example in examples])
    tuner = Tuner(STARTER_ADAPTER, pictures, 0, torch.device(embeddings.device))
    lessons = [_lesson(tuner, row, example) for row, example in enumerate(examples)]
    log.info("The adapter imitates with a loss of %.3f.", tuner.train_epoch(lessons, 0)["train_loss"])
    tuner.adapter.save(folder, torch.float16)


def prefer(embeddings: Embeddings, number: int, earlier: Path, folder: Path) -> None:
    """Goes on from the `earlier` adapter, with the labels that its own questions got in the round of this number."""
    labelled = [one for one in read_labels() if one.round == number and _good_and_bad(one)[0]]
    # Captions, topics and the literal style are rehearsed, or they would be forgotten.
    steered = [example for example in read_lines("examples.jsonl") if set(example) != {"image", "questions"}]
    pictures: Any = embeddings.numbered([one.image for one in labelled] + [example["image"] for example in steered])
    tuner = Preferrer(PREFERRING, pictures, 0, torch.device(embeddings.device))
    tuner.adapter.load(earlier)
    lessons = []
    for row, one in enumerate(labelled):
        good, bad = _good_and_bad(one)
        lessons.append(Contrast(row, NATURAL, _encoded(tuner, good), one.caption, worse=_encoded(tuner, bad)))
    lessons += [_lesson(tuner, row, example) for row, example in enumerate(steered, len(labelled))]
    log.info("The adapter prefers with a loss of %.3f.", tuner.train_epoch(lessons, 0)["train_loss"])
    tuner.adapter.save(folder, torch.float16)


def _lesson(tuner: Tuner, row: int, example: dict[str, Any]) -> Contrast:
    """A line of examples.jsonl, which has no worse questions."""
    style, caption, about = example.get("style", NATURAL), example.get("caption"), example.get("about", "")
    return Contrast(row, style, _encoded(tuner, example["questions"]), caption, about)


def _good_and_bad(labelled: Labelled) -> tuple[list[str], list[str]]:
    if labelled.style != NATURAL:
        return labelled.written, []
    good = [text for text, label in labelled.questions.items() if label == "G"]
    bad = [text for text, label in labelled.questions.items() if label != "G"]
    return (labelled.written + good)[:MOST_GOOD], bad[:MOST_BAD]


def _encoded(tuner: Tuner, texts: list[str]) -> list[list[int]]:
    return [tuner.language.encode(f" {text}") for text in texts]
