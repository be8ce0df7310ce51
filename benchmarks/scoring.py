"""Scoring real questions against VQG's references."""

import csv
import random
from pathlib import Path

import numpy as np
from pycocoevalcap.meteor.meteor import Meteor

from benchmarks import baseline
from benchmarks.timing import Measurement, rates
from vqg_models.metrics import bleu, meteor_scores, scorer
from vqg_models.metrics.evaluation import as_sentence
from vqg_models.metrics.named import ACCURACY
from vqg_models.text import tokenize

IMAGES = 150
COLUMNS = 25  # The baseline costs the same for each column, so it is timed on these.


def measure(corpus: Path) -> list[Measurement]:
    with (corpus / "vqg/coco_test_all.csv").open(newline="", encoding="utf-8") as file:
        rows = [row["questions"].split("---") for row in csv.DictReader(file)]
    meteor = Meteor()
    return [
        _measure("score", rows, meteor, 500, 46, 44),
        _measure("score-all-distinct", rows, meteor, COLUMNS, COLUMNS, 1),
    ]


def _forget() -> None:
    """Drop what earlier rounds remembered."""
    meteor_scores.aligned.clear()
    as_sentence.cache_clear()
    bleu.cook.cache_clear()


def _measure(
    name: str, rows: list[list[str]], meteor: Meteor, count: int, distinct: int, required: float
) -> Measurement:
    chance, pool = random.Random(0), sorted({" ".join(tokenize(text)) + "?" for row in rows for text in row})
    # A round's images are its own. The first round warms both Java processes up, and is not timed.
    references = [rows[number * IMAGES :][:IMAGES] for number in range(4)]
    samples = [
        [
            chance.sample(kinds + chance.choices(kinds, k=count - distinct), count)
            for kinds in (chance.sample(pool, distinct) for _ in part)
        ]
        for part in references
    ]

    def tokenized(groups: list[list[str]], limit: int) -> list[list[str]]:
        return [[" ".join(tokenize(text)) for text in texts[:limit]] for texts in groups]

    ready = [
        (tokenized(ours, COLUMNS), tokenized(theirs, 99)) for ours, theirs in zip(samples, references, strict=True)
    ]
    columns: list[list[float]] = []

    def plainly(number: int) -> int:
        columns[:] = baseline.score_columns(meteor, *ready[number + 1])
        return IMAGES * COLUMNS

    def tuned(number: int) -> int:
        _forget()
        card = scorer.score(samples[number + 1], references[number + 1], seen=set(pool))
        card.scores(), card.intervals()
        return IMAGES * count

    plainly(-1), tuned(-1)
    plain_rate, our_rate = rates(plainly, tuned)
    ours = [
        scorer.score([[text] for text in column], references[-1]).scores()
        for column in list(zip(*samples[-1], strict=True))[:COLUMNS]
    ]
    gap = np.abs(np.array([[scores[metric] / 100 for metric in ACCURACY] for scores in ours]) - columns).max()
    quality = {f"scores differ by at most {gap:.0e}": bool(gap <= 1e-6)}
    return Measurement(
        name, plain_rate, our_rate, "candidates/s", required, quality, f"{count} samples, {distinct} distinct"
    )
