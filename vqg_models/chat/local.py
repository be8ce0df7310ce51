"""A chat model in this process."""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from transformers import LogitsProcessorList

from vqg_models.chat.chat import BadReply, Chat, Prompt, T
from vqg_models.chat.local_model import LocalModel, scaled
from vqg_models.photograph import randomness
from vqg_models.runtime import Runtime
from vqg_models.vision.pictures import PictureError

ATTEMPTS = 3
RETRY_TEMPERATURE = 0.7  # At the least, since the likeliest reply would only come again.
MIN_P = 0.02  # A token this much less likely than the likeliest is never drawn.


class LocalChat(Chat):
    """One picture at a time, with random numbers of its own, so that a reply depends on its prompt alone."""

    def __init__(self, base: str, runtime: Runtime) -> None:
        super().__init__(base)
        key = f"chat {base}"  # A generator and its judge share one copy.
        if key not in runtime.lent:
            runtime.lent[key] = LocalModel(base, torch.device(runtime.device))
        self.model: LocalModel = runtime.lent[key]

    def replies(self, prompts: Iterable[Prompt[T]]) -> Iterator[T | BadReply]:
        return map(self._reply, prompts)

    def _reply(self, prompt: Prompt[T]) -> T | BadReply:
        try:
            picture = scaled(prompt.photograph.picture())
        except PictureError as error:
            return BadReply(str(error))
        (random,) = randomness(np.asarray(picture)[None], prompt.seed)
        for attempt in range(ATTEMPTS):
            temperature = max(prompt.temperature, RETRY_TEMPERATURE) if attempt else prompt.temperature
            try:
                return prompt.read(self._written(picture, prompt, temperature, random))
            except BadReply as error:
                fault = error
        return fault

    def _written(self, picture: Image.Image, prompt: Prompt[T], temperature: float, random: np.random.Generator) -> str:
        model = self.model
        drawing = LogitsProcessorList([partial(_with_noise, temperature, random)] if temperature else [])
        with model.lock, torch.inference_mode():
            inputs = model.inputs(picture, prompt.text)
            (row,) = model.network.generate(**inputs, max_new_tokens=prompt.max_tokens, logits_processor=drawing)
        read = inputs["input_ids"].shape[1]
        tokens = row[1 if model.network.config.is_encoder_decoder else read :].tolist()
        self.used.update(requests=1, prompt_tokens=read, reply_tokens=len(tokens))
        if tokens[-1] not in model.end:
            raise BadReply(f"the model's reply was cut off after {prompt.max_tokens} tokens")
        text = model.tokenizer.decode(tokens[:-1], skip_special_tokens=True).rpartition("</think>")[2].strip()
        if not text:
            raise BadReply("the model's reply was empty")
        return str(text)


def _with_noise(temperature: float, random: np.random.Generator, _: Tensor, logits: Tensor) -> Tensor:
    """The arg max of these scores is a draw from the softmax (the Gumbel trick)."""
    scores = (logits - logits.max()) / temperature
    noise = torch.from_numpy(random.gumbel(size=scores.shape)).to(scores)
    return (scores + noise).masked_fill(scores.exp() < MIN_P, -torch.inf)
