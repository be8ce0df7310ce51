"""What a model folder says of where it came from. It lies outside the model's digest, so it can grow."""

import shutil
from pathlib import Path
from typing import Any

from vqg.storage.files import write_json
from vqg.storage.runs import all_runs
from vqg.storage.store import Artifact
from vqg.storage.workspace import Workspace
from vqg.tasks.champions.data import data_name, trained_models, version_of
from vqg.tasks.champions.record import all_data, short_id
from vqg.tasks.older_formats.champions import learned_by
from vqg.tasks.score.cards import LABELLING
from vqg.tasks.tables.catalogue import model_settings, results_in
from vqg.tasks.train.learned import LEARNED, MODEL, PROVENANCE


def provenances(workspace: Workspace, models: list[Artifact]) -> list[dict[str, Any]]:
    known, first_runs = all_data(workspace), dict[str, str]()
    for run in all_runs(workspace):
        first_runs |= dict.fromkeys(run.artifacts.values(), run.id)
    validation: dict[str, list[dict[str, Any]]] = {one.address: [] for one in models}
    for result in results_in(one for one in workspace.store.all("score") if one.facts.get("train") in validation):
        if result.split == "val" and not result.control:
            names = ("dataset", "sampler", "captions", "n_images", *(LABELLING if result.judge else ()))
            validation[result.scored.facts["train"]].append(
                {name: getattr(result, name) for name in names} | result.scores
            )
    return [
        {
            "id": short_id(trained.address),
            "model": trained.facts["model"],
            "seed": trained.facts["seed"],
            "run": first_runs.get(trained.address),
            "data": data_name(known, trained),
            "data_digest": version_of(trained),
            "settings": model_settings(trained),
            "validation": validation[trained.address],
        }
        for trained in models
    ]


def record(workspace: Workspace, models: list[Artifact]) -> None:
    for trained, provenance in zip(models, provenances(workspace, models), strict=True):
        _write(trained, provenance, trained / MODEL)


def _write(trained: Artifact, provenance: dict[str, Any], folder: Path) -> None:
    write_json(folder / PROVENANCE, provenance)
    if not (folder / LEARNED).exists() and (learned := learned_by(trained)):
        learned.save(folder)


def export_model(workspace: Workspace, model: Path, target: Path) -> None:
    """A copy that its owner may change, even from a read-only workspace. An older model gets its records too."""
    for path in [path for path in model.rglob("*") if path.is_file()]:
        copy = target / path.relative_to(model)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)
    for trained in (one for one in trained_models(workspace) if one / MODEL == model):
        _write(trained, provenances(workspace, [trained])[0], target)
