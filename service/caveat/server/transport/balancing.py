"""Keeps the busy connections spread evenly over the workers, so that even a proxy's few reach every core.

The kernel gives a connection to whichever worker asks first. A worker with more than its share passes one on, by
sending its socket to another worker's inbox: at once if it is new, and otherwise between two requests.
"""

import asyncio
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress
from time import monotonic

from caveat.server.counts import SharedCounts
from caveat.server.transport.accepting import open_connection

Inbox = tuple[socket.socket, socket.socket]
"""The end that is read, and the end that is written."""

# A worker that has been silent for longer is given no connection.
_SILENT_SECONDS = 1


class Balancer:
    """One worker's. Belongs to the event loop."""

    def __init__(self, counts: SharedCounts, inboxes: Sequence[Inbox]) -> None:
        self._row, self._inboxes = counts.row, inboxes
        self._busy, self._beats = (
            counts.level("busy connections").everyone,
            counts.level("heartbeat").everyone,
        )
        self.crowded = self.closed = False

    def listen(self, protocol: Callable[[], asyncio.Protocol]) -> None:
        inbox = self._inboxes[self._row][0]

        def adopt() -> None:
            """All that wait, since under a flood the event loop's turns are long."""
            with suppress(OSError):
                while files := socket.recv_fds(inbox, 1, 1)[1]:
                    open_connection(socket.socket(fileno=files[0]), protocol)

        asyncio.get_running_loop().add_reader(inbox, adopt)

    def count(self, busy: int) -> None:
        """Corrects the guesses that `add` and other workers have made since the last count."""
        self._busy[self._row] = busy
        self.crowded = self._target() is not None

    def add(self, connections: int) -> None:
        self._busy[self._row] = max(self._busy[self._row] + connections, 0)

    def pass_on(self, transport: asyncio.Transport) -> bool:
        """Where that evens the workers out. No part of a request may have been read from it."""
        if transport.get_write_buffer_size():
            return False
        if (target := self._target()) is None:
            self.crowded = False
            return False
        try:
            socket.send_fds(self._inboxes[target][1], [b"."], [transport.get_extra_info("socket").fileno()])
        except OSError:  # The inbox is full.
            return False
        self._busy[target] += 1
        self.add(-1)
        transport.close()
        return True

    def _target(self) -> int | None:
        since = monotonic() - _SILENT_SECONDS
        well = [row for row in range(len(self._inboxes)) if self._beats[row] > since]
        least = min(well, key=self._busy.__getitem__, default=self._row)
        return least if self._busy[least] + 2 <= self._busy[self._row] and not self.closed else None
