"""Progress on stderr: a bar on a terminal, and a line now and then in a log."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

log = logging.getLogger(__name__)
console = Console(stderr=True)
_one_bar = threading.Lock()


@contextmanager
def progress(label: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yields a function to call with each amount done."""
    if console.is_terminal and _one_bar.acquire(blocking=False):
        try:
            with Progress(
                *Progress.get_default_columns(), MofNCompleteColumn(), console=console, transient=True
            ) as bar:
                task = bar.add_task(label, total=total)
                yield lambda amount: bar.advance(task, amount)
        finally:
            _one_bar.release()
        return
    done, logged = 0, time.monotonic()

    def advance(amount: int) -> None:
        nonlocal done, logged
        done += amount
        if time.monotonic() - logged > 30:
            log.info("%s: %s of %s", label, f"{done:,}", f"{total:,}")
            logged = time.monotonic()

    yield advance
