"""The one answer to "which model?", for `ask`, `export`, `vqg.load` and fine-tuning."""

import logging
from pathlib import Path

from vqg.storage.runs import all_runs
from vqg.storage.store import Artifact
from vqg.storage.workspace import Workspace
from vqg.tasks.champions.addresses import REGISTRY, registered_folder
from vqg.tasks.champions.data import data_with, version_of
from vqg.tasks.champions.record import OUTDATED, Champions, label, short_id
from vqg.tasks.train.learned import MODEL
from vqg_models.errors import VqgError, unknown
from vqg_models.generators.chat import CHAT
from vqg_models.generators.vlm.recipes import STARTER
from vqg_models.model_card import CARD
from vqg_models.untrained import chat_folder, needs_no_training, untrained_folder

log = logging.getLogger(__name__)


def find_model(workspace: Workspace, name: str | None) -> Path:
    """A model's folder, by anything that `vqg models` or `vqg runs` shows, a registry address or a path.

    With no name it is the champion of the latest run's data. A model of drawings must be asked for by name, and
    without one of real photographs the default is `starter`.
    """
    champions = Champions(workspace)
    folder = _folder(workspace, champions, name)
    for address in champions.outdated:
        if champions.models[address] / MODEL == folder:
            log.warning("%s %s, and may repeat them.", label(champions.models[address]), OUTDATED)
    return folder


def find_model_or_base(
    workspace: Workspace, name: str | None, base: str | None, *, served: bool, instruction: str = ""
) -> Path:
    """As `find_model`, or the folder that describes a chat model."""
    if base is None:
        return find_model(workspace, name)
    if name not in (None, CHAT):
        raise VqgError("Give --model or --base, not both. To have a chat model check that model, give --judge.")
    return chat_folder(base, served=served, instruction=instruction)


def find_parent(workspace: Workspace, name: str) -> Path:
    """As `find_model`, but a name never means a fine-tuned model: a repeated run would build on itself for ever."""
    champions = Champions(workspace)
    models = list(champions.models.values())
    if any(one.facts["model"] == name for one in models):
        model = name
    elif not Path(name).is_dir() and (ranked := _of_data(champions, name)):
        model, models = _champion(champions, ranked).facts["model"], ranked
    else:
        return find_model(workspace, name)
    original = [one for one in models if one.facts["model"] == model and not one.facts["fine_tuned"]]
    if not original:
        raise VqgError(f"train.init_from={name} names only fine-tuned models. Give one's id, from `vqg models`.")
    newest = next((one for one in original if not one.facts["synthetic"]), original[0])
    data = data_with(champions.known, version_of(newest))
    ranked = [one for one in champions.ranked(data) if one in original] if data else []
    return _whole(workspace, _champion(champions, [*ranked, newest]))


def _folder(workspace: Workspace, champions: Champions, name: str | None) -> Path:
    if name and name.startswith(REGISTRY):
        return registered_folder(workspace, name)
    models = list(champions.models.values())
    named = [one for one in models if name in (None, one.facts["model"])]
    of_photographs = [one for one in named if not one.facts["synthetic"]]
    if name is None and not of_photographs:
        return untrained_folder(STARTER)
    if name and not named and needs_no_training(name):
        return untrained_folder(name)
    if named:  # Without a ranking, the runs that trained these never finished.
        data = champions.latest(name)
        ranked = champions.ranked(data, name) if data else of_photographs or named
        return _whole(workspace, _champion(champions, ranked))
    assert name is not None
    path = Path(name).expanduser()
    for folder in (path / MODEL, path):
        if (folder / CARD).exists():
            return folder.resolve()
    if trained := _with_id(workspace, name, models):
        return _whole(workspace, trained)
    if ranked := _of_data(champions, name):
        return _whole(workspace, _champion(champions, ranked))
    if path.is_dir():
        return path.resolve()
    if models:
        names = [*(one.facts["model"] for one in models), *(data.name for data in champions.known if data.ranking)]
        raise VqgError(f"{unknown('model or model folder', name, dict.fromkeys(names))} `vqg models` lists their ids.")
    raise VqgError(
        f"There is no trained model {name!r} in {workspace.root}. "
        "Train one with `vqg run best --data PATH`, or give a model's folder."
    )


def _champion(champions: Champions, ranked: list[Artifact]) -> Artifact:
    if champion := champions.first_usable(ranked):
        return champion
    raise VqgError(
        f"{label(ranked[0])} {OUTDATED}, and no model can take its place yet. Train one on the data as it is now. "
        f"To use this one all the same, give its id, or run `vqg promote {short_id(ranked[0].address)}`."
    )


def _of_data(champions: Champions, name: str) -> list[Artifact]:
    """The ranking that DATA or DATA:MODEL means."""
    wanted, _, model = name.partition(":")
    data = next((data for data in champions.known if data.name == wanted), None)
    if data and model and not champions.ranked(data, model):
        raise unknown(f"model of {wanted}", model, dict.fromkeys(one.facts["model"] for one in champions.ranked(data)))
    return champions.ranked(data, model or None) if data else []


def _with_id(workspace: Workspace, name: str, models: list[Artifact]) -> Artifact | None:
    """Its own id, or its run's."""
    run = next((run for run in all_runs(workspace) if run.id == name), None)
    if run is None:
        return next((one for one in models if name in (short_id(one.address), one.path.name)), None)
    own = [one for one in models if one.address in run.artifacts.values()]
    if not own:
        raise VqgError(f"Run {name} has no model. `vqg models` lists those that there are.")
    if len(own) > 1:
        choices = ", ".join(f"{short_id(one.address)} ({one.identity.name})" for one in own)
        raise VqgError(f"Run {name} has several models. Say which: {choices}.")
    return own[0]


def _whole(workspace: Workspace, trained: Artifact) -> Path:
    if problem := workspace.store.damage(trained):
        raise VqgError(
            f"The model in {trained.path} cannot be used: {problem}. "
            "Run its preset again to rebuild it, or name another from `vqg models`."
        )
    return trained / MODEL
