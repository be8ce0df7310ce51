"""Scores and their intervals, from statistics that add up over photographs."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from vqg_models.metrics.named import metric_named

Blocks = Mapping[str, np.ndarray]
RESAMPLES = 1000


def _shown(name: str, block: np.ndarray) -> np.ndarray:
    metric = metric_named(name)
    return metric.reduce(block) * metric.scale


@dataclass(frozen=True)
class Scorecard:
    """For each metric, its statistics [photographs, k]."""

    blocks: Blocks

    def __len__(self) -> int:
        return len(self.blocks["cider"])

    def scores(self) -> dict[str, float]:
        return {name: float(_shown(name, block.sum(0))) for name, block in self.blocks.items()}

    def per_photograph(self) -> dict[str, np.ndarray]:
        return {name: _shown(name, block) for name, block in self.blocks.items()}

    def resampled(self) -> dict[str, np.ndarray]:
        """Each score over bootstrap samples of the photographs, which are the same for any card of this length."""
        random, size = np.random.default_rng(0), len(self)
        weights = np.stack([np.bincount(random.integers(size, size=size), minlength=size) for _ in range(RESAMPLES)])
        totals = weights.astype(np.float64) @ np.concatenate(list(self.blocks.values()), 1)
        edges = np.cumsum([block.shape[1] for block in self.blocks.values()])[:-1]
        return {name: _shown(name, block) for name, block in zip(self.blocks, np.split(totals, edges, 1), strict=True)}

    def intervals(self) -> dict[str, list[float]]:
        return {name: _interval(values) for name, values in self.resampled().items()}

    def differences(self, other: "Scorecard") -> dict[str, list[float]]:
        """[difference, low, high] from a card of the same photographs, by a paired bootstrap."""
        ours, theirs, mine, yours = self.resampled(), other.resampled(), self.scores(), other.scores()
        return {
            name: [mine[name] - yours[name], *_interval(ours[name] - theirs[name])] for name in ours if name in theirs
        }


def _interval(values: np.ndarray) -> list[float]:
    return [round(value, 6) for value in np.percentile(values, [2.5, 97.5]).tolist()]
