"""Worker processes that a library may start from any program.

Each is a new interpreter, which neither imports the host's main script nor inherits its CUDA state. The pools of
multiprocessing and loky will not do: they refuse to start in a daemon process, and outlive a parent that is killed.
"""

import os
import pickle
import subprocess
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from multiprocessing.connection import Connection, Pipe
from queue import LifoQueue
from typing import Any, TypeVar

from vqg_models.errors import VqgError, in_brief

T = TypeVar("T")
R = TypeVar("R")

_PROGRAM = "import sys; sys.path[:] = sys.argv[3:]; from vqg_models.workers import serve; serve(*sys.argv[1:3])"
WATCH_SECONDS = 0.25


class WorkerError(Exception):
    """A worker could not start, or its work raised something other than a VqgError."""


class WorkerDied(WorkerError):
    """A worker ended in the middle of its work. The next call starts another."""


def keeping_freed_memory(most_bytes: int) -> dict[str, str]:
    """An environment in which glibc does not hand memory back to the system, only to fault it in again."""
    return {"MALLOC_MMAP_THRESHOLD_": str(min(most_bytes, 32 << 20)), "MALLOC_TRIM_THRESHOLD_": str(most_bytes)}


class Workers:
    """Up to `count` processes. Each starts when first needed, and ends with this object or with this process."""

    def __init__(self, count: int, environment: Mapping[str, str]) -> None:
        self.count = count
        workers = [_Worker(environment) for _ in range(count)]
        self._idle: LifoQueue[_Worker] = LifoQueue()
        for worker in workers:
            self._idle.put(worker)
        self.close = weakref.finalize(self, _close_all, workers)

    def call(self, function: Callable[[T], R], item: T) -> R:
        """`function(item)` in a free worker, for any number of threads. The function must be importable."""
        worker = self._idle.get()
        try:
            return worker.call(function, item)
        finally:
            self._idle.put(worker)

    def map_and_close(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """Results in order. An error or an interruption waits for no work that is under way."""
        with ThreadPoolExecutor(self.count) as threads:
            try:
                yield from threads.map(partial(self.call, function), items)
            finally:
                self.close()


class _Worker:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self.environment = environment
        self.process: subprocess.Popen[bytes] | None = None
        self.is_closed = False
        self.starting = threading.Lock()

    def call(self, function: Callable[[Any], Any], item: Any) -> Any:
        request = pickle.dumps((function, item), pickle.HIGHEST_PROTOCOL)
        if self.process is None or self.process.poll() is not None:
            self._start()
        try:
            self.connection.send_bytes(request)
            result, error_type = pickle.loads(self.connection.recv_bytes())
        except (EOFError, OSError):
            raise WorkerDied(f"a worker ended with status {self._end()}") from None
        if error_type:
            raise error_type(result)
        return result

    def _start(self) -> None:
        try:
            self.connection, theirs = Pipe()
            arguments = [str(theirs.fileno()), str(os.getpid()), *map(str, sys.path)]
            with theirs, self.starting:
                if self.is_closed:
                    raise WorkerError("the workers are closed")
                self.process = subprocess.Popen(
                    [sys.executable, "-P", "-c", _PROGRAM, *arguments],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    pass_fds=[theirs.fileno()],
                    env={**os.environ, **self.environment},
                    start_new_session=True,  # Ctrl-C is for the parent to handle.
                )
            self.connection.recv_bytes()
        except (EOFError, OSError) as error:
            self._end()
            raise WorkerError(f"a worker could not start: {in_brief(error)}") from None

    def _end(self) -> int | None:
        if self.process is None:
            return None
        self.process.kill()
        return self.process.wait()

    def close(self) -> None:
        with self.starting:
            self.is_closed = True
        self._end()


def _close_all(workers: list[_Worker]) -> None:
    for worker in workers:
        worker.close()


def serve(descriptor: str, parent: str) -> None:
    """A worker's whole life."""
    threading.Thread(target=_end_with, args=(int(parent),), daemon=True).start()
    connection = Connection(int(descriptor))
    connection.send_bytes(b"ready")
    while True:
        connection.send_bytes(_answer(connection.recv_bytes()))


def _answer(request: bytes) -> bytes:
    """The result and None, or else a message and the kind of error to raise with it."""
    try:
        function, item = pickle.loads(request)
        return pickle.dumps((function(item), None), pickle.HIGHEST_PROTOCOL)
    except VqgError as error:
        return pickle.dumps((str(error), VqgError))
    except Exception as error:
        return pickle.dumps((in_brief(error), WorkerError))


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(WATCH_SECONDS)
    os._exit(1)
