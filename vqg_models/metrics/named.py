"""Every metric by its key in tables and in MLflow."""

from functools import cache
from typing import get_args

from vqg_models.errors import VqgError, unknown
from vqg_models.metrics.grounding import Grounding
from vqg_models.metrics.labelled import FalsePremise, Good
from vqg_models.metrics.meteor_scores import Coverage, DistinctMeteor, Meteor
from vqg_models.metrics.metric import Input, Metric, Oracle, SentenceMetric
from vqg_models.metrics.overlap import Bleu, Cider, RougeL
from vqg_models.metrics.sets import DistinctNgrams, Inventiveness, Malformed, SelfBleu, Strength
from vqg_models.parts import with_plug_ins

ACCURACY: dict[str, SentenceMetric] = {
    **{f"bleu{order}": Bleu(order) for order in range(1, 5)},
    "meteor": Meteor(),
    "rouge_l": RougeL(),
    "cider": Cider(),
}
BUILT_IN: dict[str, Metric] = {
    **ACCURACY,
    "good": Good(),
    "false": FalsePremise(),
    "grounding": Grounding(),
    **{f"oracle_{name}": Oracle(metric) for name, metric in ACCURACY.items()},
    "strength": Strength(),
    "inventiveness": Inventiveness(),
    "distinct_1": DistinctNgrams(1),
    "distinct_2": DistinctNgrams(2),
    "self_bleu": SelfBleu(),
    "malformed": Malformed(),
    "distinct_meteor": DistinctMeteor(),
    "coverage": Coverage(),
}


@cache
def all_metrics() -> dict[str, Metric]:
    metrics = with_plug_ins(BUILT_IN, "vqg.metrics", Metric)
    for name, metric in metrics.items():
        if not set(metric.inputs) <= set(get_args(Input)):
            raise VqgError(f"The metric {name} needs {metric.inputs!r}. Give it a tuple from {get_args(Input)}.")
    return metrics


def plug_in_metrics() -> list[str]:
    return [name for name in all_metrics() if name not in BUILT_IN]


def model_labelled() -> list[str]:
    """The metrics that rest on a chat model's labels. They compare only under one judge."""
    return [name for name, metric in all_metrics().items() if "labels" in metric.inputs]


def metric_named(name: str) -> Metric:
    if name not in all_metrics():
        raise unknown("metric", name, all_metrics())
    return all_metrics()[name]
