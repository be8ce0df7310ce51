"""Settings for a process that is vqg's own: the command line, a Dask worker or a scheduled run. Never the library's."""

import ctypes
import os
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3


def tune_process() -> None:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    keep_freed_memory()


def keep_freed_memory() -> None:
    """Stop glibc from handing each step's tensors back to the system, only to fault them in again at the next."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_TRIM_THRESHOLD, 512 << 20)
        libc.mallopt(_MMAP_THRESHOLD, 32 << 20)
