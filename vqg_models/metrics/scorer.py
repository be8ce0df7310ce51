"""The scoring protocol: candidates and references in, a scorecard out. Each distinct question is scored once."""

from collections.abc import Container, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from vqg_models.chat.labels import Label
from vqg_models.errors import VqgError
from vqg_models.metrics.evaluation import Evaluation, Map
from vqg_models.metrics.meteor_scores import align_all
from vqg_models.metrics.metric import weighed_once
from vqg_models.metrics.named import all_metrics
from vqg_models.metrics.scorecard import Scorecard, has_value
from vqg_models.photograph import Photograph
from vqg_models.question import Question


def score(
    candidates: Sequence[Sequence[Question | str]],
    references: Sequence[Sequence[str]],
    seen: Container[str] | None = None,
    with_meteor: bool = True,
    *,
    sets: bool | None = None,
    spread: Map = map,
    photographs: Sequence[Photograph] | None = None,
    cache: Path | None = None,
    labels: Sequence[Sequence[Label] | None] | None = None,
    without: Container[str] = (),
) -> Scorecard:
    """Score each photograph's candidates against its references, by every metric whose inputs are given.

    `seen` holds the training questions as joined tokens. Oracle and set metrics are added if `sets` is true, or by
    default when any photograph has several candidates.
    """
    if sets is None:
        sets = any(len(texts) > 1 for texts in candidates)
    given = {
        "references": bool(references),
        "training questions": seen is not None,
        "pictures": photographs is not None and cache is not None,
        "java": with_meteor,
        "labels": labels is not None,
    }
    metrics = {
        name: metric
        for name, metric in all_metrics().items()
        if name not in without and (sets or not metric.of_sets) and all(given[need] for need in metric.inputs)
    }
    evaluation, blocks = Evaluation(candidates, references, seen, photographs, cache, labels), {}
    with ThreadPoolExecutor(1) as background:  # Java aligns while the other metrics are worked out.
        if with_meteor and references:
            evaluation.aligning = background.submit(
                align_all, evaluation.written, evaluation.reference_sentences, spread
            )
        for name, metric in sorted(metrics.items(), key=lambda item: "java" in item[1].inputs):
            statistics = np.asarray(metric.statistics(evaluation), np.float64)
            if statistics.ndim != 2 or len(statistics) != len(candidates):
                raise VqgError(f"The metric {name} must give one row of numbers for each photograph.")
            blocks[name] = weighed_once(statistics)
    return Scorecard({name: blocks[name] for name in metrics if has_value(blocks[name]).any()})
