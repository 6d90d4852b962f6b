"""Bounds on what all requests hold at once, in all workers. Limits on one request do not bound a thousand of them.

A worker first adds what it wants to its own share, and then looks at the total. So two cannot both take the last room.
"""

import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from caveat.server.counts import SharedCounts
from caveat.server.replies import Refusal

_FEW_BYTES = 2**14


class ByteBudget:
    """Bodies, their parsed form and responses: `capacity` for all requests, and one more request beside it.

    That one guarantees progress. Without it, requests near the size limits could all refuse each other.
    """

    def __init__(self, capacity: int, counts: SharedCounts) -> None:
        self.capacity, self.lock = capacity, threading.Lock()
        self.own, self.everyone = counts.level("bytes")
        self.overdraft = counts.level("overdrawn bytes")

    @property
    def used(self) -> int:
        with self.lock:
            return round(sum(self.everyone) + sum(self.overdraft.everyone))


class Reservation:
    """One request's part of the budget."""

    __slots__ = ("_budget", "_charged", "_overdrawn", "_released", "size")

    def __init__(self, budget: ByteBudget) -> None:
        self._budget, self._overdrawn, self._released = budget, False, False
        self.size = self._charged = 0

    def note(self, more: int) -> None:
        """`grow`, where that follows again at once: a few kilobytes are charged only then, which saves time."""
        if self.size + more > _FEW_BYTES:
            self.grow(more)
        else:
            self.size += more

    def grow(self, more: int) -> None:
        """A request must leave as much free as it holds, so large ones never shut out smaller ones."""
        budget, size = self._budget, self.size + more
        with budget.lock:
            if self._released:  # A thread can still be at work for a request that has ended.
                pass
            elif self._overdrawn:
                budget.overdraft.own[0] += size - self._charged
            else:
                budget.own[0] += size - self._charged
                if sum(budget.everyone) + size > budget.capacity:
                    budget.own[0] -= size - self._charged
                    self._overdraw(size)
            self.size = self._charged = size

    def release(self) -> None:
        budget = self._budget
        with budget.lock:
            if not self._released:
                (budget.overdraft.own if self._overdrawn else budget.own)[0] -= self._charged
            self._released = True

    def _overdraw(self, size: int) -> None:
        own, everyone = self._budget.overdraft
        own[0] += size
        if sum(everyone) > size:
            own[0] -= size
            raise Refusal(429, "the service holds too much data: retry shortly, or send less at once")
        self._overdrawn = True
        self._budget.own[0] -= self._charged


class PixelBudget:
    """Images being decoded. A few kilobytes of PNG can stand for hundreds of megabytes of pixels."""

    def __init__(self, capacity: int, counts: SharedCounts) -> None:
        self._capacity, self._changed = capacity, threading.Condition()
        self._own, self._everyone = counts.level("pixels")

    @contextmanager
    def hold(self, pixels: int) -> Iterator[None]:
        """Waits for room."""
        with self._changed:
            self._own[0] += pixels
            while sum(self._everyone) > self._capacity:
                self._own[0] -= pixels
                self._changed.wait(random.uniform(0.005, 0.02))  # Another worker's release wakes nobody here.
                self._own[0] += pixels
        try:
            yield
        finally:
            with self._changed:
                self._own[0] -= pixels
                self._changed.notify_all()
