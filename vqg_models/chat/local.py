"""A chat model in this process."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from transformers import LogitsProcessorList

from vqg_models.chat.attempts import ATTEMPTS, Written, again, understood
from vqg_models.chat.cache import ReplyCache
from vqg_models.chat.chat import BadReply, Chat, Prompt, T
from vqg_models.chat.local_files import all_files, digest_of
from vqg_models.chat.local_model import LocalModel, explained, scaled
from vqg_models.photograph import randomness
from vqg_models.runtime import Runtime
from vqg_models.vision.pictures import PictureError

MIN_P = 0.02  # A token this much less likely than the likeliest is never drawn.


class LocalChat(Chat):
    """One picture at a time, with random numbers of its own, so that a reply depends on its prompt alone."""

    def __init__(self, base: str, runtime: Runtime) -> None:
        super().__init__(base)
        self.model = LocalModel(base, torch.device(runtime.device))
        self.cache = ReplyCache(runtime.replies, f"{digest_of(all_files(self.model.base))} {self.model.dtype}")

    def replies(self, prompts: Iterable[Prompt[T]]) -> Iterator[T | BadReply]:
        for prompt in prompts:
            try:
                yield self._reply(prompt, scaled(prompt.photograph.picture()))
            except PictureError as error:
                yield BadReply(str(error))

    def _reply(self, prompt: Prompt[T], picture: Image.Image) -> T | BadReply:
        path = self.cache.path(prompt, repr(picture.size).encode() + picture.tobytes())
        reply = understood(prompt, Written(self.cache.read(path)))
        if not isinstance(reply, BadReply):
            self.used["cached_replies"] += 1
            return reply
        for _ in range(ATTEMPTS):
            written = self._written(prompt, picture)
            reply = understood(prompt, written)
            if not isinstance(reply, BadReply):
                self.cache.write(path, written.text)
                return reply
            prompt = again(prompt, written)
        return BadReply(f"{reply}, in the last of {ATTEMPTS} attempts")

    def _written(self, prompt: Prompt[Any], picture: Image.Image) -> Written:
        model, (random,) = self.model, randomness(np.asarray(picture)[None], prompt.seed)
        drawing = LogitsProcessorList([partial(_with_noise, prompt.temperature, random)] if prompt.temperature else [])
        with model.lock, torch.inference_mode(), explained(model.base):
            inputs = model.inputs(picture, prompt.text)
            (row,) = model.network.generate(**inputs, max_new_tokens=prompt.max_tokens, logits_processor=drawing)
        read = inputs["input_ids"].shape[1]
        tokens = row[1 if model.network.config.is_encoder_decoder else read :].tolist()
        self.used.update(requests=1, prompt_tokens=read, reply_tokens=len(tokens))
        said = [token for token in tokens if token not in model.end]
        return Written(model.tokenizer.decode(said, skip_special_tokens=True), is_cut_off=said == tokens)


def _with_noise(temperature: float, random: np.random.Generator, _: Tensor, logits: Tensor) -> Tensor:
    """The arg max of these scores is a draw from the softmax (the Gumbel trick)."""
    scores = (logits - logits.max()) / temperature
    noise = torch.from_numpy(random.gumbel(size=scores.shape)).to(scores)
    return (scores + noise).masked_fill(scores.exp() < MIN_P, -torch.inf)
