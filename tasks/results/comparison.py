"""Tables of results: by dataset and split, with their controls, seeds pooled, and paired differences."""

import csv
import io
import re
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from vqg.storage.store import Artifact
from vqg.tasks.results.catalogue import Result
from vqg.tasks.score.step import flattened, read_scorecard
from vqg_models.errors import unknown
from vqg_models.metrics.protocol import METRICS

HEADINGS = {
    **{f"bleu{order}": f"BLEU-{order}" for order in range(1, 5)},
    **{"meteor": "METEOR", "rouge_l": "ROUGE-L", "cider": "CIDEr", "self_bleu": "Self-BLEU"},
    **{"strength": "Distinct", "inventiveness": "Unseen %", "malformed": "Malformed %", "coverage": "Coverage"},
    **{"distinct_meteor": "Distinct METEOR", "distinct_1": "Distinct-1", "distinct_2": "Distinct-2"},
}
DEFAULT_METRICS = (
    "bleu1",
    "bleu4",
    "meteor",
    "rouge_l",
    "cider",
    "oracle_cider",
    "strength",
    "inventiveness",
    "distinct_meteor",
    "malformed",
)


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    labels: int  # How many leading columns are text.
    controls: list[bool]


def heading(metric: str) -> str:
    return f"Oracle {HEADINGS[metric.removeprefix('oracle_')]}" if metric.startswith("oracle_") else HEADINGS[metric]


def select(results: Sequence[Result], **wanted: Sequence[str] | None) -> list[Result]:
    """Filter by model, sampler, dataset and split. A table that keeps any row keeps its controls."""
    for name, values in wanted.items():
        known = dict.fromkeys(result[name] for result in results if result[name])
        if missing := next((value for value in values or () if value not in known), None):
            raise unknown(name, missing, known)
    kept = [all(not values or result[name] in values for name, values in wanted.items()) for result in results]
    homes = _homes(results)
    tables = {home for home, keep in zip(homes, kept, strict=True) if keep}
    return [
        result
        for result, home, keep in zip(results, homes, kept, strict=True)
        if keep or (not result["sampler"] and home in tables)
    ]


def _homes(results: Sequence[Result]) -> list[tuple[str, str, str]]:
    """Each result's table. A human is scored against one reference fewer, but belongs with the rest."""
    home = {(one.scored.address, *one.table[:2]): one.table for one in results if one["control"] == "constant"}
    return [home.get((result.scored.address, *result.table[:2]), result.table) for result in results]


def against(results: Sequence[Result], everything: Sequence[Result], baseline: str) -> list[Result]:
    """Add each result's paired differences from MODEL or MODEL:SAMPLER, where both saw the same photographs."""
    model, _, sampler = baseline.partition(":")
    systems = [one for one in everything if one["control"] != "wrong-image"]
    if not (rivals := [one for one in systems if one["model"] == model and sampler in ("", one["sampler"])]):
        names = (f"{one['model']}:{one['sampler']}" if sampler else one["model"] for one in systems)
        raise unknown("model", baseline, dict.fromkeys(names))
    compared = []
    for result in results:
        # The newest with the same sampler and seed, if there is one.
        same = [one for one in rivals if one.table == result.table]
        rival = min(
            same,
            key=lambda one: (
                one["sampler"] != result["sampler"],
                one["seed"] != result["seed"],
                one["sampler"] in ("max", "sample"),
            ),
            default=None,
        )
        values: dict[str, Any] = {"against": None, "differences": None}
        if rival and rival.values != result.values:
            ours, theirs = (read_scorecard(one.scored, one.values) for one in (result, rival))
            values = {"against": f"{rival['model']}:{rival['sampler']}", "differences": ours.differences(theirs)}
        compared.append(replace(result, values=result.values | values))
    return compared


def variants(results: Sequence[Result]) -> list[str]:
    """For each result, the settings in which it differs from others of the same model."""
    by_model: dict[str, list[dict[str, Any]]] = {}
    for result in results:
        by_model.setdefault(result["model"], []).append(result.settings)
    varying = {
        model: [name for name in group[0] if any(other.get(name) != group[0][name] for other in group)]
        for model, group in by_model.items()
    }
    return [
        " ".join(f"{name.removeprefix('train.')}={result.settings.get(name)}" for name in varying[result["model"]])
        for result in results
    ]


def tables(results: Sequence[Result], metrics: Sequence[str] = DEFAULT_METRICS) -> list[Table]:
    """A table for each set of photographs, test before val. Rows that differ only by seed are pooled."""
    for metric in metrics:
        if metric not in METRICS:
            raise unknown("metric", metric, METRICS)
    grouped: dict[tuple[str, str, str], list[Result]] = {}
    for result, home in zip(results, _homes(results), strict=True):
        grouped.setdefault(home, []).append(result)
    return [_table(grouped[key], metrics) for key in sorted(grouped, key=lambda key: (key[1], key[0]))]


