"""`run`, `status` and `gc`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from vqg.cli.options import Dask, Data, Json, Overrides, Source, Verbose, WorkspacePath, print_json
from vqg.storage.workspace import Workspace

if TYPE_CHECKING:
    from vqg.flows.execution import Execution

SUMMARY_METRICS = ("bleu4", "meteor", "cider", "grounding", "strength", "inventiveness", "distinct_meteor", "malformed")


def run(
    source: Source,
    overrides: Overrides = None,
    data: Data = None,
    until: Annotated[str | None, typer.Option(metavar="STAGE", help="Stop after this stage.")] = None,
    only: Annotated[str | None, typer.Option(metavar="STAGE", help="Run this stage alone.")] = None,
    force: Annotated[
        list[str] | None, typer.Option(metavar="STAGE", help="Run this stage although it is fresh.")
    ] = None,
    dask: Dask = None,
    workspace: WorkspacePath = None,
    verbose: Verbose = False,
) -> None:
    """Run what is stale, from the data to the report. `vqg status` lists the stages."""
    from vqg.flows.config import load_config
    from vqg.flows.execution import Execution
    from vqg.flows.survey import Selection

    config = load_config(source, overrides or (), data)
    execution = Execution(config, Workspace(workspace), Selection(until, only, tuple(force or ())), dask)
    execution.workspace.create()
    if config.data.scenes and not config.data.path:
        print("This run's data is synthetic: drawn scenes, with questions from templates.", file=sys.stderr)
    execution.complete()
    _summarise(execution)


def _summarise(execution: "Execution") -> None:
    from vqg.tasks.generate.system import sample_questions
    from vqg.tasks.report.step import publish
    from vqg.tasks.results.catalogue import results_in
    from vqg.tasks.results.formats import markdown
    from vqg.tasks.results.tables import tables, too_few
    from vqg_models.metrics.named import plug_in_metrics

    made = {
        stage: [one for step, one in execution.done.items() if step.stage == stage]
        for stage in ("merge", "generate", "score", "report")
    }
    synthetic = any(merged.facts["synthetic"] for merged in made["merge"])
    parts = []
    if made["generate"] and (execution.built or synthetic):
        parts += [sample_questions(made["generate"][len(made["generate"]) // 2])]
    if results := results_in(made["score"]):
        split = min(result["split"] for result in results)
        shown = [result for result in results if result["split"] == split]
        parts += [markdown(tables(shown, [*SUMMARY_METRICS, *plug_in_metrics()]))]
    parts += too_few(made["score"])
    parts += [f"Report: {publish(report, execution.workspace)}" for report in made["report"]]
    if synthetic:
        parts += [
            "These scores are on synthetic drawings, and say nothing about real photographs. For real data:\n"
            "  vqg run best data.max_images=3000    (downloads under 1 GB)\n"
            "  vqg run best --data questions.csv    (your own pictures)"
        ]
    if parts:
        print("\n\n".join(parts))


def status(
    source: Source,
    overrides: Overrides = None,
    data: Data = None,
    json: Json = False,
    workspace: WorkspacePath = None,
    verbose: Verbose = False,
) -> None:
    """Show what a run would do, and which setting or input changed."""
    from vqg.flows import survey
    from vqg.flows.config import load_config
    from vqg.flows.plan import plan

    place = Workspace(workspace)
    rows = survey.status(plan(load_config(source, overrides or (), data), place), place)
    if json:
        print_json(rows)
    else:
        print("\n".join("{stage:<10} {state:<8} {reason}".format(**row) for row in rows))


def gc(
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Remove it. Without this, nothing is removed.")] = False,
    keep: Annotated[int, typer.Option(min=1, help="How many of the latest whole runs of each name to keep.")] = 1,
    workspace: WorkspacePath = None,
    verbose: Verbose = False,
) -> None:
    """Show, or remove, the artifacts that no recent run refers to."""
    from vqg.storage.files import locked
    from vqg.storage.garbage import find_garbage, remove
    from vqg.storage.runs import all_runs

    place = Workspace(workspace).require()
    with locked(place.locks / "gc", "collecting garbage"):
        if live := [run.id for run in all_runs(place) if run.is_live(place)]:
            print(f"Run {live[0]} is live, and may reuse any artifact. Nothing is removed until it ends.")
            return
        total = 0
        for garbage in list(find_garbage(place, keep)):
            total += (size := garbage.size)
            print(f"{size / 1e6:10.1f} MB  {garbage.what}")
            if yes:
                remove(garbage, place)
    print(f"Freed {total / 1e6:.1f} MB." if yes else f"`vqg gc --yes` would free {total / 1e6:.1f} MB.")
