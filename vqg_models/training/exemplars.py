"""MDN's supporting and contrasting photographs, by exact search."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import normalize

from vqg_models.linear import Linear

QUERIES, KEYS = 2048, 8192  # Bounds the memory of one product, whatever the number of photographs.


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
    for key in range(0, count, KEYS):
        compare = Linear(normalize(vectors[key : key + KEYS].float()))
        here = barred[(barred[:, 1] >= key) & (barred[:, 1] < key + KEYS)]
        for start in range(0, count, QUERIES):
            rows = slice(start, start + QUERIES)
            similarity = compare(normalize(vectors[rows].float()))
            own = here[(here[:, 0] >= start) & (here[:, 0] < start + QUERIES)]
            similarity[own[:, 0] - start, own[:, 1] - key] = -2
            near = similarity.topk(min(depth, similarity.shape[1]))
            values[rows], order = torch.cat([values[rows], near.values.cpu()], 1).topk(depth)
            indices[rows] = torch.cat([indices[rows], (near.indices.cpu() + key).int()], 1).gather(1, order)
        advance(min(KEYS, count - key))
    ranks = torch.arange(pairs)
    return torch.stack(
        [indices[:, ranks.clamp(max=depth - 1)], indices[:, (depth - pairs + ranks).clamp(min=0)]], 1
    ).long()
