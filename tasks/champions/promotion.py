"""Makes a model the champion by hand."""

from vqg.storage.workspace import Workspace
from vqg.tasks.champions.choosing import find_model
from vqg.tasks.champions.data import data_with, trained_models, version_of
from vqg.tasks.champions.record import Champions, changing
from vqg.tasks.mlflow.tracking import track
from vqg.tasks.train.learned import MODEL
from vqg_models.errors import VqgError


def promote(workspace: Workspace, model: str | None = None, *, lift: bool = False) -> str:
    """`lift` ends the promotion in that model's data, or else the latest one. Returns who the champion now is."""
    if model is None and not lift:
        raise VqgError("Name a model from `vqg models` to promote, or end a promotion with --lift.")
    with changing(workspace.require().create()) as known:
        data, address = next((data for data in known if data.promoted), None), None
        if model is not None:
            folder = find_model(workspace, model)
            trained = next((one for one in trained_models(workspace) if one / MODEL == folder), None)
            if trained is None or (data := data_with(known, version_of(trained))) is None:
                raise VqgError(f"{model} is not a model in {workspace.root}. Give an id from `vqg models`.")
            address = trained.address
        if data is None or (lift and not data.promoted):
            raise VqgError("There is no such promotion to lift. `vqg models` shows which models are promoted.")
        data.promoted = None if lift else address
        if not lift:
            known.sort(key=lambda other: other is not data)
    track(workspace)
    return "\n".join(Champions(workspace, known).describe(data))
