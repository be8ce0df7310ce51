"""The one answer to "which model?", for `ask`, `export`, `vqg.load` and fine-tuning."""

from pathlib import Path

from vqg.storage.champions import DRAWINGS, Body
from vqg.storage.runs import all_runs
from vqg.storage.store import Artifact
from vqg.storage.workspace import Workspace
from vqg.tasks.champions.addresses import REGISTRY, registered_folder
from vqg.tasks.champions.adoption import all_bodies, trained_models, version_of
from vqg.tasks.champions.bodies import body_with
from vqg.tasks.train.learned import MODEL
from vqg_models.errors import VqgError, unknown
from vqg_models.generators.vlm.recipes import STARTER
from vqg_models.model_card import CARD, read_card
from vqg_models.untrained import untrained_folder

ID_LENGTH = 8


def short_id(address: str) -> str:
    return address.rpartition("/")[2][:ID_LENGTH]


def champion_of(bodies: list[Body], model: str | None) -> str | None:
    """The champion of the latest data that has one, of this name or of all. Drawings come last, and only by name."""
    real = [body for body in bodies if body.kind != DRAWINGS]
    if model is None:
        return next((body.champion for body in real if body.champion), None)
    drawn = [body for body in bodies if body.kind == DRAWINGS]
    return next(filter(None, (body.champion_named(model) for body in real + drawn)), None)


def find_model(workspace: Workspace, name: str | None) -> Path:
    """A model's folder, by anything that `vqg models` or `vqg runs` shows, a registry address or a path.

    With no name it is the champion of the latest run's data. A model of drawings must be asked for by name, and
    without one of real photographs the default is `starter`.
    """
    if name and name.startswith(REGISTRY):
        return registered_folder(workspace, name)
    models = trained_models(workspace)
    named = [one for one in models if name in (None, one.facts["model"])]
    of_photographs = [one for one in named if not one.facts["synthetic"]]
    if name in (None, STARTER) and not of_photographs:
        return untrained_folder(STARTER)
    bodies = all_bodies(workspace)
    if named:  # Without a champion, the runs that trained these never finished.
        return _whole(workspace, champion_of(bodies, name) or (of_photographs or named)[0].address)
    assert name is not None
    if (path := Path(name).expanduser()).is_dir() and (folder := _model_in(path)):
        return folder
    if address := _listed(workspace, name, models, bodies):
        return _whole(workspace, address)
    if path.is_dir():
        return path.resolve()
    if models:
        names = [*(one.facts["model"] for one in models), *(body.name for body in bodies if body.champion)]
        raise VqgError(f"{unknown('model or model folder', name, dict.fromkeys(names))} `vqg models` lists their ids.")
    raise VqgError(
        f"There is no trained model {name!r} in {workspace.root}. "
        "Train one with `vqg run best --data PATH`, or give a model's folder."
    )


def find_parent(workspace: Workspace, name: str) -> Path:
    """As `find_model`, but a name never means a fine-tuned model: a repeated run would build on itself for ever."""
    models, bodies = trained_models(workspace), all_bodies(workspace)
    data = next((body for body in bodies if body.name == name.partition(":")[0]), None)
    if name != STARTER and any(one.facts["model"] == name for one in models):
        model = name
    elif data and not Path(name).is_dir():
        model = read_card(find_model(workspace, name))["name"]
        models = [one for one in models if version_of(one) in data.versions]
    else:
        return find_model(workspace, name)
    original = [one for one in models if one.facts["model"] == model and not one.facts["fine_tuned"]]
    if not original:
        raise VqgError(f"train.init_from={name} names only fine-tuned models. Give one's id, from `vqg models`.")
    newest = next((one for one in original if not one.facts["synthetic"]), original[0])
    body = body_with(bodies, version_of(newest))
    reigns = body.reigns.get(model, []) if body else []
    addresses = {one.address for one in original}
    return _whole(workspace, next((one for one in reversed(reigns) if one in addresses), newest.address))


def _model_in(path: Path) -> Path | None:
    return next((folder.resolve() for folder in (path / MODEL, path) if (folder / CARD).exists()), None)


def _listed(workspace: Workspace, name: str, models: list[Artifact], bodies: list[Body]) -> str | None:
    """The address for a model's id, DATA, DATA:MODEL or a run's id."""
    if by_id := [one.address for one in models if name in (short_id(one.address), one.path.name)]:
        return by_id[0]
    data, _, model = name.partition(":")
    if body := next((body for body in bodies if body.name == data), None):
        if model and model not in body.reigns:
            raise unknown(f"model of {data}", model, body.reigns)
        return body.champion_named(model) if model else body.champion
    if run := next((run for run in all_runs(workspace) if run.id == name), None):
        own = [one for one in models if one.address in run.artifacts.values()]
        if not own:
            raise VqgError(f"Run {name} has no model. `vqg models` lists those that there are.")
        if len(own) > 1:
            choices = ", ".join(f"{short_id(one.address)} ({one.identity.name})" for one in own)
            raise VqgError(f"Run {name} has several models. Say which: {choices}.")
        return own[0].address
    return None


def _whole(workspace: Workspace, address: str) -> Path:
    chosen = workspace.store.at(address)
    problem = workspace.store.damage(chosen) if chosen else "it has been deleted"
    if chosen is None or problem:
        raise VqgError(
            f"The model in {workspace.store.root / address} cannot be used: {problem}. "
            "Run its preset again to rebuild it, or name another from `vqg models`."
        )
    return chosen / MODEL
