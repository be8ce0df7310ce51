"""`run`, `status` and `gc`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from vqg.cli.options import Dask, Data, Json, Overrides, Source, Verbose, WorkspacePath, print_json
from vqg.storage.files import locked
from vqg.storage.store import Artifact
from vqg.storage.workspace import Workspace
from vqg_models.errors import VqgError

if TYPE_CHECKING:
    from vqg.flows.execution import Execution

SUMMARY_METRICS = (
    *("bleu4", "meteor", "cider", "good", "false", "grounding"),
    *("strength", "inventiveness", "distinct_meteor", "malformed"),
)


def run(
    source: Source,
    overrides: Overrides = None,
    data: Data = None,
    until: Annotated[str | None, typer.Option(metavar="STAGE", help="Stop after this stage.")] = None,
    only: Annotated[str | None, typer.Option(metavar="STAGE", help="Run this stage alone.")] = None,
    force: Annotated[
        list[str] | None, typer.Option(metavar="STAGE", help="Run this stage although it is fresh.")
    ] = None,
    sweep: Annotated[
        list[str] | None, typer.Option(metavar="KEY=A,B,C", help="Run each of these values. May be repeated.")
    ] = None,
    dask: Dask = None,
    workspace: WorkspacePath = None,
    verbose: Verbose = False,
) -> None:
    """Run what is stale, from the data to the report. `vqg status` lists the stages."""
    from vqg.flows.config import load_config
    from vqg.flows.execution import Execution
    from vqg.flows.launch import complete
    from vqg.flows.survey import Selection
    from vqg.flows.sweep import load_sweep

    variants = load_sweep(source, overrides or (), data, sweep) if sweep else {}
    config = next(iter(variants.values()), None) or load_config(source, overrides or (), data)
    execution = Execution(config, Workspace(workspace), Selection(until, only, tuple(force or ())), dask, variants)
    execution.workspace.create()
    if config.data.scenes and not config.data.path:
        print("This run's data is synthetic: drawn scenes, with questions from templates.", file=sys.stderr)
    complete(execution)
    _summarise(execution)


def _summarise(execution: "Execution") -> None:
    from vqg.tasks.generate.system import sample_questions
    from vqg.tasks.report.step import REPORT, publish
    from vqg.tasks.tables.catalogue import results_in
    from vqg.tasks.tables.formats import markdown
    from vqg.tasks.tables.tables import tables, too_few
    from vqg.tasks.tables.verdict import verdict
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
        split = min(result.split for result in results)
        shown = [result for result in results if result.split == split]
        parts += [markdown(tables(shown, [*SUMMARY_METRICS, *plug_in_metrics()]))]
    parts += too_few(made["score"])
    parts += [f"Report: {publish(report, execution.workspace)}" for report in made["report"][:1]]
    parts += [f"Report on other data: {report / REPORT}" for report in made["report"][1:]]
    if made["score"]:
        parts.append("\n".join(verdict(results)))
    parts += _champions(execution.workspace, made["merge"])
    if synthetic:
        parts += [
            "These scores are on synthetic drawings, and say nothing about real photographs. For real data:\n"
            "  vqg run best data.max_images=3000    (downloads under 1 GB)\n"
            "  vqg run best --data questions.csv    (your own pictures)"
        ]
    if parts:
        print("\n\n".join(parts))


def _champions(workspace: Workspace, merges: list[Artifact]) -> list[str]:
    from vqg.tasks.champions.record import Champions

    champions, versions = Champions(workspace), {merged.digest for merged in merges}
    return [line for data in champions.known if versions & {*data.versions} for line in champions.describe(data)]


def status(
    source: Annotated[
        str | None, typer.Argument(metavar="[PRESET|FILE.yaml]", help="Default: the latest run's settings.")
    ] = None,
    overrides: Overrides = None,
    data: Data = None,
    json: Json = False,
    workspace: WorkspacePath = None,
    verbose: Verbose = False,
) -> None:
    """Show what a run would do, and which setting or input changed. Alone, describe the latest run."""
    from vqg.flows import survey
    from vqg.flows.config import load_config
    from vqg.flows.plan import plan

    place = Workspace(workspace)
    if source is None:
        if data is not None:
            raise VqgError("--data needs a preset, as in `vqg status best --data PATH`.")
        return _latest_status(place, json=json)
    rows = survey.status(plan(load_config(source, overrides or (), data), place), place)
    if json:
        return print_json(rows)
    _print_stages(rows)


def _print_stages(rows: list[dict[str, str]]) -> None:
    for row in rows:
        print("{stage:<10} {state:<8} {reason}".format(**row))


def _latest_status(workspace: Workspace, *, json: bool) -> None:
    from vqg.flows import survey
    from vqg.flows.config import Config
    from vqg.flows.plan import plan
    from vqg.flows.sweep import plan_sweep
    from vqg.storage.runs import all_runs
    from vqg.tasks.champions.listing import list_runs

    runs = all_runs(workspace)
    if not runs:
        raise VqgError(f"There is no run in {workspace.root} yet. `vqg status demo` shows what a preset would do.")
    latest = runs[0]
    (described,) = list_runs(workspace, [latest])
    try:
        variants = {label: Config.checked(values) for label, values in latest.sweep.items()}
        steps = plan_sweep(variants, workspace) if variants else plan(Config.checked(latest.config), workspace)
        rows, problem = survey.status(steps, workspace), None
    except VqgError as error:  # As when its data has moved.
        rows, problem = [], str(error)
    if json:
        return print_json(described | {"stages": rows, "problem": problem})
    print("Run {id} ({name}), started {started}: {status}.".format(**described))
    if latest.error:
        print(f"Its error: {latest.error}")
    if described["data"]:
        print(f"Its data is {described['data']}, and its settings are in {latest.folder(workspace) / 'config.yaml'}.")
    merges = filter(None, map(workspace.store.at, latest.addresses("merge")))
    for line in _champions(workspace, list(merges)):
        print(line)
    print(f"\nIt cannot be repeated now: {problem}" if problem else "\nIf it were repeated now:")
    _print_stages(rows)


def gc(
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Remove it. Without this, nothing is removed.")] = False,
    keep: Annotated[
        int, typer.Option(min=1, help="How many of the latest whole runs of each name and data to keep.")
    ] = 1,
    workspace: WorkspacePath = None,
    verbose: Verbose = False,
) -> None:
    """Show, or remove, the artifacts that no recent run refers to. Models and scores always stay."""
    from vqg.storage.garbage import find_garbage, remove
    from vqg.storage.runs import all_runs
    from vqg.tasks.champions.record import all_data

    place = Workspace(workspace).require()
    with locked(place.locks / "gc", "collecting garbage"):
        if live := [run.id for run in all_runs(place) if run.is_live(place)]:
            print(f"Run {live[0]} is live, and may reuse any artifact. Nothing is removed until it ends.")
            return
        total, names = 0, {version: data.name for data in all_data(place) for version in data.versions}
        for garbage in list(find_garbage(place, keep, names)):
            total += (size := garbage.size)
            print(f"{size / 1e6:10.1f} MB  {garbage.what}")
            if yes:
                remove(garbage, place)
    print(f"Freed {total / 1e6:.1f} MB." if yes else f"`vqg gc --yes` would free {total / 1e6:.1f} MB.")
