"""A vision-language model as a competent person first runs it: transformers and peft in fp32, on one tile."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from peft import LoraConfig, inject_adapter_in_model
from PIL import Image
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import GenerationConfig, Idefics3Config, Idefics3ForConditionalGeneration

PROMPT = (
    f"<|im_start|>User:<fake_token_around_image><global-img>{'<image>' * 64}<fake_token_around_image>"
    "Ask a natural question.<end_of_utterance>\nAssistant:"
)
PROJECTIONS = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"]


class Plain:
    def __init__(self, config: Path, weights: Path, tokenizer: Path, device: torch.device) -> None:
        """The cache may hold each file in another revision's folder."""
        given = {"config": Idefics3Config.from_json_file(config), "generation_config": GenerationConfig(use_cache=True)}
        self.model = Idefics3ForConditionalGeneration.from_pretrained(weights.parent, **given, dtype=torch.float32)
        self.model.to(device).requires_grad_(False)
        self.tokenizer, self.device = Tokenizer.from_file(str(tokenizer)), device

    def _tokens(self, text: str) -> Tensor:
        return torch.tensor(self.tokenizer.encode(text, add_special_tokens=False).ids, device=self.device)

    def _pixels(self, path: Path) -> Tensor:
        picture = Image.open(path).convert("RGB").resize((512, 512), Image.Resampling.BILINEAR)
        return torch.tensor(np.asarray(picture), device=self.device).permute(2, 0, 1)[None] / 127.5 - 1

    def ask(self, path: Path) -> str:
        """One greedy question, of at most the 16 tokens that the product allows."""
        prompt = self._tokens(PROMPT)
        written = self.model.generate(
            input_ids=prompt[None],
            attention_mask=torch.ones_like(prompt)[None],
            pixel_values=self._pixels(path)[None],
            max_length=len(prompt) + 16,
            eos_token_id=self._tokens("?<end_of_utterance>").tolist(),
            pad_token_id=0,
        )
        return self.tokenizer.decode(written[0, len(prompt) :].tolist())

    def add_adapter(self) -> None:
        inject_adapter_in_model(
            LoraConfig(r=16, lora_alpha=32, target_modules=PROJECTIONS), self.model.model.text_model
        )

    def loss(self, examples: Sequence[tuple[Path, str]]) -> Tensor:
        """A row for each question, with its picture encoded again."""
        rows = pad_sequence([self._tokens(f"{PROMPT} {question}") for _, question in examples], batch_first=True)
        labels = rows.masked_fill(rows == 0, -100)
        labels[:, : len(self._tokens(PROMPT))] = -100
        pixels = torch.stack([self._pixels(path) for path, _ in examples])
        return self.model(input_ids=rows, attention_mask=rows != 0, pixel_values=pixels, labels=labels).loss
