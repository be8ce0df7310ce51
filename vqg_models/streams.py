"""Work on long streams in bounded memory."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def chunks(items: Iterable[T], size: int) -> Iterator[list[T]]:
    iterator = iter(items)
    while chunk := list(islice(iterator, size)):
        yield chunk


def for_some(
    process: Callable[[Iterator[T]], Iterable[R]], items: Iterable[T], is_wanted: Callable[[T], bool], gap: int = 32
) -> Iterator[tuple[T, R | None]]:
    """Each item in order, with what `process` gives for it if it is wanted.

    `process` may read ahead. Its stream ends after a `gap` of unwanted items, which would otherwise pile up unseen.
    """
    rest, held = iter(items), deque[tuple[T, bool]]()

    def wanted_from(first: T) -> Iterator[T]:
        passed = 0
        for item in chain([first], rest):
            held.append((item, wanted := is_wanted(item)))
            passed = 0 if wanted else passed + 1
            if wanted:
                yield item
            elif passed == gap:
                return

    for item in rest:
        if not is_wanted(item):
            yield item, None
            continue
        for result in process(wanted_from(item)):
            while not held[0][1]:
                yield held.popleft()[0], None
            yield held.popleft()[0], result
        while held:
            yield held.popleft()[0], None


def threaded(function: Callable[[T], R], items: Iterable[T], threads: int, ahead: int) -> Iterator[R]:
    """`map` in order, on threads that run at most `ahead` items before the reader."""
    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) >= ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
