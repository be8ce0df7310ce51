"""Times rivals in turn, so that a change in the machine's speed falls on all of them."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch

ROUNDS = 3


@dataclass
class Measurement:
    name: str
    baseline: float
    ours: float
    unit: str
    required: float | None = None  # The least ratio.
    conditions: dict[str, bool] = field(default_factory=dict)  # Quality, each described with its figure.
    note: str = ""

    @property
    def ratio(self) -> float:
        return self.ours / self.baseline


def seconds(work: Callable[[], Any]) -> tuple[float, Any]:
    started = time.perf_counter()
    result = work()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - started, result


def rates(*rivals: Callable[[int], int], rounds: int = ROUNDS) -> list[float]:
    """Each rival's median rate. A rival takes the round's number, and returns how much it did."""
    timings = [[seconds(lambda: rival(number)) for rival in rivals] for number in range(rounds)]  # noqa: B023
    return [statistics.median(amount / taken for taken, amount in column) for column in zip(*timings, strict=True)]
