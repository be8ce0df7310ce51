"""Perceptual hashes, which survive resizing, re-encoding and tinting."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
from PIL import Image

_DCT = np.cos(np.pi * np.outer(np.arange(8), np.arange(32) + 0.5) / 32)
_PARTS = ((0, 22), (22, 21), (43, 21))


def phash(image: Image.Image) -> int:
    """64 bits: whether each of the lowest 8 x 8 frequencies is above their median."""
    grey = np.asarray(image.convert("L").resize((32, 32), Image.Resampling.LANCZOS), dtype=np.float64)
    low = (_DCT @ grey @ _DCT.T).round(6)
    return int.from_bytes(np.packbits(low > np.median(low)).tobytes())


def near_pairs(hashes: np.ndarray, distance: int) -> Iterator[tuple[int, int, int]]:
    """Each (i, j, bits apart) with i < j among distinct uint64 `hashes` that lie within `distance`.

    Two such hashes are within distance // 3 in one of their three parts, so only those buckets are compared.
    """
    found: set[tuple[int, int, int]] = set()
    for shift, width in _PARTS:
        part = ((hashes >> np.uint64(shift)) & np.uint64((1 << width) - 1)).astype(np.int64)
        order = np.argsort(part, kind="stable")
        sizes = np.bincount(part, minlength=1 << width).astype(np.int32)
        starts = np.cumsum(sizes, dtype=np.int32) - sizes
        for count in range(distance // 3 + 1):
            for bits in combinations(range(width), count):
                bucket = part ^ sum(1 << bit for bit in bits)
                left, offset = np.flatnonzero(sizes[bucket]), 0
                while len(left):
                    right = order[starts[bucket[left]] + offset]
                    apart = np.bitwise_count(hashes[left] ^ hashes[right])
                    near = (apart <= distance) & (left < right)
                    found.update(zip(left[near].tolist(), right[near].tolist(), apart[near].tolist(), strict=True))
                    offset += 1
                    left = left[sizes[bucket[left]] > offset]
    return iter(sorted(found))
