"""How many requests are in flight, and how long each may take."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

ROUNDS_TO_GROW = 4  # After a server has pushed back, one more request is dared after this many rounds of answers.


class Pace:
    def __init__(self, most: int, deadline: float) -> None:
        self.most, self.deadline = most, deadline
        self.allowed = float(most)
        self.not_before = 0.0
        self.waiting: list[int] = []
        self.in_flight: list[asyncio.Timeout] = []  # Oldest first.
        self.changed = asyncio.Event()

    @asynccontextmanager
    async def turn(self, place: int) -> AsyncIterator[None]:
        """Waits for room, and then raises TimeoutError at the deadline.

        The lowest `place` goes first, so that a request that is tried again does not hold up the results behind it.
        """
        await self._wait(place)
        async with asyncio.timeout(self.deadline) as clock:
            self.in_flight.append(clock)
            try:
                yield
                self._answered(clock)
            finally:
                self.in_flight.remove(clock)
                self.changed.set()

    def push_back(self, seconds: float) -> None:
        """Called within a turn that was turned away. The others in flight are what the server has room for."""
        self.allowed = max(1, min(self.allowed, len(self.in_flight) - 1))
        self.not_before = max(self.not_before, time.monotonic() + seconds)

    async def _wait(self, place: int) -> None:
        self.waiting.append(place)
        try:
            while True:
                if (pause := self.not_before - time.monotonic()) > 0:
                    await asyncio.sleep(pause)
                elif len(self.in_flight) < int(self.allowed) and place == min(self.waiting):
                    return
                else:
                    self.changed.clear()
                    await self.changed.wait()
        finally:
            self.waiting.remove(place)
            self.changed.set()

    def _answered(self, clock: asyncio.Timeout) -> None:
        self.allowed = min(self.most, self.allowed + 1 / (ROUNDS_TO_GROW * self.allowed))
        # Later requests may have spent their time in the server's queue behind this one, so they start afresh.
        for later in self.in_flight[self.in_flight.index(clock) + 1 :]:
            with suppress(RuntimeError):  # It has just run out.
                later.reschedule(asyncio.get_running_loop().time() + self.deadline)
