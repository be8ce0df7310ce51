"""The LoRA adapter: trained through peft, stored as peft stores one, and added into the base weights for asking."""

import json
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import nn

from vqg_models.errors import VqgError
from vqg_models.generators.checkpoints import Tensors, copied
from vqg_models.generators.vlm.language import Decoder
from vqg_models.generators.vlm.settings import Lora
from vqg_models.older_formats import present_adapter_name
from vqg_models.shipped import ADAPTER

ADAPTER_CONFIG = "adapter_config.json"


class Adapter:
    """Making one changes the language model in place. Its `state` has the names that it has there."""

    def __init__(self, language: Decoder, recipe: Lora) -> None:
        from peft import LoraConfig, LoraModel

        self.body, self.prefix = language.body, _prefix(language)
        targets = _projections(self.body, recipe.first_layer)
        size = {"r": recipe.rank, "lora_alpha": recipe.scale * recipe.rank}
        self.lora = LoraModel(self.body, LoraConfig(**size, target_modules=targets), "default")
        # peft's own writer lists the targets in another order each time, and a folder is known by its digest.
        self.description = {"peft_type": "LORA", "base_model_name_or_path": recipe.base, **size}
        self.description["target_modules"] = [f"{language.body_name}.{name}" for name in targets]
        self.parameters = [parameter for parameter in self.body.parameters() if parameter.requires_grad]
        for parameter in self.parameters:  # Small updates would be lost in bfloat16.
            parameter.data = parameter.data.to(torch.float32)

    def state(self) -> Tensors:
        from peft import get_peft_model_state_dict

        return copied(get_peft_model_state_dict(self.body, save_embedding_layers=False))

    def restore(self, state: Tensors) -> None:
        from peft import set_peft_model_state_dict

        set_peft_model_state_dict(self.body, state)

    def save(self, folder: Path, dtype: torch.dtype = torch.float32) -> None:
        """For `PeftModel.from_pretrained` on the whole model."""
        (folder / ADAPTER).write_bytes(save({self.prefix + name: one.to(dtype) for name, one in self.state().items()}))
        (folder / ADAPTER_CONFIG).write_text(json.dumps(self.description, indent=1) + "\n", encoding="utf-8")

    def load(self, folder: Path) -> None:
        state = _read(folder, self.prefix)
        if {name: one.shape for name, one in state.items()} != {name: one.shape for name, one in self.state().items()}:
            raise _misfit(folder)
        self.restore(state)


def add_adapter(language: Decoder, folder: Path, scale: float) -> None:
    """W + scale B A, after which it costs nothing. Importing peft for this would add seconds to every `ask`."""
    state = _read(folder, _prefix(language))
    for layer in (name.removesuffix(".lora_A.weight") for name in state if name.endswith(".lora_A.weight")):
        try:
            weight = language.body.get_parameter(f"{layer}.weight")
            A, B = (state[f"{layer}.lora_{part}.weight"].to(weight.device, torch.float32) for part in "AB")
            weight.data = torch.addmm(weight.float(), B, A, alpha=scale).to(weight.dtype)
        except (AttributeError, KeyError, RuntimeError):
            raise _misfit(folder) from None


def _projections(body: nn.Module, first_layer: int) -> list[str]:
    """The linear maps in its numbered layers, from `first_layer` on. Most models have seven in each."""
    names = [name for name, module in body.named_modules() if isinstance(module, nn.Linear)]
    return [name for name in names if int(next(filter(str.isdigit, name.split(".")), -1)) >= first_layer]


def _prefix(language: Decoder) -> str:
    return f"base_model.model.{language.body_name}."


def _read(folder: Path, prefix: str) -> Tensors:
    try:
        stored = load_file(folder / ADAPTER)
    except (OSError, SafetensorError) as error:
        raise VqgError(f"{folder / ADAPTER} is missing or damaged ({error}). Copy or train it again.") from None
    return {present_adapter_name(name).removeprefix(prefix): one for name, one in stored.items()}


def _misfit(folder: Path) -> VqgError:
    return VqgError(f"{folder / ADAPTER} does not fit its base model. Copy or train it again.")
