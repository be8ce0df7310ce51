"""A generator whose skill is a setting, and tables for it, so that a test decides which model is the better one."""

import csv
import json
import random
from dataclasses import dataclass

from driving import run_here
from PIL import Image

from vqg.plugins import Candidates, Generator, Proposer, setting
from vqg.tasks.merge.records import stable_fraction

THINGS = ("dog", "boat", "kite", "lamp", "horse", "train", "cake", "clock")
VERBS = ("owns", "built", "flies", "lit", "rides", "drives", "baked", "wound")
WRONG = "Is it raining today?"


def question_about(picture):
    kind = picture.convert("L").getpixel((0, 0)) % len(THINGS)
    return f"Who {VERBS[kind]} the {THINGS[kind]}?"


@dataclass(frozen=True)
class Pupil(Generator):
    """It knows its training photographs by heart, and is right about a tenth of the others for each epoch."""

    epochs: int = setting(1, "Its skill.")
    patience: int = setting(1, "It changes nothing.")

    @property
    def samplers(self):
        return ("consensus",)

    def fit(self, training):
        data = training.data
        known = [photograph.digest for photograph in data.photographs[: data.training_count]]
        if training.parent:
            known += json.loads((training.parent / "known.json").read_text())
        (training.folder / "known.json").write_text(json.dumps(known))

    def load(self, folder, runtime):
        return Answers(self.epochs / 10, set(json.loads((folder / "known.json").read_text())))


@dataclass
class Answers(Proposer):
    skill: float
    known: set

    def propose(self, photographs, request):
        return [Candidates.of({self._question(photograph): 1}) for photograph in photographs]

    def _question(self, photograph):
        if photograph.digest in self.known or stable_fraction(photograph.digest, "pupil") < self.skill:
            return question_about(photograph.picture())
        return WRONG


def by_number(number):
    return {0: "val", 1: "test"}.get(number % 4, "train")


def moved(number):
    """Every validation and test photograph of this was a training photograph of `by_number`."""
    return by_number(number + 2)


def write_table(path, numbers, split=by_number, pictures="pictures", question=question_about):
    """Photographs of noise. With `split=None` the table leaves their splits to vqg."""
    (path.parent / pictures).mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["image", "question", "split"])
        for number in numbers:
            picture = Image.frombytes("L", (32, 32), random.Random(number).randbytes(1024))
            picture.save(path.parent / pictures / f"{number}.png")
            table.writerow([f"{pictures}/{number}.png", question(picture), split(number) if split else ""])
    return path


def teach(workspace, table, skill, *overrides, model="pupil", until="score", **more):
    """The model that the run trained."""
    settings = [f"models={model}", f"train.epochs={skill}", "generate.samplers=null", *overrides]
    execution = run_here(workspace, table, *settings, until=until, **more)
    return next(artifact for step, artifact in execution.done.items() if step.stage == "train")
