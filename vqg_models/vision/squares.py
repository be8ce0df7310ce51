"""Decodes a stream of pictures into what a backbone sees: in threads, and for a GPU in worker processes too.

Pillow holds Python's lock for much of a small picture's time, so threads alone cannot keep a GPU busy.
"""

import logging
import threading
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from vqg_models.streams import chunks, cores, threaded
from vqg_models.vision import pictures
from vqg_models.vision.blank import is_blank
from vqg_models.vision.pictures import PictureError, Source, decode_square
from vqg_models.workers import WorkerDied, WorkerError, Workers, keeping_freed_memory

log = logging.getLogger(__name__)
T = TypeVar("T")

MAX_WORKERS = 32
GROUP = 4  # Pictures in one message to a worker.
WORTH_STARTING = 192  # Threads decode about this many pictures in the time that workers take to start.
MAX_SENT_BYTES = 4 << 20
_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1", **keeping_freed_memory(16 << 20)}


class Square(NamedTuple):
    pixels: np.ndarray  # [size, size, 3] bytes
    is_blank: bool


Decoded = Square | PictureError


def square_of(source: T, read: Callable[[T], Source], size: int) -> Decoded:
    try:
        pixels = decode_square(read(source), size)
    except PictureError as error:
        return error
    return Square(pixels, is_blank(pixels))


def _decoded(source: Source, size: int) -> Decoded:
    return square_of(source, lambda same: same, size)


def _decode_in_worker(sources: list[Path | bytes], size: int, max_pixels: int) -> list[Square | None]:
    """None for a picture that is too large or unreadable, which is left to the parent."""
    pictures.MAX_PIXELS = max_pixels  # This process decodes nothing else.
    results = (_decoded(source, size) for source in sources)
    return [result if isinstance(result, Square) else None for result in results]


class Squares:
    """The workers divide one budget of pixels between them. Whatever exceeds a worker's part is decoded in a thread,
    under this process's own budget, where it spends nearly all its time outside Python's lock."""

    def __init__(self, size: int, workers: int) -> None:
        self.size = size
        self.workers = Workers(min(workers, MAX_WORKERS), _ENVIRONMENT) if workers else None
        self.offered = 0  # Pictures so far that a worker could have taken.
        self.is_checked = False
        self.lock = threading.Lock()

    def decode(self, sources: Iterable[T], read: Callable[[T], Source], ahead: int) -> Iterator[Decoded]:
        """One result a source, in order, while about `ahead` more are being decoded."""
        workers = self.workers
        if workers is None:
            return threaded(partial(square_of, read=read, size=self.size), sources, cores(), ahead)
        threads = 2 * workers.count  # One reads the next group's files while another waits for the worker.
        groups_ahead = max(ahead // GROUP, threads)
        return chain.from_iterable(threaded(partial(self._group, read), chunks(sources, GROUP), threads, groups_ahead))

    def _group(self, read: Callable[[T], Source], group: list[T]) -> list[Decoded]:
        results: dict[int, Decoded] = {}
        portable: dict[int, Path | bytes] = {}
        for place, item in enumerate(group):
            try:
                source = read(item)
            except PictureError as error:
                results[place] = error
                continue
            if isinstance(source, Path):
                portable[place] = source.absolute()
            elif isinstance(source, bytes) and len(source) <= MAX_SENT_BYTES:
                portable[place] = source
            else:
                results[place] = _decoded(source, self.size)
        for (place, source), result in zip(portable.items(), self._offer(list(portable.values())), strict=True):
            results[place] = result or _decoded(source, self.size)
        return [results[place] for place in range(len(group))]

    def _offer(self, sources: list[Path | bytes]) -> list[Decoded | None]:
        """What the workers make of these, with None for each that they leave."""
        workers = self.workers
        if workers and len(sources) > 1:
            with self.lock:
                self.offered += len(sources)
            if self.offered > WORTH_STARTING:
                try:
                    return self._checked(sources, self._send(workers, sources))
                except WorkerError as error:
                    self._give_way(error)
        return [None] * len(sources)

    def _send(self, workers: Workers, sources: list[Path | bytes]) -> list[Decoded | None]:
        decode = partial(_decode_in_worker, size=self.size, max_pixels=pictures.PIXELS_AT_ONCE // workers.count)
        try:
            return list(workers.call(decode, sources))
        except WorkerDied as error:
            if len(sources) > 1:
                return [result for source in sources for result in self._send(workers, [source])]
            workers.call(decode, [])  # If this fails too, the picture is not to blame.
            return [PictureError(f"it crashed the process that was decoding it: {error}")]

    def _checked(self, sources: list[Path | bytes], results: list[Decoded | None]) -> list[Decoded | None]:
        for source, result in zip(sources, results, strict=True):
            if isinstance(result, Square) and not self.is_checked:
                own = _decoded(source, self.size)
                if not (isinstance(own, Square) and np.array_equal(own.pixels, result.pixels)):
                    raise WorkerError("their pixels differ")
                self.is_checked = True
        return results

    def _give_way(self, error: WorkerError) -> None:
        with self.lock:
            workers, self.workers = self.workers, None
        if workers:
            log.warning("Decoding pictures in threads, since worker processes failed (%s)", error)
            workers.close()
