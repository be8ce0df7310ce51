"""Spreads a stage's shards over Dask workers that share the workspace's file system."""

import fcntl
import logging
import os
import platform
import tempfile
import threading
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

import dask
from distributed import Client, KilledWorker, LocalCluster

from vqg.flows.process import tune_process
from vqg.flows.servers import HOST
from vqg.storage.workspace import Workspace
from vqg.tasks.step import Device, Spread
from vqg_models.errors import VqgError
from vqg_models.gpus import has_gpu
from vqg_models.streams import cores

log = logging.getLogger(__name__)

CONNECT_SECONDS = 20
WORKER_SECONDS = 120
_one_at_a_time = threading.Lock()


def _call(function: Callable[[Any], Any], item: Any, threads: int) -> Any:
    """Runs on a worker. PyTorch's random numbers and thread count belong to the whole process, so tasks take turns."""
    with _one_at_a_time:
        _prepare_worker()
        import torch

        torch.set_num_threads(threads)  # Sums are split by thread, so equal results need an equal count.
        return function(item)


def _cannot_see(paths: list[Path]) -> list[str]:
    return [str(path) for path in paths if not path.exists()]


@cache
def _prepare_worker() -> None:
    """Before a worker's first task, however late it has joined."""
    tune_process()
    import torch

    if (gpus := torch.cuda.device_count()) > 1:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(gpus)))).split(",")
        os.environ["CUDA_VISIBLE_DEVICES"] = visible[_take_place() % gpus]


def _take_place() -> int:
    """The lowest number that no living worker on this machine has. Its lock is held until this process ends."""
    place = 0
    while True:
        path = Path(tempfile.gettempdir(), f"vqg-worker-{platform.node()}-{os.getuid()}-{place}.lock")
        descriptor = os.open(path, os.O_CREAT | os.O_RDWR | os.O_NOFOLLOW, 0o600)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return place
        except BlockingIOError:
            os.close(descriptor)
            place += 1


@contextmanager
def cluster(address: str, workspace: Workspace, data: Sequence[Path], device: Device) -> Iterator[Spread]:
    import torch

    with ExitStack() as stack:
        stack.enter_context(dask.config.set({"temporary-directory": str(workspace.cache / "tmp")}))
        logging.getLogger("distributed").setLevel(logging.CRITICAL)
        try:
            scheduler = stack.enter_context(_local(device)) if address == "local" else address
            client = stack.enter_context(Client(scheduler, timeout=CONNECT_SECONDS))
            client.wait_for_workers(1, timeout=WORKER_SECONDS)
        except (OSError, ValueError) as error:
            raise VqgError(f"No Dask cluster with a worker answers at {address}: {error}") from None
        _check_workers(client, workspace, data)
        threads = torch.get_num_threads()

        def spread(function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
            pending: deque[Any] = deque()
            ahead = 3 * max(1, len(client.nthreads()))
            for item in items:
                # Wrapped, or Dask would search the item for tasks of its own.
                pending.append(client.submit(partial(_call, function, item, threads), key=f"vqg-{uuid.uuid4().hex}"))
                if len(pending) > ahead:
                    yield _result(client, pending.popleft())
            while pending:
                yield _result(client, pending.popleft())

        yield spread


def _local(device: Device) -> LocalCluster:
    import torch

    workers = torch.cuda.device_count() if device != "cpu" and has_gpu() else min(4, max(2, cores() // 4))
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host=HOST,
        dashboard_address=f"{HOST}:0",
        memory_limit=0,
        silence_logs=logging.CRITICAL,
    )


def _check_workers(client: Client, workspace: Workspace, data: Sequence[Path]) -> None:
    token = workspace.cache / "tmp" / f"visible-{uuid.uuid4().hex}"  # An old copy of the workspace would not have it.
    token.touch()
    try:
        unseen = client.run(_cannot_see, [token, *data])
    except Exception as error:  # Whatever a worker raised as it imported this module.
        raise VqgError(f"A Dask worker cannot run vqg ({error}). Install the same version on every worker.") from None
    finally:
        token.unlink()
    if blind := [f"{worker} cannot see {', '.join(paths)}" for worker, paths in unseen.items() if paths]:
        names = "; ".join(blind).replace(str(token), str(workspace.root))
        raise VqgError(f"Dask workers must share the workspace and the data at the same paths: {names}.")
    client.run(tune_process)  # Now, since unpacking a task may import PyTorch.
    log.info("Using %d Dask workers", len(unseen))


def _result(client: Client, future: Any) -> Any:
    idle = 0
    while True:
        try:
            return future.result(timeout=5)
        except TimeoutError:
            if future.done():
                return future.result()
            idle = 0 if client.nthreads() else idle + 5
            if idle >= WORKER_SECONDS:
                raise VqgError(
                    f"The Dask cluster has had no worker for {WORKER_SECONDS} seconds. Start some and run again."
                ) from None
        except KilledWorker as error:
            raise VqgError(f"One shard killed several Dask workers, most likely for lack of memory: {error}") from None
        except CancelledError:
            raise VqgError("The Dask scheduler was lost. Finished shards are kept: start it and run again.") from None
