"""The language model, run on trees of tokens.

A photograph's prompt is a trunk, and its questions are branches. Each token attends to its ancestors alone, so the
prompt and any shared first words are computed once. All trees lie side by side in one row, with no padding.

Shapes: N new tokens, K tokens so far, D embedding size, V tokens in the vocabulary.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor, nn
from transformers import AttentionInterface, Idefics3ForConditionalGeneration

from vqg_models.devices import has_bfloat16
from vqg_models.linear import pack_linear_layers
from vqg_models.photograph import Photograph
from vqg_models.runtime import Runtime
from vqg_models.vision.pretrained import TOKENIZER, load_pretrained, model_file

IN_TREES = "vqg_trees"
BEFORE_PICTURE = "<|im_start|>User:<fake_token_around_image><global-img>"
AFTER_PICTURE = "<fake_token_around_image>"
END_OF_TURN = "<end_of_utterance>"


class Tree:
    """One photograph's tokens, numbered in the order in which they were added."""

    def __init__(self, before: Sequence[int], picture: np.ndarray, after: Sequence[int]) -> None:
        self.picture, self.picture_start = picture, len(before)
        self.tokens = [*before, *[0] * len(picture), *after]
        self.paths = [list(range(node + 1)) for node in range(len(self.tokens))]  # From the first token to each.
        self.prompt_end, self.prompt = len(self.tokens) - 1, (picture.tobytes(), *after)
        self.children: dict[tuple[int, int], int] = {}
        self.computed = 0  # How many tokens the model has read.
        self.memory: dict[int, tuple[Tensor, Tensor]] = {}  # Their keys and values, by layer.
        self.states: list[Tensor] = []  # Their hidden states after the watched layer, a pass at a time.

    def grow(self, parent: int, token: int) -> int:
        if (parent, token) not in self.children:
            node = self.children[parent, token] = len(self.tokens)
            self.tokens.append(token)
            self.paths.append([*self.paths[parent], node])
        return self.children[parent, token]

    def branch(self, tokens: Sequence[int]) -> list[int]:
        """Add tokens after the prompt. Returns the node before each, and then the last one's own."""
        nodes = [self.prompt_end]
        for token in tokens:
            nodes.append(self.grow(nodes[-1], token))
        return nodes

    def said(self, node: int) -> list[int]:
        """The tokens from the prompt's end to a node."""
        return [self.tokens[ancestor] for ancestor in self.paths[node][self.prompt_end + 1 :]]

    def visible(self) -> Tensor:
        """[N, K]: what each new token may attend to."""
        mask = np.zeros((len(self.tokens) - self.computed, len(self.tokens)), bool)
        for row, path in zip(mask, self.paths[self.computed :], strict=True):
            row[path] = True
        return torch.from_numpy(mask)

    def remember(self, layer: int, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        if layer in self.memory:
            old_keys, old_values = self.memory[layer]
            keys, values = torch.cat([old_keys, keys], 2), torch.cat([old_values, values], 2)
        self.memory[layer] = keys, values
        return keys, values


def _attend_in_trees(
    module: Any,
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    mask: None,
    scaling: float,
    trees: Sequence[tuple[Tree, Tensor]],
    **_: Any,
) -> tuple[Tensor, None]:
    """[1, heads, N, size] in and [1, N, heads, size] out. A tree at a time, so that none depends on its neighbours."""
    sizes = [len(visible) for _, visible in trees]
    parts = zip(trees, queries.split(sizes, 2), keys.split(sizes, 2), values.split(sizes, 2), strict=True)
    attended = []
    for (tree, visible), own_queries, new_keys, new_values in parts:
        memory = tree.remember(module.layer_idx, new_keys.float(), new_values.float())
        attended.append(_attend(own_queries * scaling, *memory, visible))
    return torch.cat(attended, 2).transpose(1, 2).to(queries.dtype), None


def _attend(queries: Tensor, keys: Tensor, values: Tensor, visible: Tensor) -> Tensor:
    """Several query heads share each key head. At these sizes plain fp32 products beat PyTorch's fused kernel."""
    with torch.autocast(queries.device.type, enabled=False):
        grouped = queries.float().reshape(keys.shape[1], -1, queries.shape[3])
        scores = (grouped @ keys[0].mT).unflatten(1, (-1, len(visible)))
        weights = scores.masked_fill_(~visible, -torch.inf).softmax(3).flatten(1, 2)
        return (weights @ values[0]).view(queries.shape)


AttentionInterface.register(IN_TREES, _attend_in_trees)


def _keep_states(_: nn.Module, __: Any, given: dict[str, Any], states: Tensor) -> None:
    trees, sizes = zip(*((tree, len(visible)) for tree, visible in given["trees"]), strict=True)
    for tree, own in zip(trees, states[0].split(sizes), strict=True):
        tree.states.append(own)


class Decoder(nn.Module, ABC):
    """What training and drawing need of a vision-language model."""

    body: Any  # Its language model, without the head.
    body_name: str  # In the whole model.
    tokenizer: Any
    lead: str  # The space, if any, with which a reply starts.
    end: list[int]  # Any of these tokens ends its turn. The first is the one that it is taught.

    def __init__(self) -> None:
        super().__init__()
        self.is_watched = False
        self.drawn_from: dict[Hashable, Tree] = {}  # The latest finished trees, by their `prompt`.

    @abstractmethod
    def encode(self, text: str) -> list[int]: ...

    @abstractmethod
    def seen(self, photograph: Photograph) -> np.ndarray:
        """The picture, as `tree` takes it."""

    @abstractmethod
    def tree(self, picture: np.ndarray, instruction: str) -> Tree:
        """A trunk in the model's chat format."""

    @abstractmethod
    def forward(self, trees: Sequence[Tree], wanted: Sequence[Sequence[int]]) -> Tensor:
        """Read each tree's new tokens, and return the logits [wanted, V] that follow the wanted ones among them."""


class Language(Decoder):
    """SmolVLM's, which reads its tower's stored embeddings."""

    body_name, lead = "model.text_model", " "

    def __init__(self, base: str, device: torch.device, dtype: torch.dtype, depth: int | None = None) -> None:
        """With a `depth` it has only so many layers, and can read but not write."""
        super().__init__()
        whole = load_pretrained(Idefics3ForConditionalGeneration, base)
        if depth:
            del whole.model.text_model.layers[depth:]
        self.body = whole.model.text_model.to(device)
        self.head = nn.Identity() if depth else whole.lm_head.to(device, dtype)
        for parameter in self.body.parameters():  # Not the buffers: rotary frequencies need fp32.
            parameter.data = parameter.data.to(dtype)
        self.body.config._attn_implementation = IN_TREES
        self.device, self.dtype = device, dtype
        self.tokenizer = Tokenizer.from_file(str(model_file(base, TOKENIZER)))
        self.before, self.after, self.end = map(self.encode, (BEFORE_PICTURE, AFTER_PICTURE, END_OF_TURN))
        self.tokenizer.encode_special_tokens = True  # From here on text is the user's, and stays text.

    def encode(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=False).ids)

    def seen(self, photograph: Photograph) -> np.ndarray:
        return photograph.features("embeddings")  # [64, D]

    def tree(self, picture: np.ndarray, instruction: str) -> Tree:
        after = self.after + self.encode(instruction) + self.end + self.encode("\nAssistant:")
        return Tree(self.before, picture, after)

    def watch(self, layer: int) -> None:
        """From now on, each tree keeps its tokens' states after this layer, which is counted from 1."""
        self.is_watched = True
        self.body.layers[layer - 1].register_forward_hook(_keep_states, with_kwargs=True)

    def forward(self, trees: Sequence[Tree], wanted: Sequence[Sequence[int]]) -> Tensor:
        rows, start = list[int](), 0
        for tree, nodes in zip(trees, wanted, strict=True):
            rows += [start + node - tree.computed for node in nodes]
            start += len(tree.tokens) - tree.computed
        return self.head(self.read(trees).index_select(0, torch.tensor(rows, device=self.device)))

    def read(self, trees: Sequence[Tree]) -> Tensor:
        """The last hidden states [N, D] of each tree's new tokens."""
        embedded, positions = [], list[int]()
        for tree in trees:
            new = self.body.embed_tokens(torch.tensor(tree.tokens[tree.computed :], device=self.device))
            if not tree.computed:
                new[tree.picture_start : tree.picture_start + len(tree.picture)] = torch.tensor(tree.picture)
            embedded.append(new)
            positions += [len(path) - 1 for path in tree.paths[tree.computed :]]
        hidden = self.body(
            inputs_embeds=torch.cat(embedded)[None],
            position_ids=torch.tensor([positions], device=self.device),
            use_cache=False,
            trees=[(tree, tree.visible().to(self.device)) for tree in trees],
        ).last_hidden_state[0]
        for tree in trees:
            tree.computed = len(tree.tokens)
        return hidden


def load_language(
    base: str, runtime: Runtime, depth: int | None = None, adapt: Callable[[Language], None] | None = None
) -> Language:
    """Ready for inference."""
    device = torch.device(runtime.device)
    language = Language(base, device, torch.bfloat16 if has_bfloat16(device) else torch.float32, depth)
    if adapt:
        adapt(language)
    pack_linear_layers(language)
    return language
