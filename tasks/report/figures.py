"""The report's charts, as Plotly's JSON. Plotly reads markup in labels, so users' words are escaped."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from itertools import chain
from typing import Any

import plotly.graph_objects as go
from plotly.colors import qualitative

from vqg_models.metrics.named import metric_named
from vqg_models.text import tokenize

Figure = dict[str, Any]
History = list[dict[str, Any]]

RINGS = 5
SMALLEST_SECTOR = 0.004
SUNBURST_QUESTIONS = 20_000
COLOURS = [*qualitative.D3, *qualitative.Dark2]
FIRST_WORDS = ("what", "is", "how", "where", "are", "who", "why", "does", "did", "which", "was", "do", "can")
OTHER_COLOUR = "#9aa3b2"
CURVES = {
    "train_loss": ("Training loss", "Nats a token"),
    "val_loss": ("Validation loss", "Nats a token"),
    "kl": ("KL on validation", "Nats a question"),
    "active_units": ("Active latent units", "Units"),
}


def colour_at(place: int) -> str:
    return str(COLOURS[place % len(COLOURS)])


def _by_epoch(title: str, unit: str, lines: Sequence[go.Scatter]) -> Figure:
    """It cannot be dragged, so that a swipe scrolls the page. The page draws its legend, which can then wrap."""
    epochs = max(max(line.x) for line in lines)
    layout = {
        "template": "none",
        "margin": {"l": 56, "r": 16, "t": 8, "b": 44},
        "dragmode": False,
        "showlegend": False,
        "xaxis": {"title": "Epoch", "fixedrange": True, "zeroline": False, "dtick": epochs // 10 + 1},
        "yaxis": {"title": unit, "fixedrange": True, "zeroline": False},
    }
    legend = {line.name: line.line.color for line in lines}
    return {"title": title, "legend": legend, **go.Figure(lines, layout).to_plotly_json()}


def _colour(first_word: str) -> str:
    """The same in every sunburst, so that two can be compared at a glance."""
    return COLOURS[FIRST_WORDS.index(first_word)] if first_word in FIRST_WORDS else OTHER_COLOUR


def sunburst(by_photograph: Iterable[Iterable[str]]) -> Figure:
    """Ring i holds the i-th words. Rare branches are left blank."""
    questions = Counter(chain.from_iterable(by_photograph))
    starts = Counter[tuple[str, ...]]()
    for text, count in list(questions.items())[:: len(questions) // SUNBURST_QUESTIONS + 1]:
        words = tuple(tokenize(text)[:RINGS])
        for size in range(1, len(words) + 1):
            starts[words[:size]] += count
    total = sum(count for words, count in starts.items() if len(words) == 1)
    common = [words for words, count in starts.items() if count >= SMALLEST_SECTOR * total]
    numbers = {words: str(number) for number, words in enumerate(common)}
    trace = go.Sunburst(
        ids=list(numbers.values()),
        parents=[numbers.get(words[:-1], "") for words in numbers],
        labels=[escape(words[-1], quote=False) for words in numbers],
        values=[starts[words] for words in numbers],
        marker_colors=[_colour(words[0]) for words in numbers],
        branchvalues="total",
        insidetextorientation="auto",
    )
    layout = {"margin": dict.fromkeys("lrtb", 4), "uniformtext": {"minsize": 8, "mode": "hide"}}
    return {"data": [trace.to_plotly_json()], "layout": layout}


def _line(name: str, history: History, values: list[float], colour: str, **more: Any) -> go.Scatter:
    epochs = [epoch["epoch"] for epoch in history]
    return go.Scatter(name=name, x=epochs, y=values, mode="lines+markers", line_color=colour, **more)


def _sampler_lines(tracked: History, metric: str) -> list[go.Scatter]:
    lines = []
    for place, (sampler, scores) in enumerate(sorted(tracked[0]["samplers"].items())):
        for name, dash in ((metric, "solid"), (f"oracle_{metric}", "dot")):
            if name in scores:
                values = [epoch["samplers"][sampler][name] for epoch in tracked]
                lines.append(_line(sampler, tracked, values, colour_at(place), line_dash=dash))
    return lines


def over_epochs(histories: Mapping[str, History]) -> list[Figure]:
    """The Creativity paper's figures 6 and 7, for each model whose samplers were tracked."""
    figures = []
    for model, history in histories.items():
        tracked = [epoch for epoch in history if "samplers" in epoch]
        if not tracked:
            continue
        for metric in ("bleu1", "meteor", "strength", "inventiveness"):
            if lines := _sampler_lines(tracked, metric):
                title = metric_named(metric).title
                figures.append(_by_epoch(f"{model}: {title}", title, lines))
    return figures


def training_curves(histories: Mapping[str, History]) -> list[Figure]:
    figures = []
    for metric, (title, unit) in CURVES.items():
        lines = [
            _line(model, history, [epoch[metric] for epoch in history], colour_at(place))
            for place, (model, history) in enumerate(histories.items())
            if history and metric in history[0]
        ]
        if lines:
            figures.append(_by_epoch(title, unit, lines))
    return figures
