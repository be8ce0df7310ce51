"""`compare`, `score` and `report`."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from vqg import api
from vqg.cli.options import Json, Overwrite, Verbose, WorkspacePath, print_json
from vqg.storage.workspace import Workspace
from vqg_models.errors import VqgError

Filter = Annotated[list[str] | None, typer.Option(help="Keep only these. May be repeated.")]


def compare(
    model: Filter = None,
    sampler: Filter = None,
    data: Filter = None,
    dataset: Filter = None,
    split: Filter = None,
    sort: Annotated[str | None, typer.Option(metavar="METRIC", help="Highest first. Default: newest first.")] = None,
    metrics: Annotated[str | None, typer.Option(help="The columns, as in cider,meteor,coverage.")] = None,
    against: Annotated[
        str | None, typer.Option(metavar="MODEL[:SAMPLER]", help="Add paired differences from this name or id.")
    ] = None,
    format: Annotated[Literal["markdown", "csv", "latex"], typer.Option(help="How to print the tables.")] = "markdown",
    json: Json = False,
    workspace: WorkspacePath = None,
    verbose: Verbose = False,
) -> None:
    """Tabulate the workspace's results: model x sampler x dataset, with controls and 95% intervals."""
    from vqg.tasks.tables import comparison, formats, rivals
    from vqg.tasks.tables.catalogue import all_results
    from vqg.tasks.tables.tables import tables, too_few
    from vqg_models.metrics.named import metric_named

    place = Workspace(workspace)
    everything = all_results(place)
    if not everything:
        print(f"There are no results in {place.root} yet. Make some with `vqg run`.", file=sys.stderr)
        return print_json([]) if json else None
    results = comparison.select(everything, model=model, sampler=sampler, data=data, dataset=dataset, split=split)
    if sort:
        metric_named(sort)
        results.sort(key=lambda result: -result.scores.get(sort, -1))
    if against:
        results = rivals.against(results, everything, against)
    columns = metrics.split(",") if metrics else None
    if json:
        print_json([result.as_row() | {"settings": result.settings} for result in results])
    elif format == "csv":
        print(formats.as_csv(results))
    elif format == "latex":
        print(formats.latex(tables(results, columns)))
    else:
        print("\n\n".join([formats.markdown(tables(results, columns)), *too_few([everything[0].scored])]))


def score(
    candidates: Annotated[Path, typer.Argument(help="COCO results JSON, or a table of image_id and question.")],
    references: Annotated[Path, typer.Argument(help="The same, a VQG CSV or a VQA JSON.")],
    training: Annotated[
        list[Path] | None, typer.Option(help="Training questions, for inventiveness. May be repeated.")
    ] = None,
    meteor: Annotated[bool, typer.Option(help="METEOR needs Java, and some seconds to start.")] = True,
    image_column: Annotated[
        list[str] | None, typer.Option(help="The images' header in both files. Given twice, in each in turn.")
    ] = None,
    candidate_column: Annotated[list[str] | None, typer.Option(help="The candidates' header. May be repeated.")] = None,
    reference_column: Annotated[list[str] | None, typer.Option(help="The references' header. May be repeated.")] = None,
    encoding: Annotated[str | None, typer.Option(help="The files' encoding, as in cp1252. Default: UTF-8.")] = None,
    json: Json = False,
    workspace: WorkspacePath = None,
    verbose: Verbose = False,
) -> None:
    """Score any system's questions as the pipeline scores its own."""
    scores = api.score(
        candidates,
        references,
        training or (),
        meteor,
        image_column=image_column,
        candidate_column=candidate_column,
        reference_column=reference_column,
        encoding=encoding,
    )
    if json:
        return print_json(scores)
    for name, interval in scores["intervals"].items():
        ends = "  [{:.2f}, {:.2f}]".format(*interval) if interval else ""
        print(f"{name:<16} {scores[name]:7.2f}{ends}")
    print(f"{scores['n_images']:,} of {scores['n_listed']:,} images. {scores['signature']}")
    if scores["n_images"] < scores["n_listed"]:
        print("The candidates leave images out, so these scores compare only with others on the same images.")
    if not scores["intervals"]["cider"]:
        print("The images are too few for intervals.")


def report(
    name: Annotated[
        str | None, typer.Argument(help="A preset's name or a run's id. Default: the latest whole run.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="Where to write it. Default: report.html in the workspace.")] = None,
    overwrite: Overwrite = False,
    workspace: WorkspacePath = None,
    verbose: Verbose = False,
) -> None:
    """Rebuild a run's HTML report."""
    from vqg.storage.runs import all_runs
    from vqg.tasks.merge.sources import DataSettings
    from vqg.tasks.out_files import OutFile
    from vqg.tasks.report.page import render_report
    from vqg.tasks.report.step import REPORT

    place = Workspace(workspace).require()
    target = OutFile(out or place.root / REPORT, "report", overwrite=overwrite or not out)
    runs = (run for run in all_runs(place) if name in (None, run.name, run.id) and run.status == "finished")
    if not (run := next((run for run in runs if run.addresses("score")), None)):
        raise VqgError(
            f"No finished run{f' named {name}' if name else ''} in {place.root} has scores. Run `vqg run` first."
        )
    artifacts = []
    for step, address in run.artifacts.items():
        artifact = place.store.at(address)
        if not step.startswith("report") and (not run.reported or step in run.reported):
            if artifact is None or place.store.damage(artifact):
                raise VqgError(
                    f"The result of {step} is gone or damaged. "
                    f"`vqg run {run.folder(place) / 'config.yaml'}` rebuilds it."
                )
            artifacts.append(artifact)
    page = render_report(run.name, artifacts, DataSettings(**run.config["data"]).library(place))
    draft = target.draft(".html")
    draft.write_text(page, encoding="utf-8")
    target.replace_with(draft)
    print(target.name)
