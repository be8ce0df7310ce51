"""Puts the report together."""

from collections.abc import Sequence
from pathlib import Path

import jinja2
from plotly.offline import get_plotlyjs

from vqg.storage.files import read_json
from vqg.storage.store import Artifact
from vqg.tasks.merge.library import Library
from vqg.tasks.report import figures
from vqg.tasks.report.gallery import Gallery
from vqg.tasks.results.catalogue import results_in
from vqg.tasks.results.tables import tables, too_few
from vqg.tasks.step import STAGES
from vqg.tasks.train.step import HISTORY

CHECKS = {
    "listed": "As listed",
    "id": "Same image id in a later split",
    "url": "Same URL in a later split",
    "missing": "Photograph missing",
    "max_images": "Past data.max_images",
    "unreadable": "Photograph unreadable",
    "bytes": "Same bytes in a later split",
    "phash": "Same picture in a later split",
    "no_questions": "No usable question",
}


def render_report(name: str, artifacts: Sequence[Artifact], library: Library) -> str:
    """`artifacts` are a run's, of every stage."""
    stages: dict[str, list[Artifact]] = {stage: [] for stage in STAGES}
    for artifact in artifacts:
        stages[artifact.identity.stage].append(artifact)
    (merged,) = stages["merge"]
    everything = results_in(stages["score"])
    split = min((result["split"] for result in everything), default="test")
    results = [result for result in everything if result["split"] == split]
    gallery = Gallery(merged, library)
    views, human = gallery.views(
        [one for one in results if not one["control"]], {one.address: one for one in artifacts}
    )
    duplicates = gallery.duplicates()
    histories = {trained.identity.name: read_json(trained / HISTORY) for trained in stages["train"]}
    charts = {
        "tradeoff": figures.quality_against_diversity(results),
        "epochs": figures.over_epochs(histories),
        "curves": figures.training_curves(histories),
    }
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=jinja2.StrictUndefined
    )
    return templates.get_template("report.html").render(
        name=name,
        split=split,
        merged=merged.facts,
        checks=CHECKS,
        trained=stages["train"],
        tables=tables(results),
        other_tables=tables([result for result in everything if result["split"] != split]),
        too_few=too_few(stages["score"]),
        signature=results[0]["signature"] if results else "",
        charts=charts,
        duplicates=duplicates,
        seconds={stage: sum(one.seconds for one in group) for stage, group in stages.items() if group},
        data={"views": views, "human": human, "pictures": gallery.pictures, "charts": charts}
        | {"references": "From templates" if merged.facts["synthetic"] else "Human"},
        plotly=get_plotlyjs(),
    )
