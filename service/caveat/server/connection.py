"""What uvicorn's fast HTTP parser lacks: limits on all but a request's body, and a way to decline an upgrade."""

import asyncio
import re
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEAD_BYTES = 2**16
_UPGRADE = re.compile(rb"\r\n[Uu]pgrade:[^\r]*")


class Connection(HttpToolsProtocol):
    """Closes a connection whose headers or trailers grow without end, or whose next request never arrives."""

    _in_body = False
    _head_bytes = 0
    """What has arrived since a head last ended, or a piece of a body came."""
    _head_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._start_timer()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._stop_timer()

    def data_received(self, data: bytes) -> None:
        if not self._in_body and not self._head_bytes:
            data = _without_upgrade(data)
        self._head_bytes += len(data)
        super().data_received(data)
        if self._head_bytes > MAX_HEAD_BYTES:
            self.send_400_response(f"The request's headers are larger than {MAX_HEAD_BYTES} bytes.")
        # An unfinished head, or the rest of a body that was refused: either has cancelled uvicorn's own
        # timer. The usual request is being answered by now, and sets none.
        elif self.cycle is None or self.cycle.response_complete:
            self._start_timer()

    def on_headers_complete(self) -> None:
        self._in_body, self._head_bytes = True, 0
        self._stop_timer()
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._in_body, self._head_bytes = False, 0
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
