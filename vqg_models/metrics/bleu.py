"""BLEU-1 to 4, as pycocoevalcap computes them, from statistics that add up over sentences."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np
from pycocoevalcap.bleu.bleu_scorer import precook

ORDERS = 4
WIDTH = 2 + 2 * ORDERS  # Length, reference length, n-grams written, n-grams matched.
Ngrams = Mapping[tuple[str, ...], int]


@lru_cache(maxsize=1 << 16)
def cook(sentence: str) -> tuple[int, Ngrams]:
    """A sentence's length and n-gram counts."""
    length, counts = precook(sentence, ORDERS)
    return length, dict(counts)


def statistics(length: int, reference_lengths: Sequence[int], matched: Sequence[int]) -> list[int]:
    closest = min((abs(other - length), other) for other in reference_lengths)[1]
    return [length, closest, *(max(0, length - order) for order in range(ORDERS)), *matched]


def silence(reference_lengths: Sequence[int]) -> list[int]:
    """The worst counts that a question as long as the longest reference could have. Zeros would spare the precision."""
    longest = max(reference_lengths)
    return [0, *statistics(longest, [longest], [0] * ORDERS)[1:]]


def bleu(totals: np.ndarray) -> np.ndarray:
    """[..., WIDTH] -> [..., 4]. The small constants are pycocoevalcap's."""
    precisions = (totals[..., 2 + ORDERS :] + 1e-15) / (totals[..., 2 : 2 + ORDERS] + 1e-9)
    ratio = (totals[..., :1] + 1e-15) / (totals[..., 1:2] + 1e-9)
    return precisions.cumprod(-1) ** (1 / np.arange(1, ORDERS + 1)) * np.exp(np.minimum(0, 1 - 1 / ratio))
