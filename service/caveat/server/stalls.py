"""Timeouts for bodies that stop arriving. A timer for each request would be a tenth of a small one's cost."""

import asyncio
from time import perf_counter

_SWEEP_SECONDS = 0.1


class Stalls:
    def __init__(self) -> None:
        self._deadlines: dict[asyncio.Timeout, float] = {}
        self._sweep_due = False

    def watch(self, timeout: asyncio.Timeout, deadline: float) -> None:
        """Make an entered timeout expire soon after `deadline`, unless it is forgotten first."""
        self._deadlines[timeout] = deadline
        if not self._sweep_due:
            self._sweep()

    def forget(self, timeout: asyncio.Timeout) -> None:
        self._deadlines.pop(timeout, None)

    def _sweep(self) -> None:
        now, loop = perf_counter(), asyncio.get_running_loop()
        for timeout in [timeout for timeout, deadline in self._deadlines.items() if now > deadline]:
            self.forget(timeout)
            timeout.reschedule(loop.time())
        self._sweep_due = bool(self._deadlines)
        if self._sweep_due:
            loop.call_later(_SWEEP_SECONDS, self._sweep)
