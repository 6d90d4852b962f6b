"""What uvicorn's fast HTTP parser lacks: limits on a request's head, and a way to decline an upgrade."""

import asyncio
import re
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEAD_BYTES = 2**16
_UPGRADE = re.compile(rb"\r\n[Uu]pgrade:[^\r]*")


class Connection(HttpToolsProtocol):
    """Closes a connection whose request line and headers grow without end, or never arrive."""

    _head_bytes: int | None = 0
    """None while a body is arriving."""
    _head_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._start_timer()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._stop_timer()

    def data_received(self, data: bytes) -> None:
        if self._head_bytes == 0:
            data = _without_upgrade(data)
        earlier = self.cycle
        in_head = self._head_bytes is not None
        super().data_received(data)
        # Only a head that stays unfinished gets here, so the usual request sets no timer.
        if in_head and self.cycle is earlier and self._head_bytes is not None:
            self._head_bytes += len(data)
            self._start_timer()
            if self._head_bytes > MAX_HEAD_BYTES:
                self.send_400_response(f"The request's headers are larger than {MAX_HEAD_BYTES} bytes.")

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        self._stop_timer()
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._head_bytes = 0
        super().on_message_complete()

    def _start_timer(self) -> None:
        if self._head_timer is None:
            self._head_timer = self.loop.call_later(self.timeout_keep_alive, self.transport.close)

    def _stop_timer(self) -> None:
        if self._head_timer is not None:
            self._head_timer.cancel()
            self._head_timer = None


def _without_upgrade(data: bytes) -> bytes:
    """Java's HttpClient and `curl --http2` offer HTTP/2 in a header, on which the parser drops the body."""
    if offer := _UPGRADE.search(data, 0, data.find(b"\r\n\r\n") + 2):
        return data[: offer.start()] + data[offer.end() :]
    return data
