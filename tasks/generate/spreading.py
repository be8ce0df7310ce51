"""Spreads shards over this machine's cores, since choosing questions is mostly Python and so runs on one."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeVar

from vqg.tasks.step import Device
from vqg_models.streams import cores
from vqg_models.workers import WorkerError, Workers, keeping_freed_memory

log = logging.getLogger(__name__)
T = TypeVar("T")
R = TypeVar("R")

MANY_CORES = 6
WORTH_STARTING = 12.0  # Seconds of work left. A worker takes several to import PyTorch and load a model.
MAX_WORKERS, MAX_GPU_WORKERS = 16, 8
WORKER_BYTES = 2 << 30  # Allowed for each, in memory and on the GPU.
_ENVIRONMENT = {
    "OMP_WAIT_POLICY": "PASSIVE",  # Their threads share the cores, and must not spin on them.
    **keeping_freed_memory(128 << 20),
}


def affordable_workers(device: Device) -> int:
    if cores() < MANY_CORES:
        return 0
    import psutil
    import torch

    from vqg_models.devices import choose_device

    count = min(cores(), MAX_WORKERS, psutil.virtual_memory().available // WORKER_BYTES)
    if choose_device(device).type == "cuda":
        free, _ = torch.cuda.mem_get_info()
        count = min(count, MAX_GPU_WORKERS, free // WORKER_BYTES)
    return count


def over_cores(function: Callable[[T], R], shards: Sequence[T], workers: int) -> Iterator[R]:
    """`map`, which starts here and moves to worker processes once the work left would repay their start."""
    import torch

    done = 0
    while done < len(shards):
        started = time.perf_counter()
        result = function(shards[done])
        seconds = time.perf_counter() - started
        yield result
        done += 1
        left = len(shards) - done
        if left > 1 and left * seconds > WORTH_STARTING:
            break
    in_worker = partial(_with_threads, function, torch.get_num_threads())
    try:
        for result in Workers(workers, _ENVIRONMENT).map_and_close(in_worker, shards[done:]):
            yield result
            done += 1
    except WorkerError as error:
        log.warning("Writing questions in one process, since worker processes failed (%s)", error)
        yield from map(function, shards[done:])


def _with_threads(function: Callable[[T], R], threads: int, shard: T) -> R:
    import torch

    torch.set_num_threads(threads)  # Sums are split by thread, so equal results need an equal count.
    return function(shard)
