"""Any other architecture than SmolVLM's, through its own processor and forward pass.

A tree's prompt is read once. Its branches are then the rows of a batch, each with a copy of the prompt's cache.
"""

import inspect
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from vqg_models.chat.local_files import description, digest_of, weight_files
from vqg_models.chat.local_model import LocalModel, explained, scaled
from vqg_models.errors import VqgError
from vqg_models.generators.vlm.adapter import add_adapter
from vqg_models.generators.vlm.language import Decoder, Tree
from vqg_models.generators.vlm.proposer import VlmProposer
from vqg_models.generators.vlm.sampling import Drawn, draw
from vqg_models.generators.vlm.settings import Drawing, Lora
from vqg_models.model_card import read_card
from vqg_models.photograph import Photograph
from vqg_models.request import Request
from vqg_models.runtime import Runtime
from vqg_models.shipped import ADAPTER
from vqg_models.vision.pretrained import sha256

ROWS_AT_ONCE = 48  # Bounds the copies of the cache.


class PlainTree(Tree):
    def __init__(self, inputs: Any) -> None:
        super().__init__(inputs["input_ids"][0].tolist(), np.empty(0), [])
        self.inputs = inputs
        self.cache: Any = None
        self.rows = {self.prompt_end: 0}  # The cache's row for each node that may still grow.


class PlainDecoder(Decoder):
    """Finish one tree before reading another: Qwen's models keep their latest picture's positions in themselves."""

    def __init__(self, base: str, device: torch.device, dtype: torch.dtype | None = None) -> None:
        super().__init__()
        if description(base).get("is_encoder_decoder") or description(base).get("quantization_config"):
            raise VqgError(
                f"train.base={base} is quantised or an encoder-decoder, and `vlm` can train neither. Name another."
            )
        self.model = model = LocalModel(base, device, dtype)
        self.tokenizer, self.lead, self.end = model.tokenizer, model.lead, model.end
        self.body = model.network.get_decoder()
        self.body_name = next(name for name, module in model.network.named_modules() if module is self.body)

    def encode(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True))

    def seen(self, photograph: Photograph) -> np.ndarray:
        return np.asarray(scaled(photograph.picture()))

    def tree(self, picture: np.ndarray, instruction: str) -> PlainTree:
        return PlainTree(self.model.inputs(Image.fromarray(picture), instruction))

    def forward(self, trees: Sequence[Any], wanted: Sequence[Sequence[int]]) -> Tensor:
        logits = []
        for tree, nodes in zip(trees, wanted, strict=True):
            with explained(self.model.base):
                following = {} if tree.computed else self._read_prompt(tree)
                following |= self._read_branches(tree)
            logits += [following[node] for node in nodes]
        return torch.stack(logits)

    def _read_prompt(self, tree: PlainTree) -> dict[int, Tensor]:
        network = self.model.network
        last_only = {"logits_to_keep": 1} if "logits_to_keep" in inspect.signature(network.forward).parameters else {}
        output = network(**tree.inputs, **last_only, use_cache=True)
        tree.cache, tree.computed = output.cache, tree.prompt_end + 1
        return {tree.prompt_end: output.logits[0, -1]}

    def _read_branches(self, tree: PlainTree) -> dict[int, Tensor]:
        """A row for each new leaf. Only the longest, which have no padding, can grow again."""
        new = range(tree.computed, len(tree.tokens))
        parents = {tree.paths[node][-2] for node in new}
        branches = [[node for node in tree.paths[leaf] if node in new] for leaf in new if leaf not in parents]
        if not branches:
            return {}
        network, longest = self.model.network, max(map(len, branches))
        tokens = [[tree.tokens[node] for node in nodes] + self.end[:1] * (longest - len(nodes)) for nodes in branches]
        tree.cache.reorder_cache(torch.tensor([tree.rows[tree.paths[nodes[0]][-2]] for nodes in branches]))
        inputs = {"input_ids": torch.tensor(tokens, device=network.device)}
        if (tiles := tree.inputs.get("cross_attention_mask")) is not None:  # Llama's, for the tiles that are padding.
            inputs["cross_attention_mask"] = tiles[:, -1:].expand(len(tokens), len(tree.tokens), -1, -1)
        with torch.autograd.graph.saved_tensors_hooks(_kept, lambda kept: kept):
            output = network(**inputs, cache=tree.cache, use_cache=True)
        tree.rows = {nodes[-1]: row for row, nodes in enumerate(branches) if len(nodes) == longest}
        tree.computed = len(tree.tokens)
        rows = zip(branches, output.logits, strict=True)
        return {node: own for nodes, row in rows for node, own in zip(nodes, row, strict=False)}


def _kept(tensor: Tensor) -> Tensor:
    """For the backward pass. Recurrent layers, as in Qwen3.5, overwrite the state that they start from."""
    return tensor.detach().clone() if tensor.requires_grad else tensor


class PlainProposer(VlmProposer):
    language: PlainDecoder

    def drawn(self, photographs: Sequence[Photograph], request: Request, drawing: Drawing) -> list[list[Drawn]]:
        """A photograph at a time, and many samples in several rounds."""
        rounds = math.ceil(drawing.samples / ROWS_AT_ONCE)
        drawing = replace(drawing, samples=math.ceil(drawing.samples / rounds))
        drawn: list[list[Drawn]] = [[] for _ in photographs]
        for photograph, own in zip(photographs, drawn, strict=True):
            for number in range(rounds):
                with self.language.model.lock:
                    growth = self.growth(photograph, replace(request, seed=request.seed * rounds + number), drawing)
                    own += draw(self.language, [growth], drawing)[0]
        return drawn


def load_plain(recipe: Lora, drawing: Drawing, folder: Path, runtime: Runtime) -> PlainProposer:
    decoder, weights = PlainDecoder(recipe.base, torch.device(runtime.device)), digest_of(weight_files(recipe.base))
    if weights != read_card(folder)["base_digest"]:
        raise VqgError(f"The weights of {recipe.base} have changed since this model was made. Train it again.")
    add_adapter(decoder, folder, recipe.scale)
    return PlainProposer(decoder, drawing, (weights, sha256(folder / ADAPTER), recipe.scale, runtime.device))
