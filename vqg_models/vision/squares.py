"""Decodes pictures into what a backbone sees."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from vqg_models.streams import chunks
from vqg_models.vision import pictures
from vqg_models.vision.blank import is_blank
from vqg_models.vision.budget import PixelBudget
from vqg_models.vision.pictures import PictureError, Source, decode_square

MAX_PROCESSES = 32
GROUP = 4  # Pictures in one message to a process.


class Square(NamedTuple):
    pixels: np.ndarray  # [size, size, 3] bytes
    is_blank: bool


def square_of(source: Source, size: int) -> Square | PictureError:
    try:
        pixels = decode_square(source, size)
    except PictureError as error:
        return error
    return Square(pixels, is_blank(pixels))


class _Stream:
    """A DataLoader keeps one sampler for life, so each new stream of pictures is put into this one."""

    sources: Iterable[Source] = ()

    def __iter__(self) -> Iterator[list[Source]]:
        return chunks(self.sources, GROUP)


class _Decoding(Dataset[list[Square | Source]]):
    """What a DataLoader's process does. Its "index" is a group of pictures."""

    def __init__(self, size: int, max_pixels: int) -> None:
        self.size, self.max_pixels = size, max_pixels

    def start(self, number: int) -> None:
        pictures.MAX_PIXELS = self.max_pixels
        pictures.BUDGET = PixelBudget(self.max_pixels)  # Some thread may have held the parent's as it forked.

    def __getitem__(self, group: list[Source]) -> list[Square | Source]:
        results = ((source, square_of(source, self.size)) for source in group)
        return [result if isinstance(result, Square) else source for source, result in results]


class DecodingProcesses:
    """Pillow holds Python's lock for much of a small picture's time, so threads alone cannot keep a GPU busy.

    The processes last as long as this object, serve one stream at a time, and divide one budget of pixels.
    """

    def __init__(self, size: int, count: int) -> None:
        count = min(count, MAX_PROCESSES)
        decoding = _Decoding(size, pictures.PIXELS_AT_ONCE // count)
        self.stream = _Stream()
        self.loader = DataLoader(
            decoding,
            batch_size=None,
            sampler=self.stream,
            num_workers=count,
            collate_fn=list,  # The default makes tensors, which need shared memory that a container may lack.
            worker_init_fn=decoding.start,
            multiprocessing_context="fork",
            generator=torch.Generator(),  # Otherwise it draws from PyTorch's own.
            persistent_workers=True,
        )

    def decode(self, sources: Iterable[Source]) -> Iterator[Square | Source]:
        """In order. A picture that is unreadable, or past one process's part of the budget, comes back as it went."""
        self.stream.sources = sources
        return chain.from_iterable(self.loader)
