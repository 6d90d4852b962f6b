"""Carries a small prediction request that has arrived whole, with no task and no ASGI messages.

Those would cost several times what a table model's answer does.
"""

import asyncio
from collections.abc import Callable

from uvicorn.protocols.http.flow_control import FlowControl
from uvicorn.protocols.http.httptools_impl import STATUS_LINE
from uvicorn.server import ServerState

from caveat.server.jobs import Outcome
from caveat.server.pipeline import Passage

_RESPONSE_HEAD = b"%bcontent-type: %b\r\ncontent-length: %d\r\nx-request-id: %b\r\n%b\r\n"


class Shortcut:
    """Serves one connection, a request at a time, and calls `finished` after each."""

    passage: Passage | None = None
    """The request in progress."""

    def __init__(
        self,
        transport: asyncio.Transport,
        flow: FlowControl,
        server: ServerState,
        finished: Callable[[], None],
    ) -> None:
        self._transport, self._flow, self._server, self._finished = transport, flow, server, finished
        self._keep_alive = True

    def start(self, passage: Passage, body: bytes, keep_alive: bool) -> None:
        self.passage, self._keep_alive = passage, keep_alive
        try:
            passage.check_head()
            passage.exchange.check_size(len(body))
            passage.exchange.hold.grow(len(body))
            passage.admit(passage.parse(body), self._respond)
        except Exception as error:
            self._respond(error)

    def _respond(self, outcome: Outcome) -> None:
        passage = self.passage
        assert passage is not None
        reply = passage.reply(outcome)
        if not self._transport.is_closing():
            others = b"" if self._keep_alive else b"connection: close\r\n"
            for header in (*self._server.default_headers, *reply.headers):
                others += b"%b: %b\r\n" % header
            facts = (
                STATUS_LINE[reply.status],
                reply.content_type,
                len(reply.body),
                passage.exchange.id,
                others,
            )
            self._transport.writelines((_RESPONSE_HEAD % facts, reply.body))
        if self._flow.write_paused:
            self._draining = asyncio.create_task(self._drain(passage))
        else:
            self._finish(passage)

    async def _drain(self, passage: Passage) -> None:
        """A slow reader's response stays on the budget, but not for ever."""
        try:
            async with asyncio.timeout(passage.exchange.limits.timeout_seconds):
                await self._flow.drain()
        except TimeoutError:
            self._transport.abort()
        finally:
            self._finish(passage)

    def _finish(self, passage: Passage) -> None:
        self.passage = None
        passage.close()
        if not self._keep_alive:
            self._transport.close()
        self._finished()
