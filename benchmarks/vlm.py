"""The vision-language model: asking, and LoRA training."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from peft import get_peft_model_state_dict, set_peft_model_state_dict

from benchmarks.timing import Measurement, rates
from benchmarks.vlm_baseline import Plain
from vqg_models.generators.vlm.recipes import Adapted
from vqg_models.generators.vlm.tuning import MAX_GRADIENT_NORM, Lesson, Tuner
from vqg_models.questioner import Questioner
from vqg_models.untrained import untrained_folder
from vqg_models.vision.encoder import Encoder
from vqg_models.vision.pretrained import CONFIG, SMOLVLM, TOKENIZER, WEIGHTS, model_file

ROUNDS = 3
ASKED_A_ROUND, PLAIN_A_ROUND = 8, 2
HELD_OUT_ROUNDS = 12  # Photographs enough for this many rounds are kept for validation.
TAUGHT_A_ROUND = 2  # Photographs, with five questions each.


class _Embedded:
    """Photographs that are encoded when first needed, so that our time includes it."""

    def __init__(self, encoder: Encoder, paths: Sequence[Path]) -> None:
        self.encoder, self.paths = encoder, paths

    def features(self, name: str, rows: Sequence[int]) -> np.ndarray:
        results: Any = self.encoder.encode([self.paths[row] for row in rows], lambda path: path)
        return np.stack([result.grid for result in results])


def measure(corpus: Path, device: torch.device) -> list[Measurement]:
    plain = Plain(model_file(SMOLVLM, CONFIG), model_file(SMOLVLM, WEIGHTS), model_file(SMOLVLM, TOKENIZER), device)
    questioner = Questioner(untrained_folder("starter"), device=device.type)
    paths = [corpus / "coco" / line for line in (corpus / "coco/full_size.txt").read_text().split()]
    return [_asking(plain, questioner, paths), _training(plain, questioner.encoders["embeddings"], corpus, device)]


def _asking(plain: Plain, questioner: Questioner, paths: list[Path]) -> Measurement:
    counts: list[int] = []

    def plainly(number: int) -> int:
        return len([plain.ask(path) for path in paths[number * ASKED_A_ROUND :][:PLAIN_A_ROUND]])

    def tuned(number: int) -> int:
        answers = questioner.ask(paths[number * ASKED_A_ROUND :][:ASKED_A_ROUND])
        counts.extend(len(answer.get("questions", [])) for answer in answers)
        return len(answers)

    plain.ask(paths[-1])
    questioner.ask(paths[-1])
    plain_rate, our_rate = rates(plainly, tuned, rounds=ROUNDS)
    note = f"{np.mean(counts):.1f} chosen questions against one"
    return Measurement("vlm-ask", plain_rate, our_rate, "photos/s", 1, note=note)


def _training(plain: Plain, encoder: Encoder, corpus: Path, device: torch.device) -> Measurement:
    """Both start from the same adapter, and take a step a round on the same questions. Ours encodes once an epoch."""
    with (corpus / "vqg/coco_train_all.csv").open(newline="", encoding="utf-8") as file:
        listed = {int(row["image_id"]): row["questions"].split("---") for row in csv.DictReader(file)}
    present = {int(path.stem.rpartition("_")[2]): path for path in sorted(corpus.glob("coco/train2014/*"))}
    numbers = [number for number in present if number in listed][: (ROUNDS + HELD_OUT_ROUNDS) * TAUGHT_A_ROUND]
    data: Any = _Embedded(encoder, [present[number] for number in numbers])
    recipe = Adapted(epochs=ROUNDS, least_steps=1)
    tuner = Tuner(recipe, data, 0, device)
    plain.add_adapter()
    set_peft_model_state_dict(plain.model.model.text_model, tuner.adapter.state())
    trainable = [parameter for parameter in plain.model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(trainable, weight_decay=recipe.weight_decay)

    def rows(number: int) -> range:
        return range(number * TAUGHT_A_ROUND, (number + 1) * TAUGHT_A_ROUND)

    def examples(number: int) -> list[tuple[Path, str]]:
        return [(present[numbers[row]], question) for row in rows(number) for question in listed[numbers[row]]]

    def lessons(number: int) -> list[Lesson]:
        encode = tuner.language.encode
        return [Lesson(row, "natural", [encode(f" {one}") for one in listed[numbers[row]]]) for row in rows(number)]

    def plainly(number: int) -> int:
        optimizer.param_groups[0]["lr"] = recipe.learning_rate * (1 - number / ROUNDS)
        optimizer.zero_grad()
        plain.loss(examples(number)).backward()
        torch.nn.utils.clip_grad_norm_(trainable, MAX_GRADIENT_NORM)
        optimizer.step()
        return len(examples(number))

    def tuned(number: int) -> int:
        tuner.train_epoch(lessons(number), number)
        return len(examples(number))

    plain_rate, our_rate = rates(plainly, tuned, rounds=ROUNDS)
    # The plain model is too slow to validate on enough questions, so both adapters are judged in ours.
    held_out = [lesson for number in range(ROUNDS, ROUNDS + HELD_OUT_ROUNDS) for lesson in lessons(number)]
    our_loss = tuner.validate(held_out)
    tuner.adapter.restore(get_peft_model_state_dict(plain.model.model.text_model, save_embedding_layers=False))
    their_loss = tuner.validate(held_out)
    quality = {
        f"validation loss {our_loss:.3f} against {their_loss:.3f} after {ROUNDS} steps": our_loss <= 1.01 * their_loss
    }
    return Measurement("vlm-train", plain_rate, our_rate, "questions/s", 8, quality, "bf16" if tuner.mixed else "fp32")
