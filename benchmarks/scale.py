"""`python -m benchmarks.scale`: each stage's time and memory at the paper's size and at a tenth of it.

The data is generated. Each photograph is read and decoded, and then gets 4,096 stand-in features in place of VGG's.
"""

import argparse
import csv
import json
import random
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import accumulate
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from PIL import Image

from vqg.flows.config import load_config
from vqg.flows.execution import Execution
from vqg.flows.survey import Selection
from vqg.storage.workspace import Workspace
from vqg.tasks.features.extractor import Extractor
from vqg.tasks.step import STAGES

TRAINING, EVALUATION, QUESTIONS = 126_000, 3_700, 400_000
WORDS, FEATURES = 10_800, 4096
STARTS = ("What is the", "Where is the", "Is that a", "How old is the", "Who owns this", "What kind of", "Why is the")
SETTINGS = (
    *("models=vae,diff-image", "features.backbone=resnet18", "features.precision=fp32", "generate.splits=test"),
    *("train.hidden=64", "train.epochs=1", "train.learning_rate=0.01", "train.track_samplers=false"),
    *("data.vqa_val_share=0.01", "data.vqa_test_share=0"),
)


def write_data(root: Path, share: float) -> None:
    chance, noise = random.Random(0), np.random.default_rng(0)
    zipf = list(accumulate(1 / rank for rank in range(1, WORDS + 1)))
    training, evaluation = round(TRAINING * share), round(EVALUATION * share)

    def question() -> str:
        one, other = chance.choices(range(WORDS), cum_weights=zipf, k=2)
        return f"{chance.choice(STARTS)} thing{one}{f' near the thing{other}' * (one % 2)}?"

    for folder in ("coco", "vqa", "vqg"):
        (root / folder).mkdir(parents=True)
    for number in range(training + evaluation):
        Image.fromarray(noise.integers(256, size=(32, 32), dtype=np.uint8)).save(root / f"coco/{number}.jpg")
    asked = [{"image_id": number % training, "question": question()} for number in range(round(QUESTIONS * share))]
    (root / "vqa/OpenEnded_mscoco_train2014_questions.json").write_text(json.dumps({"questions": asked}))
    with (root / "vqg/coco_test_all.csv").open("w", newline="") as file:
        rows = ([training + number, "---".join(question() for _ in range(5))] for number in range(evaluation))
        csv.writer(file).writerows([["image_id", "questions"], *rows])


def _stand_in(self: Extractor, order: Any) -> dict[str, np.ndarray]:
    pictures = [self.library.picture(location, sha).convert("L") for sha, location in order[1]]
    pixels = np.stack([np.resize(np.asarray(picture), FEATURES) for picture in pictures])
    return {"vector": (pixels / 255).astype(np.float16)}


def run_stage(root: Path, stage: str, share: float) -> tuple[float, float]:
    """In a process of its own: the stage's seconds, and its peak GB together with METEOR's Java process."""
    Extractor.extract = _stand_in  # type: ignore[method-assign]
    config = load_config("creativity", [*SETTINGS, f"train.max_steps={round(1500 * share)}"], root / "data")
    execution = Execution(config, Workspace(root / "workspace").create(), Selection(only=stage))
    execution.is_needed()
    with execution.recording():
        for step in execution.steps:
            execution.perform(step, map)
    java = sum(child.memory_info().rss for child in psutil.Process().children())
    seconds = sum(artifact.seconds for step, artifact in execution.done.items() if step.stage == stage)
    return seconds, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 + java) / 1e9


def measure(share: float, stages: list[str]) -> dict[str, tuple[float, float]]:
    results = {}
    with tempfile.TemporaryDirectory() as scratch:
        write_data(Path(scratch, "data"), share)
        time.sleep(2)  # Files this new would be hashed again by every stage.
        for stage in stages:
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                results[stage] = process.submit(run_stage, Path(scratch), stage, share).result()
            print("{:.0%} {}: {:.1f} s, {:.2f} GB".format(share, stage, *results[stage]), file=sys.stderr)
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=float, default=1.0, help="The larger run, as a share of the paper's size.")
    size, stages = parser.parse_args().size, list(STAGES[1:])
    small, large = measure(size / 10, stages), measure(size, stages)
    print("| Stage | A tenth, s | Whole, s | Ratio | Peak GB |\n|---|--:|--:|--:|--:|")
    for stage in stages:
        (tenth, _), (whole, memory) = small[stage], large[stage]
        print(f"| {stage} | {tenth:.1f} | {whole:.1f} | {whole / tenth:.1f} | {memory:.1f} |")


if __name__ == "__main__":
    main()
