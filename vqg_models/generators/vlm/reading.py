"""What the language model makes of a question about a picture: its hidden states, which the critic reads."""

from collections.abc import Sequence

import numpy as np
import torch

from vqg_models.generators.vlm.language import Language, Tree


@torch.inference_mode()
def question_states(language: Language, trees: Sequence[Tree], texts: Sequence[Sequence[str]]) -> list[np.ndarray]:
    """For each tree, [texts, 3 D]: the watched states at a question's last token, and their mean and maximum over it.

    A tree that the questions were drawn from has nearly all of their tokens already.
    """
    branches = [
        [tree.branch(language.encode(f" {text}"))[1:] for text in own] for tree, own in zip(trees, texts, strict=True)
    ]
    if unread := [tree for tree in trees if tree.computed < len(tree.tokens)]:
        language.read(unread)
    rows = []
    for tree, own in zip(trees, branches, strict=True):
        states = torch.cat(tree.states).float().cpu().numpy()
        said = (states[nodes] for nodes in own)
        rows.append(np.array([np.concatenate([tokens[-1], tokens.mean(0), tokens.max(0)]) for tokens in said]))
    return rows
