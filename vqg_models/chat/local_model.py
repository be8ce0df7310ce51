"""Any image-text-to-text model, through transformers' own processor and chat template."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from PIL import Image
from transformers import (
    CONFIG_MAPPING,
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING,
    AutoConfig,
    AutoProcessor,
    GenerationConfig,
)

from vqg_models.chat.local_files import described, description, settled, weight_files
from vqg_models.devices import has_bfloat16
from vqg_models.errors import VqgError
from vqg_models.vision.pretrained import no_progress_bars

LONGEST_SIDE, SHORTEST_SIDE = 768, 32  # Pixels. Some models read a token for each patch, and refuse a thin strip.
TILING = ("do_image_splitting", "crop_to_patches")  # Switched off: SmolVLM would read up to 17 tiles for one.
_REPLY = "Where is this"


def scaled(picture: Image.Image) -> Image.Image:
    scale = min(1.0, LONGEST_SIDE / max(picture.size))
    width, height = (max(SHORTEST_SIDE, round(side * scale)) for side in picture.size)
    return picture.resize((width, height), Image.Resampling.BICUBIC, reducing_gap=3)


class LocalModel:
    def __init__(self, base: str, device: torch.device, dtype: torch.dtype | None = None) -> None:
        base = settled(base)
        self.base, self.device = base, device
        self.dtype = dtype or (torch.bfloat16 if has_bfloat16(device) else torch.float32)
        self.lock = threading.Lock()  # Qwen's models keep their latest picture's positions in themselves.
        configuration = _configuration(base)
        with explained(base):
            self.processor = AutoProcessor.from_pretrained(described(base), trust_remote_code=False)
        if not hasattr(self.processor, "image_processor"):
            raise VqgError(f"{base} has no processor for pictures. Save its processor into the same folder.")
        self.tokenizer = self.processor.tokenizer
        added = self.tokenizer.added_tokens_decoder.values()
        self.control = [token.content for token in added if token.special or token.content.startswith("<")]
        self.processor.chat_template = self.processor.chat_template or self.tokenizer.chat_template
        if not self.processor.chat_template:
            raise VqgError(f"{base} has no chat template, so it cannot be instructed. Name its instruct version.")
        with explained(base):
            self.lead, closing = self._around_a_reply()
        self.network = _network(base, configuration, device, self.dtype)
        published = self.network.generation_config.eos_token_id
        ends = [*closing, *(published if isinstance(published, list) else [published]), self.tokenizer.eos_token_id]
        self.end: list[int] = [token for token in dict.fromkeys(ends) if token is not None]  # Of its turn.
        # How to draw is the caller's choice, and not the publisher's.
        self.network.generation_config = GenerationConfig(
            eos_token_id=self.end,
            pad_token_id=self.end[0],
            decoder_start_token_id=self.network.generation_config.decoder_start_token_id,
        )

    def _around_a_reply(self) -> tuple[str, list[int]]:
        """The space, if any, that the template puts before a reply, and the token, if any, that closes one."""
        asked = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": "Ask."}]}]
        answered = [*asked, {"role": "assistant", "content": [{"type": "text", "text": _REPLY}]}]
        prompt = self.processor.apply_chat_template(asked, add_generation_prompt=True)
        before, _, after = self.processor.apply_chat_template(answered).rpartition(_REPLY)
        closing = self.tokenizer.encode(after.strip(), add_special_tokens=False)[:1]
        lead = " " if before == f"{prompt} " else ""
        return lead, [token for token in closing if token in self.tokenizer.added_tokens_decoder]

    def inputs(self, picture: Image.Image, text: str) -> Any:
        """The network's arguments for one turn about a `scaled` picture. The text is never read as control tokens."""
        for token in self.control:  # Despite `sanitize_control_tokens`, some processors count pictures in the text.
            text = text.replace(token, f"{token[0]} {token[1:]}")
        content = [{"type": "image", "image": picture}, {"type": "text", "text": text}]
        whole = {name: False for name in TILING if hasattr(self.processor.image_processor, name)}
        with explained(self.base):
            inputs = self.processor.apply_chat_template(
                [{"role": "user", "content": content}],
                add_generation_prompt=True,
                tokenize=True,
                return_dict=True,
                return_tensors="pt",
                processor_kwargs=whole,
                **({"enable_thinking": False} if "enable_thinking" in str(self.processor.chat_template) else {}),
            )
        return inputs.to(self.device, dtype=self.dtype)


def _configuration(base: str) -> Any:
    values = description(base)
    if "auto_map" in values and values.get("model_type") not in CONFIG_MAPPING:
        raise VqgError(
            f"{base} needs code of its own, which vqg never runs. Name a version that is built into transformers, "
            "whose name often ends in -hf, or put it on a server and give --server."
        )
    with explained(base):
        configuration = AutoConfig.from_pretrained(described(base), trust_remote_code=False)
    if type(configuration) not in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
        raise VqgError(
            f"{base} is a {configuration.model_type} model, which cannot write about pictures. "
            "Name an image-text-to-text model, such as HuggingFaceTB/SmolVLM2-500M-Video-Instruct."
        )
    return configuration


def _network(base: str, configuration: Any, device: torch.device, dtype: torch.dtype) -> Any:
    weight_files(base)
    with explained(base), no_progress_bars():
        network, report = MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING[type(configuration)].from_pretrained(
            described(base),
            config=configuration,
            dtype=dtype,
            device_map=device,
            attn_implementation=None,  # A configuration can name a kernel to download, which is code.
            use_safetensors=True,
            trust_remote_code=False,
            output_loading_info=True,
        )
    if missing := report["missing_keys"]:  # transformers has filled them at random.
        raise VqgError(f"The weights of {base} lack {min(missing)}. Download or save the model again.")
    return network.eval().requires_grad_(False)


@contextmanager
def explained(base: str) -> Iterator[None]:
    try:
        yield
    except VqgError:
        raise
    except torch.OutOfMemoryError:
        raise VqgError(f"{base} does not fit in the GPU's memory. Name a smaller model, or use the CPU.") from None
    except Exception as error:  # Each architecture raises its own kinds, for a damaged file or a missing library.
        cause = " ".join(str(error).split())[:300]
        raise VqgError(
            f"transformers cannot use {base} ({type(error).__name__}: {cause}). "
            "Mend that, or put the model on a server and give --server."
        ) from None
