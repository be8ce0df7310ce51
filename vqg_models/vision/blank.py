"""Tells a picture that shows nothing: one colour, give or take a sensor's noise."""

import numpy as np
from PIL import Image

CELLS = 32
LEAST_CONTRAST = 8  # Of 255, between the lightest and the darkest cell. A lone moon or a faint line has more.


def is_blank(pixels: np.ndarray) -> bool:
    cells = np.asarray(Image.fromarray(pixels).reduce(max(1, len(pixels) // CELLS))).reshape(-1, 3)
    return bool(np.ptp(cells, axis=0).max() < LEAST_CONTRAST)