def _table(results: list[Result], metrics: Sequence[str]) -> Table:
    pooled: dict[tuple[str, ...], list[Result]] = {}
    for result, variant in sorted(zip(results, variants(results), strict=True), key=lambda pair: _place(pair[0])):
        name = {None: result["model"], "wrong-image": f"{result['model']}, wrong image"}.get(
            result["control"], f"({result['control']})"
        )
        seeds = pooled.setdefault((name, result["sampler"] or "", result["captions"] or "", variant), [])
        seeds += [result] * all(other["seed"] != result["seed"] for other in seeds)
    labels = [place for place in range(4) if any(key[place] for key in pooled)]
    shown = [metric for metric in metrics if any(metric in result.values for result in results)]
    compared = [metric for metric in shown if metric in ("cider", "meteor", "coverage")] or shown[:1]
    compared *= any(result["differences"] for result in results)
    header = [("Model", "Sampler", "Captions", "Settings")[place] for place in labels]
    header += [heading(metric) for metric in shown] + [f"Δ {heading(metric)}" for metric in compared]
    rows = [
        [key[place] + f" ({len(seeds)} seeds)" * (place == 0 and len(seeds) > 1) for place in labels]
        + [_cell(seeds, metric, metric == "cider" or len(shown) <= 3) for metric in shown]
        + [_difference(seeds, metric) for metric in compared]
        for key, seeds in pooled.items()
    ]
    first = max(results, key=lambda result: result["n_images"])
    title = f"{first['dataset']} {first['split']}: {first['n_images']:,} of {first['n_listed']:,} photographs"
    return Table(title, header, rows, len(labels), [bool(seeds[0]["control"]) for seeds in pooled.values()])


def _place(result: Result) -> int:
    return [None, "wrong-image", "constant", "random", "human"].index(result["control"])


def _cell(seeds: list[Result], metric: str, with_interval: bool) -> str:
    if not (values := [result[metric] for result in seeds if metric in result.values]):
        return ""
    if len(values) > 1:
        return f"{statistics.mean(values):.1f} ± {statistics.stdev(values):.1f}"
    return f"{values[0]:.1f}" + " [{:.1f}, {:.1f}]".format(*seeds[0]["intervals"].get(metric, (0, 0))) * with_interval


def _difference(seeds: list[Result], metric: str) -> str:
    found = [result["differences"][metric] for result in seeds if metric in (result["differences"] or {})]
    return "; ".join("{:+.1f} [{:+.1f}, {:+.1f}]".format(*one) for one in found)


def too_few(scores: Iterable[Artifact]) -> list[str]:
    """A note for each dataset that a run could not score."""
    notes = {(row["dataset"], row["split"]): row for scored in scores for row in scored.facts["too_few"]}
    listed = [f"{row['dataset']} {row['split']} ({row['n_images']} of {row['n_listed']:,})" for row in notes.values()]
    return [f"Too few photographs to score: {', '.join(listed)}."] * bool(listed)


def markdown(results: Sequence[Result], metrics: Sequence[str] = DEFAULT_METRICS) -> str:
    parts = []
    for table in tables(results, metrics):
        lines = [[cell.replace("|", "\\|") for cell in line] for line in (table.header, *table.rows)]
        widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
        lines.insert(1, ["-" * (width - 1) + "-:"[place >= table.labels] for place, width in enumerate(widths)])
        aligned = (
            [
                cell.ljust(width) if place < table.labels else cell.rjust(width)
                for place, (cell, width) in enumerate(zip(line, widths, strict=True))
            ]
            for line in lines
        )
        parts.append("\n".join([f"### {table.title}", "", *(f"| {' | '.join(line)} |" for line in aligned)]))
    return "\n\n".join(parts)


def latex(results: Sequence[Result], metrics: Sequence[str] = DEFAULT_METRICS) -> str:
    named = {"±": r"$\pm$", "Δ": r"$\Delta$", "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\^{}"}

    def line(cells: list[str]) -> str:
        return (
            " & ".join(re.sub(r"[&%$#_{}±Δ\\~^]", lambda one: named.get(one[0], "\\" + one[0]), cell) for cell in cells)
            + r" \\"
        )

    parts = []
    for table in tables(results, metrics):
        columns = "l" * table.labels + "r" * (len(table.header) - table.labels)
        body = [r"\hline", line(table.header), r"\hline", *map(line, table.rows), r"\hline"]
        parts.append("\n".join([f"% {table.title}", rf"\begin{{tabular}}{{{columns}}}", *body, r"\end{tabular}"]))
    return "\n\n".join(parts)


def as_text(value: Any) -> Any:
    """A cell that a spreadsheet will not run as a formula."""
    return (
        f"'{value}"
        if isinstance(value, str) and value.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r"))
        else value
    )


def as_csv(results: Sequence[Result]) -> str:
    """Every value of every result, one row each."""
    rows = []
    for result, variant in zip(results, variants(results), strict=True):
        row: dict[str, Any] = flattened(result.values) | {"settings": variant}
        for metric, values in (row.pop("differences", None) or {}).items():
            row |= {
                f"{metric}_difference{end}": value for end, value in zip(("", "_low", "_high"), values, strict=True)
            }
        rows.append({name: as_text(value) for name, value in row.items()})
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(name for row in rows for name in row)), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().rstrip("\n")
