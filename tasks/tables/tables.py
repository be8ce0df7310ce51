"""Results as tables: one for each set of photographs, with its controls, and with seeds pooled."""

import statistics
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from vqg.storage.store import Artifact
from vqg.tasks.tables.catalogue import Result, TableKey
from vqg.tasks.tables.comparison import homes_of
from vqg_models.metrics.named import metric_named, model_labelled, plug_in_metrics
from vqg_models.metrics.scorecard import LEAST_FOR_INTERVAL

NAMED = 5  # Of the photographs that a system lacks.
WITH_INTERVAL = ("cider", "good", "false")  # However many columns there are.
DEFAULT_METRICS = (
    "bleu1",
    "bleu4",
    "meteor",
    "rouge_l",
    "cider",
    "good",
    "false",
    "grounding",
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
    notes: list[str]
    metrics: list[str]  # Of the columns after the labels.
    results: list[list[Result]]  # Each row's, one for each seed.


def differing(models: Sequence[str], settings: Sequence[dict[str, Any]]) -> list[str]:
    """For each, the settings in which it differs from others of the same model."""
    by_model: dict[str, list[dict[str, Any]]] = {}
    for model, own in zip(models, settings, strict=True):
        by_model.setdefault(model, []).append(own)
    varying = {model: _varying(group) for model, group in by_model.items()}
    return [
        " ".join(f"{name.removeprefix('train.')}={own[name]}" for name in varying[model] if own.get(name) is not None)
        for model, own in zip(models, settings, strict=True)
    ]


def _varying(group: list[dict[str, Any]]) -> list[str]:
    """A setting that only some have, such as one of another judge's, tells nothing more."""
    names = dict.fromkeys(name for settings in group for name in settings)
    shared = [name for name in names if all(name in one for one in group) or name.endswith(("init_from", ".weights"))]
    return [name for name in shared if len({repr(settings.get(name)) for settings in group}) > 1]


def variants(results: Sequence[Result]) -> list[str]:
    """What tells each result from others of the same model: its settings, or failing those its id."""
    # The premise check belongs to a sampler, so it tells apart only results that share one.
    switch, settings = "generate.premise_check", [dict(result.settings) for result in results]
    states: dict[tuple[str, str | None], set[object]] = {}
    for result in results:
        states.setdefault((result.model, result.sampler), set()).add(result.settings.get(switch))
    for result, own in zip(results, settings, strict=True):
        if len(states[result.model, result.sampler]) == 1:
            own.pop(switch, None)
    labels = differing([result.model for result in results], settings)
    rows = [
        (result.table, label, result.model, result.sampler, result.captions, result.control, result.seed)
        for result, label in zip(results, labels, strict=True)
    ]
    distinct: dict[object, set[object]] = {}
    for result, row in zip(results, rows, strict=True):
        distinct.setdefault(row, set()).add((result.model_id, result.cider))
    return [
        f"{label} result={result.id}".strip() if len(distinct[row]) > 1 else label
        for result, label, row in zip(results, labels, rows, strict=True)
    ]


def tables(results: Sequence[Result], metrics: Sequence[str] | None = None) -> list[Table]:
    """A table for each set of photographs and each judge, test before val. Rows that differ only by seed are pooled."""
    metrics = metrics or [*DEFAULT_METRICS, *plug_in_metrics()]
    for metric in metrics:
        metric_named(metric)
    grouped: dict[TableKey, list[Result]] = {}
    for result, home in zip(results, homes_of(results), strict=True):
        grouped.setdefault(home, []).append(result)
    keys = sorted(grouped, key=lambda key: (key[1], key[3] or "", key[0]))
    made = [(key, _table(own, metrics)) for key in keys for own in _by_judge(grouped[key], metrics)]
    titles = Counter(title for _, title in {(key, table.title) for key, table in made})
    return [
        replace(table, title=f"{table.title} (set {photographs[:6]})") if titles[table.title] > 1 else table
        for (_, _, photographs, _), table in made
    ]


def _by_judge(results: list[Result], metrics: Sequence[str]) -> list[list[Result]]:
    """No column holds the figures of two judges. What no judge labelled stands beside each one's."""
    labellings = dict.fromkeys(result.labelling for result in results if result.judge)
    if not labellings or set(metrics).isdisjoint(model_labelled()):
        return [results]
    return [[result for result in results if result.labelling in (labelling, None)] for labelling in labellings]


def _table(results: list[Result], metrics: Sequence[str]) -> Table:
    labelled = [result for result in results if result.judge and set(metrics) & set(model_labelled())]
    pooled: dict[tuple[str, ...], list[Result]] = {}
    for result, variant in sorted(zip(results, variants(results), strict=True), key=lambda pair: _place(pair[0])):
        if result.control == "references" and not labelled:
            continue
        name = _name(result)
        seeds = pooled.setdefault((name, result.sampler or "", result.captions or "", variant), [])
        if all(other.seed != result.seed for other in seeds):
            seeds.append(result)
    labels = [place for place in range(4) if any(key[place] for key in pooled)]
    shown = [metric for metric in metrics if any(metric in result.scores for result in results)]
    compared = [metric for metric in shown if metric in ("cider", "meteor", "coverage", "good", "false")] or shown[:1]
    if not any(result.differences for result in results):
        compared = []
    header = [("Model", "Sampler", "Captions", "Settings")[place] for place in labels]
    header += [metric_named(metric).title for metric in shown]
    header += [f"Δ {metric_named(metric).title}" for metric in compared]
    rows = []
    for key, seeds in pooled.items():
        row = [key[place] for place in labels]
        if len(seeds) > 1:
            row[0] += f" ({len(seeds)} seeds)"
        row += [_cell(seeds, metric, with_interval=metric in WITH_INTERVAL or len(shown) <= 3) for metric in shown]
        rows.append(row + [_difference(seeds, metric) for metric in compared])
    first = max(results, key=lambda result: result.n_images)
    title = f"{first.dataset} {first.split}: {first.n_images:,} of {first.n_listed:,} photographs"
    if first.data:
        title += f" in {first.data}"
    notes = []
    if labelled:
        title += f", with questions model-labelled by {labelled[0].judge}"
        notes += _labelling(labelled)
    notes += [_lacking(result) for result in results if result.lacking]
    notes += [_stale(result) for result in results if result.stale and not result.control]
    notes += _rivals(result for seeds in pooled.values() for result in seeds)
    if first.n_images < LEAST_FOR_INTERVAL:
        notes.append(f"With fewer than {LEAST_FOR_INTERVAL} photographs there are no intervals.")
    return Table(title, header, rows, len(labels), notes, shown, list(pooled.values()))


def _labelling(results: list[Result]) -> list[str]:
    """Who labelled what, and what a reader must allow for."""
    first = max(results, key=_asked)
    notes = [
        f"Good % and False % are model-labelled by {first.judge}, on {_asked(first):,} of the photographs. It was not "
        f"told whose questions they were. They compare only with figures of the same signature: {first.labelling}."
    ]
    if _asked(first) < LEAST_FOR_INTERVAL <= first.n_images:
        notes.append(f"With fewer than {LEAST_FOR_INTERVAL} labelled photographs they have no intervals.")
    if own := dict.fromkeys(result.model for result in results if result.self_judged):
        notes.append(f"The judge is itself the generator, or a part, of {', '.join(own)}, and may flatter it.")
    if any(result.lacking for result in results):
        notes.append("A photograph without a question counts as false.")
    for result in (result for result in results if result.unlabelled):
        notes.append(
            f"Labelling failed for {_system(result)} on {len(result.unlabelled):,} of {_asked(result):,} photographs, "
            f"which are left out until a run labels them: {_some(result.unlabelled)}."
        )
    return notes


def _asked(result: Result) -> int:
    return result.n_labelled + len(result.unlabelled)


def _rivals(results: Iterable[Result]) -> list[str]:
    """What each difference was taken from."""
    names: dict[str, dict[str, None]] = {}
    for result in results:
        if rival := result.against:
            if result.against_seed not in (None, result.seed or 0):
                rival += f" with seed {result.against_seed}"
            names.setdefault(rival, {})[_system(result)] = None
    if len(names) == 1:
        return [f"Δ is the difference from {next(iter(names))}."]
    return [f"Δ is the difference from {rival} for: {'; '.join(own)}." for rival, own in names.items()]


def _name(result: Result) -> str:
    if result.control == "wrong-image":
        return f"{result.model}, wrong image"
    return f"({result.control})" if result.control else result.model


def _system(result: Result) -> str:
    return f"{_name(result)} {result.sampler or ''}".strip()


def _some(image_ids: Sequence[str]) -> str:
    names = ", ".join(image_ids[:NAMED])
    if len(image_ids) > NAMED:
        names += f" and {len(image_ids) - NAMED:,} more, which `vqg compare --json` lists"
    return names


def _lacking(result: Result) -> str:
    return (
        f"{result.model} {result.sampler} has no question for {len(result.lacking):,} of the "
        f"{result.n_images:,} photographs, which score 0: {_some(result.lacking)}."
    )


def _stale(result: Result) -> str:
    return f"{result.model} {result.sampler} has no BLEU or METEOR until a run scores it again: those stored are wrong."


def _place(result: Result) -> int:
    return [None, "wrong-image", "constant", "random", "human", "references"].index(result.control)


def _cell(seeds: list[Result], metric: str, *, with_interval: bool) -> str:
    if not (values := [result.scores[metric] for result in seeds if metric in result.scores]):
        return ""
    if len(values) > 1:
        return f"{statistics.mean(values):.1f} ± {statistics.stdev(values):.1f}"
    interval = seeds[0].intervals.get(metric)
    if not (with_interval and interval):
        return f"{values[0]:.1f}"
    return f"{values[0]:.1f} [{interval[0]:.1f}, {interval[1]:.1f}]"


def _difference(seeds: list[Result], metric: str) -> str:
    found = filter(None, ((result.differences or {}).get(metric) for result in seeds))
    return "; ".join(f"{gap:+.1f}" + ("" if low is None else f" [{low:+.1f}, {high:+.1f}]") for gap, low, high in found)


def too_few(scores: Iterable[Artifact]) -> list[str]:
    """A note for each dataset that a run could not score."""
    notes = {(row["dataset"], row["split"]): row for scored in scores for row in scored.facts["too_few"]}
    listed = [f"{row['dataset']} {row['split']} ({row['n_images']} of {row['n_listed']:,})" for row in notes.values()]
    return [f"Too few photographs to score: {', '.join(listed)}."] if listed else []
