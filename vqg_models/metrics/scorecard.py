"""Scores and their intervals, from statistics that add up over photographs."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from vqg_models.metrics.named import metric_named

RESAMPLES = 1000
LEAST_FOR_INTERVAL = 20  # Photographs. With fewer, a bootstrap's interval is too narrow: see docs/metrics.md.


def has_value(block: np.ndarray) -> np.ndarray:
    """[photographs, k] -> [photographs]"""
    return ~np.isnan(block).any(1)


@dataclass(frozen=True)
class Scorecard:
    """For each metric, its statistics [photographs, k]. A photograph that has no value has a row of NaN."""

    blocks: Mapping[str, np.ndarray]

    def __len__(self) -> int:
        return len(next(iter(self.blocks.values())))

    def scores(self) -> dict[str, float]:
        return {name: float(_shown(name, block[has_value(block)].sum(0))) for name, block in self.blocks.items()}

    def per_photograph(self) -> dict[str, np.ndarray]:
        return {name: np.where(has_value(block), _shown(name, block), np.nan) for name, block in self.blocks.items()}

    def intervals(self) -> dict[str, list[float] | None]:
        """[low, high], from the photographs that have a value. None if those are too few."""
        intervals: dict[str, list[float] | None] = dict.fromkeys(self.blocks)
        draws = cache(_draws)
        for name, block in self.blocks.items():
            rows = block[has_value(block)]
            if len(rows) >= LEAST_FOR_INTERVAL:
                intervals[name] = _interval(_shown(name, draws(len(rows)) @ rows))
        return intervals

    def differences(self, other: "Scorecard") -> dict[str, list[Any]]:
        """[difference, low, high] from a card of the same photographs, by a paired bootstrap.

        They rest on the photographs that have a value in both cards. If those are too few, low and high are None.
        """
        differences: dict[str, list[Any]] = {}
        draws = cache(_draws)
        for name in (name for name in self.blocks if name in other.blocks):
            shared = has_value(self.blocks[name]) & has_value(other.blocks[name])
            ours, theirs = self.blocks[name][shared], other.blocks[name][shared]
            if shared.any():
                differences[name] = [float(_shown(name, ours.sum(0)) - _shown(name, theirs.sum(0))), None, None]
            if len(ours) >= LEAST_FOR_INTERVAL:
                times = draws(len(ours))
                differences[name][1:] = _interval(_shown(name, times @ ours) - _shown(name, times @ theirs))
        return differences


def _shown(name: str, totals: np.ndarray) -> np.ndarray:
    metric = metric_named(name)
    return metric.reduce(totals) * metric.scale


def _draws(size: int) -> np.ndarray:
    """[RESAMPLES, size]: how often each bootstrap sample holds each photograph. The same for one size."""
    random = np.random.default_rng(0)
    return np.array([np.bincount(random.integers(size, size=size), minlength=size) for _ in range(RESAMPLES)], float)


def _interval(values: np.ndarray) -> list[float]:
    return [round(value, 6) for value in np.percentile(values, [2.5, 97.5]).tolist()]
