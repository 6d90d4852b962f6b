"""Bounds on what all requests hold at once. The limits on one request do not bound a thousand of them."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from caveat.server.replies import Refusal

_SMALL_IMAGE = 2**20


class ByteBudget:
    """Bodies, their parsed form and responses."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.used = 0
        self.lock = threading.Lock()


class Hold:
    """One request's part of the budget."""

    __slots__ = ("_budget", "_released", "size")

    def __init__(self, budget: ByteBudget) -> None:
        self._budget, self._released = budget, False
        self.size = 0

    def grow(self, more: int) -> None:
        """A request must leave as much free as it holds, so large ones never shut out smaller ones.

        One that is alone always passes: only the limits of a request decide what can be answered at all.
        """
        budget = self._budget
        with budget.lock:
            if self._released:  # A thread is still at work for a request that has ended.
                return
            if budget.used > self.size and budget.used + self.size + 2 * more > budget.capacity:
                raise Refusal(429, "the service holds too much data in flight: retry shortly, or send less")
            budget.used += more
            self.size += more

    def release(self) -> None:
        with self._budget.lock:
            self._budget.used -= self.size
            self._released = True


class PixelBudget:
    """Images being decoded. A few kilobytes of PNG can stand for hundreds of megabytes of pixels."""

    def __init__(self, capacity: int) -> None:
        self._free = capacity
        self._changed = threading.Condition()

    @contextmanager
    def hold(self, pixels: int) -> Iterator[None]:
        """Waits for room. Small images never wait: the number of decoding threads bounds those."""
        if pixels <= _SMALL_IMAGE:
            yield
            return
        with self._changed:
            self._changed.wait_for(lambda: self._free >= pixels)
            self._free -= pixels
        try:
            yield
        finally:
            with self._changed:
                self._free += pixels
                self._changed.notify_all()
