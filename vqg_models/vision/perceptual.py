"""Perceptual hashes, which survive resizing, re-encoding and tinting. Different pictures may have near ones too."""

from collections.abc import Iterator
from itertools import combinations

import imagehash
import numpy as np
from PIL import Image

_PARTS = ((0, 22), (22, 21), (43, 21))  # The first bit and the width of each.


def phash(image: Image.Image) -> int:
    """64 bits: whether each of the lowest 8 x 8 frequencies is above their median."""
    return int.from_bytes(np.packbits(imagehash.phash(image).hash).tobytes())


def near_batches(hashes: np.ndarray, distance: int) -> Iterator[np.ndarray]:
    """Each (i, j, bits apart) with i < j among uint64 `hashes` that lie within `distance`, as arrays [3, pairs].

    None is longer than `hashes`, since all may be near each other.
    Two such hashes are within distance // 3 in one of their three parts, so only those buckets are compared.
    """
    reach = distance // 3
    earlier_masks: list[np.uint64] = []
    for shift, width in _PARTS:
        mask = np.uint64(((1 << width) - 1) << shift)
        part = ((hashes & mask) >> np.uint64(shift)).astype(np.int64)
        for left, right in _neighbours(part, width, reach):
            differing = hashes[left] ^ hashes[right]
            apart = np.bitwise_count(differing)
            near = (apart <= distance) & (left < right)
            for earlier in earlier_masks:  # A pair is given by the first part that finds it.
                near &= np.bitwise_count(differing & earlier) > reach
            if near.any():
                yield np.stack([left[near], right[near], apart[near]])
        earlier_masks.append(mask)


def _neighbours(values: np.ndarray, width: int, reach: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The places of all pairs of `values` that differ in at most `reach` of their `width` bits."""
    order = np.argsort(values, kind="stable")
    sizes = np.bincount(values, minlength=1 << width).astype(np.int32)
    starts = np.cumsum(sizes, dtype=np.int32) - sizes
    for count in range(reach + 1):
        for bits in combinations(range(width), count):
            bucket = values ^ sum(1 << bit for bit in bits)
            left = np.flatnonzero(sizes[bucket])
            offset = 0
            while len(left):
                their_bucket = bucket[left]
                yield left, order[starts[their_bucket] + offset]
                offset += 1
                left = left[sizes[their_bucket] > offset]
