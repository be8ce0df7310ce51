"""Tells from their pixels whether two pictures with near hashes are one photograph.

Thumbnails are cut into blocks, and each block's pattern is compared apart from its brightness. Plain pictures, such as
products on white, must agree in every block and in colour. Detailed ones need only agree in much of their detail,
which allows for a watermark or a retouch.

Shapes: N pictures, P pairs, B blocks, K pixels in a block.
"""

import numpy as np
from PIL import Image

SIDE, BORDER, BLOCK = 48, 2, 6
NOISE = 0.1  # The energy below which a block counts as flat. A whole picture's variance is 1.
AGREES = 0.15  # A block's mismatch is 0 for equal patterns, and near 1 for unrelated ones.
DETAILED_BLOCKS = 30  # Of 64. The outline of one object crosses fewer.
SAME_LEVEL, OTHER_LEVEL = 3, 24  # Differences in a block's colour, of 255.
PAIRS_AT_ONCE = 1024

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def thumbnail(image: Image.Image) -> np.ndarray:
    """[SIDE, SIDE, 3] bytes, without the edge, where a copy may have a frame."""
    whole = SIDE + 2 * BORDER
    pixels = np.asarray(image.resize((whole, whole), Image.Resampling.BILINEAR, reducing_gap=3))
    return pixels[BORDER:-BORDER, BORDER:-BORDER]


class Thumbnails:
    def __init__(self, count: int) -> None:
        blocks = (SIDE // BLOCK) ** 2
        self.patterns = np.zeros((count, blocks, BLOCK**2), np.float32)  # [N, B, K]
        self.energies = np.zeros((count, blocks), np.float32)  # [N, B]
        self.colours = np.zeros((count, blocks, 3), np.float32)  # [N, B, 3]

    def put(self, row: int, pixels: np.ndarray) -> None:
        across = SIDE // BLOCK
        blocks = pixels.reshape(across, BLOCK, across, BLOCK, 3).swapaxes(1, 2).reshape(across**2, BLOCK**2, 3)
        grey = blocks @ _LUMA
        pattern = (grey - grey.mean(1, keepdims=True)) / max(grey.std(), 2)
        self.patterns[row] = pattern
        self.energies[row] = np.square(pattern).mean(1)
        self.colours[row] = blocks.mean(1)

    def are_copies(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """[P] rows and [P] rows -> [P] booleans."""
        ours, theirs = self.energies[left], self.energies[right]
        least_error = np.square(np.sqrt(ours) - np.sqrt(theirs))  # Rules most pairs out, at a fraction of the cost.
        hopeful = np.flatnonzero(np.logical_or(*_agreement(least_error, ours + theirs)))
        same = np.zeros(len(left), bool)
        for start in range(0, len(hopeful), PAIRS_AT_ONCE):
            pairs = hopeful[start : start + PAIRS_AT_ONCE]
            same[pairs] = self._compare(left[pairs], right[pairs])
        return same

    def _compare(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        energy = self.energies[left] + self.energies[right]
        products = np.einsum("pbk,pbk->pb", self.patterns[left], self.patterns[right]) / BLOCK**2
        everywhere, in_detail = _agreement(energy - 2 * products, energy)
        return in_detail | (everywhere & ~_recoloured(self.colours[left], self.colours[right]))


def _agreement(error: np.ndarray, energy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[P, B] -> whether every block agrees, and whether enough detailed ones do."""
    agrees = error / (energy + NOISE) < AGREES
    return agrees.all(1), (agrees & (energy > NOISE)).sum(1) >= DETAILED_BLOCKS


def _recoloured(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """[P, B, 3] -> whether one part has another colour while the background stays. A tint changes it all."""
    change = np.abs(ours - theirs).max(2)
    background_stays = (change <= SAME_LEVEL).mean(1) >= 0.25
    same_greys = np.abs((ours - theirs) @ _LUMA).max(1) <= SAME_LEVEL
    one_is_grey = np.minimum(np.ptp(ours, axis=2).max(1), np.ptp(theirs, axis=2).max(1)) <= SAME_LEVEL
    return background_stays & (change.max(1) > OTHER_LEVEL) & ~(same_greys & one_is_grey)
