"""The LoRA adapter, through peft, and its files."""

from pathlib import Path

import torch
from peft import LoraConfig, LoraModel, get_peft_model_state_dict, set_peft_model_state_dict
from safetensors import SafetensorError
from safetensors.torch import load_file, save

from vqg_models.errors import VqgError
from vqg_models.generators.checkpoints import Tensors, copied
from vqg_models.generators.vlm.language import Language
from vqg_models.generators.vlm.settings import Lora

ADAPTER = "adapter_model.safetensors"
PROJECTIONS = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"]


class Adapter:
    """Making one changes the language model in place."""

    def __init__(self, language: Language, recipe: Lora) -> None:
        settings = LoraConfig(r=recipe.rank, lora_alpha=recipe.scale * recipe.rank, target_modules=PROJECTIONS)
        self.body, self.lora = language.body, LoraModel(language.body, settings, "default")
        self.parameters = [parameter for parameter in self.body.parameters() if parameter.requires_grad]
        for parameter in self.parameters:  # Small updates would be lost in bfloat16.
            parameter.data = parameter.data.to(torch.float32)

    def state(self) -> Tensors:
        return copied(get_peft_model_state_dict(self.body, save_embedding_layers=False))

    def restore(self, state: Tensors) -> None:
        set_peft_model_state_dict(self.body, state)

    def save(self, folder: Path) -> None:
        (folder / ADAPTER).write_bytes(save(self.state()))

    def load(self, folder: Path) -> None:
        try:
            state = load_file(folder / ADAPTER)
        except (OSError, SafetensorError) as error:
            raise VqgError(f"{folder / ADAPTER} is missing or damaged ({error}). Copy or train it again.") from None
        if {name: one.shape for name, one in state.items()} != {name: one.shape for name, one in self.state().items()}:
            raise VqgError(f"{folder / ADAPTER} does not fit its base model. Copy or train it again.")
        self.restore(state)

    def merge(self) -> None:
        """Add it into the base weights, after which it costs nothing."""
        self.lora.merge_and_unload()
        self.body.requires_grad_(False)
