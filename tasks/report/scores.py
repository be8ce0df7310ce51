"""The score tables as the report shows them, and what their columns, samplers and controls mean."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import mean

from vqg.tasks.generate.outside import SAMPLER as OUTSIDE
from vqg.tasks.tables.catalogue import Result
from vqg.tasks.tables.tables import Table
from vqg_models.metrics.named import metric_named, model_labelled
from vqg_models.samplers import parse_sampler

MAIN = "cider"
WRONG_IMAGE = "CIDEr, wrong image"
WRONG_IMAGE_MEANING = (
    "CIDEr when each photograph gets another's questions. A system that looks loses most of its score."
)
CONTROLS = {
    "constant": ("Constant question", "The commonest training question, asked of every photograph."),
    "random": ("Random question", "A training question, picked at random for each photograph."),
    "human": ("Human", "One of the reference questions, scored against the others."),
    "references": ("References", "A photograph's reference questions together, labelled as any system's are."),
}


@dataclass(frozen=True)
class Row:
    name: str
    seeds: list[Result]
    cells: list[str]

    @property
    def first(self) -> Result:
        return self.seeds[0]

    @property
    def details(self) -> str:
        is_set = "strength" in self.first.scores or self.first.control == "references"
        details = ["average of a set" if is_set else "one question"]
        if self.first.self_judged:
            details.append("labelled by itself")
        if self.first.captions:
            details.append(f"{self.first.captions} captions")
        if len(self.seeds) > 1:
            details.append(f"{len(self.seeds)} seeds")
        return ", ".join(details)

    def mean(self, metric: str) -> float:
        return mean(result.scores[metric] for result in self.seeds)


@dataclass(frozen=True)
class Scores:
    """One table. CIDEr comes first, so that a narrow screen shows it beside the name."""

    title: str
    metrics: list[str]
    header: list[str]
    systems: list[Row]  # Best first.
    controls: list[Row]
    notes: list[str]


def scores_of(table: Table) -> Scores:
    others = [metric for metric in table.metrics if metric != MAIN]
    others.sort(key=lambda metric: metric not in model_labelled())
    cells = [dict(zip(table.metrics, row[table.labels :], strict=True)) for row in table.rows]
    wrong = {
        seeds[0].scored.address: own[MAIN]
        for seeds, own in zip(table.results, cells, strict=True)
        if seeds[0].control == "wrong-image"
    }
    systems, controls = [], []
    for name, seeds, own in zip(_names(table), table.results, cells, strict=True):
        without_interval, _, _ = wrong.get(seeds[0].scored.address, "").partition(" [")
        row = Row(name, seeds, [own[MAIN], without_interval, *(own[metric] for metric in others)])
        if seeds[0].control in CONTROLS:
            controls.append(row)
        elif not seeds[0].control:
            systems.append(row)
    systems.sort(key=lambda row: -row.mean(MAIN))
    header = [metric_named(MAIN).title, WRONG_IMAGE, *(metric_named(metric).title for metric in others)]
    return Scores(table.title, [MAIN, *others], header, systems, controls, table.notes)


def _names(table: Table) -> list[str]:
    """Each row's model and sampler, and in a sweep what tells it from the others."""
    firsts = [seeds[0] for seeds in table.results]
    captions_vary = len({first.captions for first in firsts} - {None}) > 1
    names = []
    for first, row in zip(firsts, table.rows, strict=True):
        if first.control in CONTROLS:
            names.append(CONTROLS[first.control][0])
            continue
        parts = [first.model, first.sampler, dict(zip(table.header, row, strict=True)).get("Settings")]
        if captions_vary:
            parts.append(first.captions)
        names.append(" / ".join(filter(None, parts)))
    return names


def column_meanings(tables: Sequence[Scores]) -> dict[str, str]:
    meanings = {metric_named(MAIN).title: metric_named(MAIN).meaning, WRONG_IMAGE: WRONG_IMAGE_MEANING}
    for table in tables:
        meanings |= {metric.title: metric.meaning for metric in map(metric_named, table.metrics)}
    return meanings


def control_meanings(tables: Sequence[Scores]) -> dict[str, str]:
    is_labelled = any(row.first.judge for table in tables for row in table.controls)
    return dict(meaning for control, meaning in CONTROLS.items() if is_labelled or control != "references")


def unscaled_columns(tables: Sequence[Scores]) -> list[str]:
    """Those that are not multiplied by 100."""
    metrics = (metric_named(name) for table in tables for name in table.metrics)
    return list(dict.fromkeys(metric.title for metric in metrics if metric.scale != 100))


def sampler_meanings(tables: Sequence[Scores]) -> dict[str, str]:
    """Samplers of one kind share a line."""
    names: dict[str, list[str]] = {}
    for name in sorted({row.first.sampler or "" for table in tables for row in table.systems}):
        meaning = "Another system's questions, read from a file." if name == OUTSIDE else parse_sampler(name).meaning
        names.setdefault(meaning, []).append(name)
    return {", ".join(alike): meaning for meaning, alike in names.items()}
