"""Trains the adapter. A photograph's questions are branches of one tree, so its prompt is computed once."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from vqg_models.chat.local_files import digest_of, weight_files
from vqg_models.devices import has_bfloat16
from vqg_models.generators.checkpoints import Tensors, resume_checkpoint, save_checkpoint
from vqg_models.generators.training import Epoch, Fitted, Training, TrainingData, check_finite, has_stalled
from vqg_models.generators.vlm.adapter import Adapter
from vqg_models.generators.vlm.language import Decoder, Language
from vqg_models.generators.vlm.plain import PlainDecoder, PlainProposer
from vqg_models.generators.vlm.prompts import TUNED, instruction
from vqg_models.generators.vlm.proposer import VlmProposer
from vqg_models.generators.vlm.settings import Lora
from vqg_models.model_card import read_card
from vqg_models.streams import chunks
from vqg_models.text import has_end_mark

QUESTIONS_A_TREE = 10
TREES_AT_ONCE = {"cpu": 4, "cuda": 16}  # Bounds memory. Their gradients add up to a batch's.
MAX_GRADIENT_NORM = 1.0


@dataclass(frozen=True)
class Lesson:
    """One photograph's questions in one style, as tokens."""

    photograph: int
    style: str
    questions: list[list[int]]
    caption: str | None = None
    about: str = ""

    def __len__(self) -> int:
        return sum(map(len, self.questions))


def _as_question(text: str) -> str:
    text = text.strip()
    return f"{text[:1].upper()}{text[1:]}{'' if has_end_mark(text) else '?'}"


def _end_at_their_mark(data: TrainingData) -> bool:
    """If every question ends at its first question mark, the model need not learn to end its turn."""
    texts = (_as_question(question.text) for question in data.questions("train"))
    return all(text.find("?") == len(text) - 1 for text in texts)


def lessons_of(data: TrainingData, split: str, language: Decoder, ending: list[int]) -> list[Lesson]:
    grouped: dict[tuple[int, str], list[list[int]]] = {}
    for question in data.questions(split):
        tokens = language.encode(language.lead + _as_question(question.text)) + ending
        grouped.setdefault((question.photograph, question.style), []).append(tokens)
    return [Lesson(*key, some) for key in sorted(grouped) for some in chunks(grouped[key], QUESTIONS_A_TREE)]


def summed_loss(language: Decoder, lessons: Sequence[Lesson], pictures: Iterable[np.ndarray]) -> Tensor:
    trees, wanted, targets = [], [], list[int]()
    for lesson, picture in zip(lessons, pictures, strict=True):
        tree = language.tree(picture, instruction(TUNED[lesson.style], lesson.caption, lesson.about))
        trees.append(tree)
        wanted.append([node for tokens in lesson.questions for node in tree.branch(tokens[:-1])])
        targets += [token for tokens in lesson.questions for token in tokens]
    logits = language(trees, wanted)
    return cross_entropy(logits.float(), torch.tensor(targets, device=logits.device), reduction="sum")


