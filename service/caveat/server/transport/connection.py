"""uvicorn's HTTP connection, with a fast path for small predictions and what its fast parser lacks.

That is limits on all but a request's body, one request at a time, and a way to decline an upgrade. The `on_`
methods are the parser's callbacks. A request is kept from uvicorn until its head is known, and one that cannot
take the fast path is then played to uvicorn through the same callbacks.
"""

import asyncio
import re
from functools import lru_cache
from time import monotonic
from typing import Any

import httptools
from uvicorn.protocols.http.flow_control import FlowControl
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from caveat.server.api.predictions import PredictionUrl, match
from caveat.server.pipeline import SMALL_BODY
from caveat.server.transport.balancing import Balancer
from caveat.server.transport.fast_path import FastPath
from caveat.server.transport.lingering import SILENCE_SECONDS

MAX_HEAD_BYTES = 2**16
# Many clients send the head and the body apart. After this long the request is uvicorn's, as a slow one.
BODY_PATIENCE_SECONDS = 0.02
# A connection counts as busy for this long after a response.
_BUSY_SECONDS = 0.1
# Reading goes on until this much waits behind a request, since only a read shows that a client has left.
_READ_AHEAD = 2**16
# uvicorn refuses a very long URL by raising, which it can do only within the parser.
_USUAL_URL = 2048
_PLAIN_URL = re.compile(rb"(/[\w./-]*)(?:\?([\w.,=&%+-]*))?")
_NO_FAST_PATH = frozenset((b"content-encoding", b"expect", b"origin", b"transfer-encoding"))
_BAD_REQUEST = (
    b"HTTP/1.1 400 Bad Request\r\nconnection: close\r\n"
    b"content-type: text/plain; charset=utf-8\r\ncontent-length: %d\r\n\r\n%b"
)
# A client sends the same few heads again and again. Those that the parser has found fit for the fast path are kept
# by their bytes, each with its URL, its headers and its body's length, and a repeat skips the parser.
_USUAL_HEAD, _MOST_HEADS = 1024, 1024
_known_heads: dict[bytes, tuple[PredictionUrl, dict[bytes, bytes], int]] = {}


class _Flow(FlowControl):
    """uvicorn resumes reading whenever a request listens for its client, whatever waits behind that request."""

    full = False

    def resume_reading(self) -> None:
        if not self.full:
            super().resume_reading()


