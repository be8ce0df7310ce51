"""Puts the report together."""

from collections.abc import Sequence
from pathlib import Path

import jinja2
from plotly.offline import get_plotlyjs

from vqg.storage.files import read_json
from vqg.storage.store import Artifact
from vqg.tasks.merge.library import Library
from vqg.tasks.merge.records import SPLITS
from vqg.tasks.report import figures, scores
from vqg.tasks.report.audit import audit_of, learned_from
from vqg.tasks.report.comparison import panels
from vqg.tasks.report.gallery import Gallery
from vqg.tasks.step import STAGES
from vqg.tasks.tables.catalogue import Result, model_settings, results_in
from vqg.tasks.tables.tables import differing, tables, too_few
from vqg.tasks.tables.verdict import verdict
from vqg.tasks.train.step import HISTORY
from vqg_models.generators.recurrent.recipes import CAPTIONER


def render_report(name: str, artifacts: Sequence[Artifact], library: Library) -> str:
    """`artifacts` are a run's, of every stage."""
    stages = _by_stage(artifacts)
    (merged,) = stages["merge"]
    results = results_in(stages["score"])
    split = _main_split(results)
    main = _tables(results, split)
    validation = _tables(results, "val") if split == "test" else []
    scored = dict.fromkeys(table.systems[0].first.table for table in main if table.systems)
    audit = audit_of(merged)

    gallery = Gallery(merged, library)
    views, human = gallery.views(main, {one.address: one for one in artifacts})
    for pair in audit.pairs:
        gallery.add_picture(pair["location"])
        gallery.add_picture(pair["kept_location"])
    models = _named(stages["train"])
    histories = {name: read_json(trained / HISTORY) for name, trained in models.items()}
    first_seed = next((trained.facts["seed"] for trained in models.values() if trained.facts["model"] != CAPTIONER), 0)
    tracked = {name: histories[name] for name, trained in models.items() if trained.facts["seed"] == first_seed}
    charts = {"epochs": figures.over_epochs(tracked), "curves": figures.training_curves(histories)}
    references = "From templates" if merged.facts["synthetic"] else "Human"

    return _template("report.html").render(
        name=name,
        split=split,
        verdicts=[verdict([one for one in results if one.table == table]) for table in scored],
        tables=main,
        validation=validation,
        too_few=too_few(stages["score"]),
        columns=scores.column_meanings(main + validation),
        unscaled=scores.unscaled_columns(main + validation),
        samplers=scores.sampler_meanings(main + validation),
        controls=scores.control_meanings(main + validation),
        comparisons=panels(main),
        charts=charts,
        trained=[(name, one, learned_from(one, merged)) for name, one in models.items()],
        merged=merged.facts,
        splits=SPLITS,
        audit=audit,
        seconds={stage: sum(one.seconds for one in group) for stage, group in stages.items() if group},
        signature=results[0].signature if results else "",
        data={"views": views, "human": human, "pictures": gallery.pictures, "charts": charts, "references": references},
        plotly=get_plotlyjs(),
    )


def render_comparison(artifacts: Sequence[Artifact]) -> str | None:
    """Every system's quality against its diversity, as labelled SVG. None if no system was scored."""
    results = results_in(_by_stage(artifacts)["score"])
    drawn = panels(_tables(results, _main_split(results)))
    return _template("comparison.svg").render(panels=drawn) if drawn else None


def _by_stage(artifacts: Sequence[Artifact]) -> dict[str, list[Artifact]]:
    return {stage: [one for one in artifacts if one.identity.stage == stage] for stage in STAGES}


def _named(trained: Sequence[Artifact]) -> dict[str, Artifact]:
    """By model and seed, and in a sweep by the settings that differ."""
    labels = differing([one.facts["model"] for one in trained], [model_settings(one) for one in trained])
    return {f"{one.identity.name} {label}".strip(): one for one, label in zip(trained, labels, strict=True)}


def _main_split(results: Sequence[Result]) -> str:
    splits = {result.split for result in results if not result.control}
    return "val" if splits == {"val"} else "test"


def _tables(results: Sequence[Result], split: str) -> list[scores.Scores]:
    return [scores.scores_of(table) for table in tables([one for one in results if one.split == split])]


def _template(name: str) -> jinja2.Template:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    return jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined).get_template(name)
