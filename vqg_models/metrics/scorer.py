"""The scoring protocol: candidates and references in, a scorecard out. Each distinct question is scored once."""

from collections.abc import Container, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from vqg_models.errors import VqgError
from vqg_models.metrics import bleu, meteor_scores
from vqg_models.metrics.evaluation import Evaluation, Map, as_sentence
from vqg_models.metrics.named import all_metrics
from vqg_models.metrics.scorecard import Scorecard
from vqg_models.photograph import Photograph


def forget() -> None:
    """Drop what earlier calls remembered."""
    meteor_scores.aligned.clear()
    as_sentence.cache_clear()
    bleu.cook.cache_clear()


def score(
    candidates: Sequence[Sequence[str]],
    references: Sequence[Sequence[str]],
    seen: Container[str] | None = None,
    with_meteor: bool = True,
    *,
    sets: bool | None = None,
    spread: Map = map,
    photographs: Sequence[Photograph] | None = None,
    cache: Path | None = None,
    without: Container[str] = (),
) -> Scorecard:
    """Score each photograph's candidates against its references, all as plain text.

    `seen` holds the training questions as joined tokens. Oracle and set metrics are added if `sets` is true, or by
    default when any photograph has several candidates.
    """
    if sets is None:
        sets = any(len(texts) > 1 for texts in candidates)
    evaluation, blocks = Evaluation(candidates, references, seen, photographs, cache), {}
    metrics = {
        name: metric for name, metric in all_metrics().items() if name not in without and (sets or not metric.of_sets)
    }
    with ThreadPoolExecutor(1) as background:
        if with_meteor:
            sentences = evaluation.written, evaluation.reference_sentences
            evaluation.aligning = background.submit(meteor_scores.align_all, *sentences, spread)
        for name, metric in sorted(metrics.items(), key=lambda item: item[1].waits_for_java):
            statistics = metric.statistics(evaluation)
            if statistics is None:
                continue
            blocks[name] = np.asarray(statistics, np.float64)
            if blocks[name].ndim != 2 or len(blocks[name]) != len(candidates):
                raise VqgError(f"The metric {name} must give one row of numbers for each photograph.")
    return Scorecard({name: blocks[name] for name in metrics if name in blocks})
