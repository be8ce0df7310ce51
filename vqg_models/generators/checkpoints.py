"""Groups of named tensors in one safetensors file: a model's weights, or a training run's state after an epoch."""

import json
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from vqg_models.errors import VqgError
from vqg_models.generators.training import Epoch
from vqg_models.older_formats import present_tensor_name

Tensors = dict[str, Tensor]


def copied(state: Mapping[str, Tensor]) -> Tensors:
    return {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in state.items()}


def write_groups(path: Path, groups: Mapping[str, Tensors], notes: dict[str, str] | None = None) -> None:
    tensors = {f"{group}/{name}": one for group, state in groups.items() for name, one in copied(state).items()}
    scratch = path.with_suffix(".partial")
    scratch.write_bytes(save(tensors, notes))  # save_file would make it readable by its owner alone.
    scratch.replace(path)


def read_groups(path: Path) -> tuple[dict[str, Tensors], dict[str, str]]:
    groups: dict[str, Tensors] = {}
    try:
        with safe_open(path, "pt") as file:
            for key in file.keys():  # noqa: SIM118
                group, _, name = key.partition("/")
                groups.setdefault(group, {})[present_tensor_name(name)] = file.get_tensor(key).clone()
            return groups, file.metadata() or {}
    except (OSError, SafetensorError) as error:
        raise VqgError(f"{path} is missing or damaged ({error}). Copy or train the model again.") from None


def save_checkpoint(
    path: Path, groups: dict[str, Tensors], optimizer: torch.optim.Optimizer, history: list[Epoch]
) -> None:
    moments = {str(number): state for number, state in optimizer.state_dict()["state"].items()}
    write_groups(path, groups | moments, {"history": json.dumps(history)})


def resume_checkpoint(path: Path, optimizer: torch.optim.Optimizer) -> tuple[dict[str, Tensors], list[Epoch]]:
    """Restore the optimiser, and return the other groups and the history. Both are empty if there is no checkpoint."""
    try:
        groups, notes = read_groups(path)
    except VqgError:
        return {}, []
    moments = {int(name): state for name, state in groups.items() if name.isdigit()}
    optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})
    return groups, json.loads(notes["history"])
