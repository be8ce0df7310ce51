"""The LoRA adapter: trained through peft, and added into the base weights for asking."""

from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save

from vqg_models.errors import VqgError
from vqg_models.generators.checkpoints import Tensors, copied
from vqg_models.generators.vlm.language import Language
from vqg_models.generators.vlm.settings import Lora
from vqg_models.shipped import ADAPTER

PROJECTIONS = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"]


class Adapter:
    """Making one changes the language model in place."""

    def __init__(self, language: Language, recipe: Lora) -> None:
        from peft import LoraConfig, LoraModel

        layers = "|".join(map(str, range(recipe.first_layer, len(language.body.layers))))
        targets = rf"layers\.({layers})\.\w+\.({'|'.join(PROJECTIONS)})"
        settings = LoraConfig(r=recipe.rank, lora_alpha=recipe.scale * recipe.rank, target_modules=targets)
        self.body, self.lora = language.body, LoraModel(language.body, settings, "default")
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
        (folder / ADAPTER).write_bytes(save({name: one.to(dtype) for name, one in self.state().items()}))

    def load(self, folder: Path) -> None:
        state = _read(folder)
        if {name: one.shape for name, one in state.items()} != {name: one.shape for name, one in self.state().items()}:
            raise _misfit(folder)
        self.restore(state)


def add_adapter(language: Language, folder: Path, scale: float) -> None:
    """W + scale B A, after which it costs nothing. Importing peft for this would add seconds to every `ask`."""
    state = _read(folder)
    for layer in (name.removesuffix(".lora_A.weight") for name in state if name.endswith(".lora_A.weight")):
        try:
            weight = language.body.get_parameter(f"{layer}.weight")
            A, B = (state[f"{layer}.lora_{part}.weight"].to(weight.device, torch.float32) for part in "AB")
            weight.data = torch.addmm(weight.float(), B, A, alpha=scale).to(weight.dtype)
        except (AttributeError, KeyError, RuntimeError):
            raise _misfit(folder) from None


def _read(folder: Path) -> Tensors:
    try:
        return load_file(folder / ADAPTER)
    except (OSError, SafetensorError) as error:
        raise VqgError(f"{folder / ADAPTER} is missing or damaged ({error}). Copy or train it again.") from None


def _misfit(folder: Path) -> VqgError:
    return VqgError(f"{folder / ADAPTER} does not fit its base model. Copy or train it again.")