class Tuner:
    """Losses are in nats a token. Each epoch seeds itself, so a resumed run repeats an unbroken one."""

    def __init__(self, recipe: Lora, data: TrainingData, seed: int, device: torch.device) -> None:
        self.recipe, self.data, self.seed, self.device = recipe, data, seed, device
        self.mixed = recipe.precision == "auto" and has_bfloat16(device)
        kind = PlainDecoder if recipe.plain else Language
        self.language: Decoder = kind(recipe.base, device, torch.bfloat16 if self.mixed else torch.float32)
        self.trees_at_once = 1 if recipe.plain else TREES_AT_ONCE[device.type]
        torch.manual_seed(seed)
        self.adapter = Adapter(self.language, recipe)
        self.optimizer = torch.optim.AdamW(self.adapter.parameters, weight_decay=recipe.weight_decay, fused=True)

    def _pictures(self, rows: list[int]) -> Iterable[np.ndarray]:
        if self.recipe.plain:
            return [self.language.seen(self.data.photographs[row]) for row in rows]
        return self.data.features("embeddings", rows)

    def _loss(self, lessons: Sequence[Lesson]) -> Tensor:
        pictures = self._pictures([lesson.photograph for lesson in lessons])
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.mixed):
            return summed_loss(self.language, lessons, pictures)

    def train_epoch(self, lessons: Sequence[Lesson], done: int) -> Epoch:
        """The rate falls in a straight line, and would reach 0 after the last epoch."""
        recipe = self.recipe
        order = np.random.default_rng([self.seed, done]).permutation(len(lessons))
        size = min(recipe.batch_size, math.ceil(len(lessons) / recipe.least_steps))
        batches = list(chunks((lessons[place] for place in order), size))[: recipe.max_steps]
        total = torch.zeros((), device=self.device)
        for step, batch in enumerate(batches):
            progress = (done + step / len(batches)) / recipe.epochs
            self.optimizer.param_groups[0]["lr"] = recipe.learning_rate * (1 - progress)
            self.optimizer.zero_grad()
            for some in chunks(batch, self.trees_at_once):
                loss = self._loss(some)
                (loss / sum(map(len, batch))).backward()
                total += loss.detach()
            torch.nn.utils.clip_grad_norm_(self.adapter.parameters, MAX_GRADIENT_NORM)
            self.optimizer.step()
        tokens = sum(len(lesson) for batch in batches for lesson in batch)
        return {"train_loss": total.item() / tokens, "learning_rate": recipe.learning_rate * (1 - done / recipe.epochs)}

    @torch.no_grad()
    def validate(self, lessons: Sequence[Lesson]) -> float:
        total = sum(self._loss(some).item() for some in chunks(lessons, self.trees_at_once))
        return total / sum(map(len, lessons))


def fit(recipe: Lora, training: Training) -> Fitted:
    tuner = Tuner(recipe, training.data, training.seed, torch.device(training.device))
    adapter, checkpoint = tuner.adapter, training.work / "checkpoint.safetensors"
    before = recipe.decoding.restored(read_card(training.parent)["drawing"]) if training.parent else recipe.decoding
    ends_at_mark = before.ends_at_mark and _end_at_their_mark(training.data)
    ending = [] if ends_at_mark else tuner.language.end[:1]
    train, val = (lessons_of(training.data, split, tuner.language, ending) for split in ("train", "val"))
    longest = max(len(tokens) for lesson in train for tokens in lesson.questions)
    taught = {"max_tokens": max(longest, before.max_tokens), "ends_at_mark": ends_at_mark}
    if training.parent:
        adapter.load(training.parent)
    groups, history = resume_checkpoint(checkpoint, tuner.optimizer)
    best: Tensors = groups.get("best", {})
    if groups:
        adapter.restore(groups["adapter"])
    while len(history) < recipe.epochs and not has_stalled([one["val_loss"] for one in history], recipe.patience):
        epoch = {"epoch": len(history) + 1} | tuner.train_epoch(train, len(history))
        epoch["val_loss"] = tuner.validate(val)
        check_finite(epoch, recipe.learning_rate)
        if all(epoch["val_loss"] < earlier["val_loss"] for earlier in history):
            best = adapter.state()
        proposer = (PlainProposer if recipe.plain else VlmProposer)(tuner.language, recipe.decoding.restored(taught))
        with torch.autocast(training.device, torch.bfloat16, enabled=tuner.mixed):
            training.on_epoch(epoch, proposer)
        history.append(epoch)
        save_checkpoint(checkpoint, {"adapter": adapter.state(), "best": best}, tuner.optimizer, history)
    adapter.restore(best)
    adapter.save(training.folder)
    kept = min(history, key=lambda epoch: epoch["val_loss"])
    facts = {"epochs": len(history), "best_epoch": kept["epoch"], "val_loss": kept["val_loss"]}
    facts |= {"sentences": sum(len(lesson.questions) for lesson in train), "photographs": training.data.training_count}
    card: dict[str, Any] = {"styles": sorted({lesson.style for lesson in train}), "drawing": taught}
    if recipe.plain:  # SmolVLM's is recorded with its tower.
        card["base_digest"] = digest_of(weight_files(recipe.base))
    return Fitted(history, facts, card)
