"""`runs`, `models` and `promote`."""

import sys
from typing import Annotated, Any

import typer

from vqg.cli.options import Json, Verbose, WorkspacePath, print_json
from vqg.storage.workspace import Workspace


def _print_table(header: list[str], rows: list[list[Any]]) -> None:
    from tabulate import tabulate

    if not rows:
        return print("There are none in this workspace yet. Make some with `vqg run`.", file=sys.stderr)
    print(tabulate(rows, header, disable_numparse=True))


def _validation_cider(scores: list[dict[str, Any]]) -> str:
    """Each dataset's, with the sampler that does best there."""
    best = {one["dataset"]: one["cider"] for one in sorted(scores, key=lambda one: one["cider"])}
    return ", ".join(f"{dataset} {cider:.1f}" for dataset, cider in sorted(best.items()))


def _standing(model: dict[str, Any]) -> str:
    words = [word for word in ("champion", "default", "promoted", "outdated") if model[word]]
    if model["champion_of_its_name"] and not model["champion"]:
        words.insert(0, f"champion {model['model']}")
    return ", ".join(words)


def models(json: Json = False, workspace: WorkspacePath = None, verbose: Verbose = False) -> None:
    """List the trained models, newest first, with their data, settings, validation scores and champions."""
    from vqg.tasks.champions.listing import list_models
    from vqg.tasks.tables.tables import differing

    listed = list_models(Workspace(workspace))
    if json:
        return print_json(listed)
    settings = [one["settings"] | {"seed": one["seed"]} for one in listed]
    rows = [
        [one["id"], one["model"], one["data"], _standing(one), _validation_cider(one["validation"]), label]
        for one, label in zip(listed, differing([one["model"] for one in listed], settings), strict=True)
    ]
    rows = [[*row, one["run"], one["registered"]] for row, one in zip(rows, listed, strict=True)]
    _print_table(["Id", "Model", "Data", "Standing", "Validation CIDEr", "Settings", "Run", "Registered"], rows)


def promote(
    model: Annotated[str | None, typer.Argument(help="An id or name from `vqg models`.")] = None,
    lift: Annotated[bool, typer.Option("--lift", help="End a promotion, so that challenges decide again.")] = False,
    workspace: WorkspacePath = None,
    verbose: Verbose = False,
) -> None:
    """Make a model the champion of its data, until that is lifted."""
    from vqg.tasks.champions import promotion

    print(promotion.promote(Workspace(workspace), model, lift=lift))


def runs(json: Json = False, workspace: WorkspacePath = None, verbose: Verbose = False) -> None:
    """List the runs, newest first, with their data, models, validation scores and the settings that differ."""
    from vqg.tasks.champions.listing import list_runs
    from vqg.tasks.tables.tables import differing

    listed = list_runs(Workspace(workspace))
    if json:
        return print_json(listed)
    names = dict.fromkeys(name for one in listed for name in one["settings"] if name != "data.path")
    settings = [{name: one["settings"].get(name) for name in names} for one in listed]
    rows = [
        [one["id"], one["name"], one["status"], one["data"], "\n".join(map(_model_line, one["models"])), label]
        for one, label in zip(listed, differing([one["name"] for one in listed], settings), strict=True)
    ]
    _print_table(["Id", "Name", "Status", "Data", "Models and validation CIDEr", "Settings"], rows)


def _model_line(model: dict[str, Any]) -> str:
    standing = " (champion)" if model["champion"] else ""
    return f"{model['id']} {model['model']}{standing} {_validation_cider(model['validation'])}".strip()
