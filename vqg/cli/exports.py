"""`export`, `export-split` and `export-questions`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from vqg.cli.options import Base, Instruction, ModelName, Overwrite, Verbose, WorkspacePath
from vqg.storage.workspace import Workspace
from vqg_models.errors import VqgError, unknown

Dataset = Annotated[str | None, typer.Option(help="Needed only where there are several.")]
Split = Annotated[str, typer.Option(help="train, val or test.")]


def export(
    folder: Annotated[Path, typer.Argument(help="A new folder.")],
    model: ModelName = None,
    base: Base = None,
    server: Annotated[
        str | None, typer.Option(metavar="URL", help="Records that --base is on a server, but never the address.")
    ] = None,
    instruction: Instruction = None,
    workspace: WorkspacePath = None,
    verbose: Verbose = False,
) -> None:
    """Copy a model out of the workspace, as a folder that works on any machine."""
    from vqg.tasks.champions.choosing import find_model_or_base
    from vqg.tasks.champions.provenance import export_model
    from vqg.tasks.out_files import new_folder
    from vqg_models.model_card import read_card

    place = Workspace(workspace)
    if base is None and (server or instruction):
        raise VqgError("--server and --instruction go with --base NAME. Any other model is exported as it is.")
    chosen = find_model_or_base(place, model, base, served=server is not None, instruction=instruction or "")
    print(f"Model: {read_card(chosen)['name']} ({chosen})", file=sys.stderr)
    with new_folder(folder) as draft:
        export_model(place, chosen, draft)
    print(folder)


def _only(kind: str, given: str | None, known: list[str]) -> str:
    known = list(dict.fromkeys(known))
    if given is None and len(known) != 1:
        raise VqgError(f"Say which {kind} with --{kind}: {', '.join(known)}.")
    if given is not None and given not in known:
        raise unknown(kind, given, known)
    return given or known[0]


def export_split(
    folder: Annotated[Path, typer.Argument(help="A new folder.")],
    dataset: Dataset = None,
    split: Split = "test",
    workspace: WorkspacePath = None,
    verbose: Verbose = False,
) -> None:
    """Write out the photographs and references of a split of the latest run's data, for another system to answer."""
    from vqg.storage.runs import all_runs
    from vqg.tasks.exports import write_split
    from vqg.tasks.generate.scope import Scope
    from vqg.tasks.merge.sources import DataSettings
    from vqg.tasks.out_files import new_folder

    place = Workspace(workspace).require()
    run = next((run for run in all_runs(place) if run.addresses("merge")), None)
    merged = place.store.at(run.addresses("merge")[0]) if run else None
    if run is None or merged is None:
        raise VqgError(f"{place.root} has no merged data. Make it with `vqg run PRESET --until merge`.")
    sizes = [size for size in merged.facts["splits"] if size["images"]]
    split = _only("split", split, [size["split"] for size in sizes])
    dataset = _only("dataset", dataset, [size["dataset"] for size in sizes if size["split"] == split])
    limit = None if split == "train" else run.config["generate"].get("max_photographs")
    library = DataSettings(**run.config["data"]).library(place)
    with new_folder(folder) as draft:
        count = write_split(draft, merged, library, Scope(max_photographs=limit), dataset, split)
    print(f"{folder}: {count:,} photographs of {dataset} {split}, and references.csv")


def export_questions(
    file: Annotated[Path, typer.Argument(metavar="FILE.csv|parquet")],
    model: Annotated[str | None, typer.Option(help="A name or id. Needed only where there are several.")] = None,
    sampler: Annotated[str | None, typer.Option(help="Needed only where the model has several.")] = None,
    seed: Annotated[int | None, typer.Option(help="Needed only where the model has several.")] = None,
    dataset: Dataset = None,
    split: Split = "test",
    result: Annotated[
        str | None, typer.Option(metavar="ID", help="Picks among results that differ only in settings or data.")
    ] = None,
    overwrite: Overwrite = False,
    workspace: WorkspacePath = None,
    verbose: Verbose = False,
) -> None:
    """Write out the questions behind one row of `vqg compare`, a row a question."""
    from vqg.tasks.exports import GENERATED, generated_rows, out_table, write_table
    from vqg.tasks.tables.catalogue import all_results
    from vqg.tasks.tables.tables import variants

    out = out_table(file, "export-questions", overwrite=overwrite)
    place = Workspace(workspace).require()
    matches = [one for one in all_results(place) if not one.control]
    if not matches:
        raise VqgError(f"There are no results in {place.root} yet. Make some with `vqg run`.")
    if by_model_id := [one for one in matches if model and one.model_id == model]:
        matches, model = by_model_id, None
    wanted = {"model": model, "sampler": sampler, "seed": seed, "split": split, "dataset": dataset}
    for kind, given in wanted.items():
        value = _only(kind, None if given is None else str(given), [str(getattr(one, kind)) for one in matches])
        matches = [one for one in matches if str(getattr(one, kind)) == value]
    by_id = {one.id: one for one in matches}
    labels = dict(zip(by_id, variants(list(by_id.values())), strict=True))
    if result is None and len(by_id) > 1:
        lines = [f"  {name}  {one.data}  {labels[name]}".rstrip() for name, one in by_id.items()]
        raise VqgError("\n".join(["Several results match. Say which with --result, from the newest down:", *lines]))
    chosen = by_id[_only("result", result, list(by_id))]
    generated = place.store.at(chosen.scored.facts["generate"])
    if generated is None or place.store.damage(generated):
        raise VqgError("That result's questions are gone or damaged. Run its preset again to rebuild them.")
    origin = {"data": chosen.data, "model_id": chosen.model_id, "settings": labels[chosen.id]}
    write_table(out, GENERATED, generated_rows(generated, chosen.dataset, chosen.split, origin))
    print(file)
