"""Settings for a process that is vqg's own: the command line, a Dask worker or a scheduled run. Never the library's."""

import ctypes
import gc
import os
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3


def tune_process() -> None:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    # PyTorch's threads wait for each other by spinning, by default for milliseconds. When other work shares the cores,
    # that takes most of a run's time. This must be set before PyTorch is imported.
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "1000")
    gc.set_threshold(100_000)  # Candidates are many small objects, and at 700 the collector scans them over and over.
    # glibc would hand each step's tensors back to the system, only to fault them in again at the next.
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_TRIM_THRESHOLD, 512 << 20)
        libc.mallopt(_MMAP_THRESHOLD, 32 << 20)
