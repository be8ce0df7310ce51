"""A bound on the memory that pictures take while threads read them."""

import ctypes
import threading
from collections.abc import Iterator
from contextlib import contextmanager

LARGE_PIXELS = 16_000_000


class PixelBudget:
    """Makes threads wait, in turn, until their pictures fit beside those that are being read."""

    def __init__(self, pixels: int) -> None:
        self.pixels = self.free = pixels
        self.turn = threading.Lock()
        self.freed = threading.Condition()

    @contextmanager
    def holding(self, pixels: int) -> Iterator[None]:
        pixels = min(pixels, self.pixels)
        with self.turn, self.freed:
            self.freed.wait_for(lambda: self.free >= pixels)
            self.free -= pixels
        try:
            yield
        finally:
            if pixels >= LARGE_PIXELS:
                _return_freed_memory()
            with self.freed:
                self.free += pixels
                self.freed.notify()


def _return_freed_memory() -> None:
    """glibc keeps what a thread has freed for that thread alone, so each would hold on to one picture's worth."""
    libc = ctypes.CDLL(None)
    if hasattr(libc, "malloc_trim"):
        libc.malloc_trim(0)
