"""MDN's supporting and contrasting photographs, by exact search."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import normalize

from vqg_models.linear import Linear

BLOCK = 6144  # Bounds the memory of one product, whatever the number of photographs.


def find_exemplars(
    vectors: Tensor, copies: dict[int, list[int]], pairs: int, contrast_rank: int, advance: Callable[[int], None]
) -> Tensor:
    """[N, 2, pairs]: by cosine, the nearest other photographs, and those from `contrast_rank` on.

    A photograph's `copies`, which include itself, never count. Among few, the contrasting ones are the farthest.
    """
    count = len(vectors)
    others = count - max(map(len, copies.values()))
    depth = max(1, min(contrast_rank - 1 + pairs, others))
    values, indices = torch.full((count, depth), -3.0), torch.zeros((count, depth), dtype=torch.int32)
    barred = torch.tensor([(row, other) for row in range(count) for other in copies[row]])

    def keep_nearest(similarity: Tensor, first_row: int, first_column: int) -> None:
        rows = slice(first_row, first_row + len(similarity))
        near = similarity.topk(min(depth, similarity.shape[1]), sorted=False)
        values[rows], order = torch.cat([values[rows], near.values], 1).topk(depth)
        indices[rows] = torch.cat([indices[rows], (near.indices + first_column).int()], 1).gather(1, order)

    for key in range(0, count, BLOCK):
        compare = Linear(normalize(vectors[key : key + BLOCK].float()))
        here = barred[barred[:, 1] // BLOCK == key // BLOCK]
        for start in range(0, key + 1, BLOCK):  # Similarity is symmetric, so each product serves both its blocks.
            similarity = compare(normalize(vectors[start : start + BLOCK].float()))
            own = here[here[:, 0] // BLOCK == start // BLOCK]
            similarity[own[:, 0] - start, own[:, 1] - key] = -2
            keep_nearest(similarity, start, key)
            if start < key:
                keep_nearest(similarity.T.contiguous(), key, start)
        advance(min(BLOCK, count - key))
    ranks = torch.arange(pairs)
    return torch.stack(
        [indices[:, ranks.clamp(max=depth - 1)], indices[:, (depth - pairs + ranks).clamp(min=0)]], 1
    ).long()