class Connection(HttpToolsProtocol):
    """Closes a connection whose headers or trailers grow without end, or whose next request never arrives."""

    flow: _Flow
    _idle_timer: asyncio.TimerHandle
    _head: bytes | None = None

    def __init__(self, balancer: Balancer | None = None, adopted: bool = False, **arguments: Any) -> None:
        """An `adopted` one comes from another worker."""
        super().__init__(**arguments)
        self._balancer, self._adopted = balancer, adopted

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self.flow = _Flow(transport)
        app: Any = self.config.app
        self._service = app.service
        self._fast_path: FastPath | None = FastPath(transport, self.flow, self.server_state, self._finished)
        self._unparsed = self._without_upgrade = b""
        self._in_body = self._refused = False
        # What has arrived since a head last ended, or a piece of a body came; and what a known length has left.
        self._head_bytes = self._body_left = 0
        # A request that will take the fast path once its body is whole: its URL, headers and keep-alive.
        self._kept: tuple[PredictionUrl, dict[bytes, bytes], bool] | None = None
        self._patience: asyncio.TimerHandle | None = None
        self._idle_since: float | None = monotonic()
        self._close_if_idle()
        if self._balancer and not self._adopted:
            self._balancer.add(1)
            self._pass_on(self._balancer)

    def connection_lost(self, exc: Exception | None) -> None:
        if self._kept:
            self._hand_over()
        super().connection_lost(exc)
        self._idle_timer.cancel()
        if self._balancer and self.busy_lately():
            self._balancer.add(-1)
        fast_path, self._fast_path, self._unparsed = self._fast_path, None, b""
        if fast_path and fast_path.handler:
            fast_path.handler.abandon()

    def busy_lately(self) -> bool:
        return self._idle_since is None or monotonic() - self._idle_since < _BUSY_SECONDS

    def shutdown(self) -> None:
        # uvicorn closes a connection on which it knows of no request.
        if self._kept:
            self._hand_over()
        super().shutdown()

    def resume_writing(self) -> None:
        super().resume_writing()
        self._go_on()

    def data_received(self, data: bytes) -> None:
        """The parser gets no request until the last has its response, so pipelined ones wait as mere bytes."""
        end = data.find(b"\r\n\r\n", 0, _USUAL_HEAD) + 4
        known = _known_heads.get(head := data[:end]) if self._is_between_requests() else None
        if known and len(data) == end + known[2] and not self.flow.write_paused:
            self._idle_since = None
            assert self._fast_path is not None
            self._fast_path.start(self._service, known[0], known[1], data[end:], keep_alive=True)
        else:
            self._parse(data, head if self._is_between_requests() and end > 4 else None)

    def _parse(self, data: bytes, head: bytes | None) -> None:
        """`head` is the first request's, where that is whole."""
        data, self._unparsed, at, self._head = self._unparsed + data, b"", 0, head
        while at < len(data) and not (self._refused or self.transport.is_closing()):
            if not self._in_body and (self._busy() or self.flow.write_paused):
                self._unparsed = data[at:]
                break
            end = at + self._body_left if self._body_left else _possible_end(data, at)
            self._feed(data[at:end])
            at = end
        if len(self._unparsed) > _READ_AHEAD:
            self.flow.full = True
            self.flow.pause_reading()
        elif self.flow.full:
            self.flow.full = False
            self.flow.resume_reading()
        if self._kept:
            self._patience = self._patience or self.loop.call_later(BODY_PATIENCE_SECONDS, self._hand_over)

    def on_message_begin(self) -> None:
        self.url, self.headers, self._body = b"", [], bytearray()

    def on_headers_complete(self) -> None:
        headers, parser = dict(self.headers), self.parser
        head, self._head = self._head if len(self._head or b"") == self._head_bytes else None, None
        method, version = parser.get_method(), parser.get_http_version()
        if b"upgrade" in headers and parser.should_upgrade():
            lines = [b"%b: %b\r\n" % header for header in self.headers if header[0] != b"upgrade"]
            self._without_upgrade = b"%b %b HTTP/%b\r\n%b\r\n" % (
                method,
                self.url,
                version.encode(),
                b"".join(lines),
            )
            return
        self._in_body, self._head_bytes, self._idle_since = True, 0, None
        # The parser has refused a length that is not one whole number, but not a thousand zeros before it.
        self._body_left = int(float(headers.get(b"content-length", 0)))
        if (
            method == b"POST"
            and version == "1.1"
            and _NO_FAST_PATH.isdisjoint(headers)
            and b"host" in headers
            and len(headers) == len(self.headers)
            and self._body_left <= SMALL_BODY
            and len(self.url) <= _USUAL_URL
            and (url := _match(self.url))
        ):
            self._kept = url, headers, parser.should_keep_alive()
            if head and self._kept[2]:
                if len(_known_heads) >= _MOST_HEADS:
                    _known_heads.clear()
                _known_heads[head] = url, headers, self._body_left
        else:
            self._hand_over()

    def on_body(self, body: bytes) -> None:
        self._head_bytes, self._body_left = 0, max(self._body_left - len(body), 0)
        if self._kept:
            self._body += body
        else:
            super().on_body(body)

    def on_message_complete(self) -> None:
        self._in_body, self._head_bytes = False, 0
        if self._kept:
            url, headers, keep_alive = self._kept
            assert self._fast_path is not None
            self._fast_path.start(self._service, url, headers, self._release(), keep_alive)
        elif not self._without_upgrade:
            super().on_message_complete()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        self._unset_keepalive_if_required()
        self._finished()

    def _feed(self, data: bytes) -> None:
        self._head_bytes += len(data)
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserUpgrade:
            # Java's HttpClient and `curl --http2` offer HTTP/2 in a header, on which the parser drops the body.
            head, self._without_upgrade = self._without_upgrade, b""
            self.parser = httptools.HttpRequestParser(self)
            self._feed(head)
        except httptools.HttpParserError:
            self._refuse(b"Invalid HTTP request received.")
        if self._head_bytes > MAX_HEAD_BYTES and not self._refused:
            self._refuse(b"The request's headers are larger than %d bytes." % MAX_HEAD_BYTES)

    def _refuse(self, message: bytes) -> None:
        """What still arrives is dropped for a while: a socket that is closed on it would send a reset."""
        self._refused = True
        if self._busy():
            self.cycle.disconnected = True
            self.cycle.message_event.set()
        self.transport.write(_BAD_REQUEST % (len(message), message))
        self.transport.write_eof()
        self.flow.resume_reading()
        self._idle_timer.cancel()
        self._idle_timer = self.loop.call_later(SILENCE_SECONDS, self.transport.abort)

    def _release(self) -> bytes:
        """Ends the wait for a kept request's body, and returns what has come of it."""
        if self._patience:
            self._patience.cancel()
        body = bytes(self._body)
        self._kept = self._patience = None
        self._body.clear()
        return body

    def _hand_over(self) -> None:
        url, headers, body = self.url, self.headers, self._release()
        self.app = self.config.app
        super().on_message_begin()
        super().on_url(url)
        for name, value in headers:
            super().on_header(name, value)
        super().on_headers_complete()
        if body:
            super().on_body(body)

    def _busy(self) -> bool:
        if self._fast_path is None or self._fast_path.handler:
            return True
        return self.cycle is not None and not self.cycle.response_complete

    def _finished(self) -> None:
        self._idle_since = monotonic()
        if self._balancer and self._balancer.crowded and self._is_between_requests():
            self.flow.pause_reading()
            self.loop.call_soon(self._move, self._balancer, 0.001)
        self._go_on()

    def _is_between_requests(self) -> bool:
        arriving = self._unparsed or self._head_bytes or self._in_body
        return not (arriving or self._busy() or self._refused or self.transport.is_closing())

    def _move(self, balancer: Balancer, pause: float) -> None:
        """To another worker, once the response has left. Meanwhile the next request waits in the socket."""
        if self._is_between_requests() and self.transport.get_write_buffer_size() and pause < _BUSY_SECONDS:
            self.loop.call_later(pause, self._move, balancer, 2 * pause)
            return
        if self._is_between_requests():
            self._pass_on(balancer)
        if not self.transport.is_closing():
            self.flow.resume_reading()

    def _pass_on(self, balancer: Balancer) -> None:
        if balancer.pass_on(self.transport):
            self._balancer = None

    def _go_on(self) -> None:
        if self._unparsed:
            self.loop.call_soon(self.data_received, b"")

    def _close_if_idle(self) -> None:
        """One timer for the connection's life, since a new one for each request would be a tenth of its cost."""
        left = self.timeout_keep_alive - (0 if self._idle_since is None else monotonic() - self._idle_since)
        if left > 0:
            self._idle_timer = self.loop.call_later(left, self._close_if_idle)
        elif self.transport.get_write_buffer_size():  # `close` would wait for ever for it to be read.
            self.transport.abort()
        else:
            self.transport.close()


def _possible_end(data: bytes, start: int) -> int:
    """A head and a chunked body both end in an empty line, of which an earlier read may have had a part."""
    if (found := data.find(b"\n", start, start + 2)) >= 0:
        return found + 1
    return found + 3 if (found := data.find(b"\n\r\n", start)) >= 0 else len(data)


@lru_cache(maxsize=64)
def _match(url: bytes) -> PredictionUrl | None:
    """A path that needs decoding is left to uvicorn."""
    plain = _PLAIN_URL.fullmatch(url)
    return match(plain[1].decode(), plain[2] or b"") if plain else None
