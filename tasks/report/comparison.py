"""Quality against diversity, laid out for `comparison.svg`. The report and MLflow show the same figure.

The labels stand in a column beside the plot, so that none can cover a dot or another label.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

from vqg.tasks.report.figures import colour_at
from vqg.tasks.report.scores import Row, Scores

# In pixels.
LEFT, RIGHT, LABELS = 46, 256, 280
TOP, BELOW, LEAST_HEIGHT = 34, 46, 250
INSET = 14  # Keeps the dots off the axes.
LINE, CHARACTER = 17, 7.2
LEAST_WIDTH = 400


@dataclass(frozen=True)
class Dot:
    label: str
    colour: str
    distinct: float
    quality: float
    x: float
    y: float
    label_y: float


@dataclass(frozen=True)
class Panel:
    title: str
    quality: str
    dots: list[Dot]
    x_ticks: dict[str, float]
    y_ticks: dict[str, float]
    bottom: float

    left, right, top, labels = LEFT, RIGHT, TOP, LABELS

    @property
    def width(self) -> int:
        return max(LEAST_WIDTH, math.ceil(LABELS + CHARACTER * max(len(dot.label) for dot in self.dots)))

    @property
    def height(self) -> float:
        return self.bottom + BELOW


def panels(tables: Sequence[Scores]) -> list[Panel]:
    return [_panel(table) for table in tables if table.systems]


def _panel(table: Scores) -> Panel:
    with_meteor = all("meteor" in result.scores for row in table.systems for result in row.seeds)
    points = sorted(
        ((row.name, *_position(row, with_meteor=with_meteor)) for row in table.systems), key=lambda point: -point[2]
    )
    counts = _count_ticks(max(distinct for _, distinct, _ in points))
    scores = _score_ticks(points[-1][2], points[0][2])
    bottom = TOP + max(LEAST_HEIGHT, LINE * len(points) + INSET)

    def x_of(distinct: float) -> float:
        share = math.log(max(distinct, 1)) / math.log(counts[-1])
        return round(LEFT + INSET + share * (RIGHT - LEFT - 2 * INSET), 1)

    def y_of(quality: float) -> float:
        share = (quality - scores[0]) / (scores[-1] - scores[0])
        return round(bottom - INSET - share * (bottom - TOP - 2 * INSET), 1)

    label_ys = spaced([y_of(quality) for _, _, quality in points], bottom - INSET / 2)
    names = sorted(name for name, _, _ in points)
    dots = [
        Dot(name, colour_at(names.index(name)), distinct, quality, x_of(distinct), y_of(quality), label_y)
        for (name, distinct, quality), label_y in zip(points, label_ys, strict=True)
    ]
    x_ticks = {f"{tick:,}": x_of(tick) for tick in counts}
    y_ticks = {f"{tick:g}": y_of(tick) for tick in scores}
    return Panel(
        table.title, "METEOR of the distinct questions" if with_meteor else "CIDEr", dots, x_ticks, y_ticks, bottom
    )


def _position(row: Row, *, with_meteor: bool) -> tuple[float, float]:
    """Distinct questions a photograph, and their quality."""
    distinct = row.mean("strength") if "strength" in row.first.scores else 1.0
    if not with_meteor:
        return distinct, row.mean("cider")
    return distinct, row.mean("distinct_meteor" if "distinct_meteor" in row.first.scores else "meteor")


def _count_ticks(most: float) -> list[int]:
    """For a logarithmic axis from 1. A long one has only the powers of ten."""
    multiples = (1, 2, 5) if most <= 100 else (1,)
    ticks: list[int] = []
    rising = (multiple * 10**power for power in count() for multiple in multiples)
    while len(ticks) < 2 or ticks[-1] < most:
        ticks.append(next(rising))
    return ticks


def _score_ticks(low: float, high: float) -> list[float]:
    rising = (multiple * 10**power for power in count() for multiple in (0.5, 1, 2))
    step = next(step for step in rising if high - low <= 5 * step)
    first = math.floor(low / step)
    last = max(math.ceil(high / step), first + 1)
    return [place * step for place in range(first, last + 1)]


def spaced(wanted: Sequence[float], bottom: float) -> list[float]:
    """Heights near the rising `wanted` ones that are a line apart, and none past the bottom."""
    heights = list(wanted)
    for place in range(1, len(heights)):
        heights[place] = max(heights[place], heights[place - 1] + LINE)
    heights[-1] = min(heights[-1], bottom)
    for place in reversed(range(len(heights) - 1)):
        heights[place] = min(heights[place], heights[place + 1] - LINE)
    return heights
