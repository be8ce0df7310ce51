"""The report's charts, as Plotly's JSON. Plotly reads markup in labels, so users' words are escaped."""

from collections import Counter
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

import plotly.graph_objects as go
from plotly.colors import qualitative

from vqg.tasks.results.catalogue import Result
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


def _figure(title: str, x: str, y: str, traces: Sequence[Any], **layout: Any) -> Figure:
    figure = go.Figure(traces, layout={"template": "none", "colorway": COLOURS, "xaxis_title": x, "yaxis_title": y})
    figure.update_layout(
        margin={"l": 56, "r": 36, "t": 8, "b": 48}, legend={"orientation": "h", "y": -0.22, "yanchor": "top"}
    )
    figure.update_layout(xaxis_zeroline=False, yaxis_zeroline=False, **layout)
    return {"title": title, **figure.to_plotly_json()}


def _colour(first_word: str) -> str:
    """The same in every sunburst, so that two can be compared at a glance."""
    return COLOURS[FIRST_WORDS.index(first_word)] if first_word in FIRST_WORDS else OTHER_COLOUR


def sunburst(questions: Mapping[str, int]) -> Figure:
    """Ring i holds the i-th words. Rare branches are left blank."""
    starts = Counter[tuple[str, ...]]()
    for text, count in list(questions.items())[:: len(questions) // SUNBURST_QUESTIONS + 1]:
        words = tuple(tokenize(text)[:RINGS])
        for size in range(1, len(words) + 1):
            starts[words[:size]] += count
    total = sum(count for words, count in starts.items() if len(words) == 1)
    numbers = {
        words: str(number)
        for number, words in enumerate(words for words, count in starts.items() if count >= SMALLEST_SECTOR * total)
    }
    trace = go.Sunburst(
        ids=list(numbers.values()),
        parents=[numbers.get(words[:-1], "") for words in numbers],
        labels=[escape(words[-1], quote=False) for words in numbers],
        values=[starts[words] for words in numbers],
        marker_colors=[_colour(words[0]) for words in numbers],
        branchvalues="total",
        insidetextorientation="radial",
    )
    layout = {"margin": dict.fromkeys("lrtb", 4), "uniformtext": {"minsize": 8, "mode": "hide"}}
    return {"data": [trace.to_plotly_json()], "layout": layout}


def quality_against_diversity(results: Sequence[Result]) -> list[Figure]:
    figures = []
    for dataset in dict.fromkeys(result["dataset"] for result in results):
        rows = [result for result in results if result["dataset"] == dataset and not result["control"]]
        metric = "meteor" if rows and "meteor" in rows[0].values else "cider"
        traces = []
        for model in dict.fromkeys(row["model"] for row in rows):
            points = [row for row in rows if row["model"] == model]
            traces.append(
                go.Scatter(
                    name=model,
                    x=[point["strength"] or 1 for point in points],
                    y=[point[f"distinct_{metric}"] or point[metric] for point in points],
                    text=[point["sampler"] for point in points],
                    mode="markers+text" if len(rows) <= 8 else "markers",
                    textposition=[("top center", "bottom center")[place % 2] for place in range(len(points))],
                    cliponaxis=False,
                    marker_size=10,
                )
            )
        quality = "METEOR of the distinct questions" if metric == "meteor" else "CIDEr"
        figures.append(
            _figure(dataset, "Distinct questions a photograph", quality, traces, xaxis_type="log", showlegend=True)
        )
    return figures


def over_epochs(histories: Mapping[str, History]) -> list[Figure]:
    """The Creativity paper's figures 6 and 7, for each model whose samplers were tracked."""
    figures = []
    for model, history in histories.items():
        tracked = [epoch for epoch in history if "samplers" in epoch]
        for metric in ("bleu1", "meteor", "strength", "inventiveness") if tracked else ():
            traces = [
                go.Scatter(
                    name=sampler,
                    legendgroup=sampler,
                    showlegend=name == metric,
                    x=[epoch["epoch"] for epoch in tracked],
                    y=[epoch["samplers"][sampler][name] for epoch in tracked],
                    line={"color": COLOURS[place % len(COLOURS)], "dash": dash},
                    mode="lines+markers",
                )
                for place, sampler in enumerate(sorted(tracked[0]["samplers"]))
                for name, dash in ((metric, "solid"), (f"oracle_{metric}", "dot"))
                if name in tracked[0]["samplers"][sampler]
            ]
            title = {"strength": "generative strength", "inventiveness": "inventiveness"}.get(
                metric, "average (solid) and oracle (dotted)"
            )
            figures += [_figure(f"{model}: {title}", "Epoch", metric_named(metric).title, traces)] * bool(traces)
    return figures


def training_curves(histories: Mapping[str, History]) -> list[Figure]:
    curves = {
        "train_loss": ("Training loss", "Nats a token"),
        "val_loss": ("Validation loss", "Nats a token"),
        "kl": ("KL on validation", "Nats a question"),
        "active_units": ("Active latent units", "Units"),
    }
    figures = []
    for metric, (title, unit) in curves.items():
        traces = [
            go.Scatter(
                name=model,
                x=[epoch["epoch"] for epoch in history],
                y=[epoch[metric] for epoch in history],
                mode="lines+markers",
                line_color=COLOURS[place % len(COLOURS)],
            )
            for place, (model, history) in enumerate(histories.items())
            if history and metric in history[0]
        ]
        figures += [_figure(title, "Epoch", unit, traces, showlegend=True)] * bool(traces)
    return figures
