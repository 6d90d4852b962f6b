"""One process's HTTP server: uvicorn, and an orderly end."""

import asyncio
import logging
import signal
import socket
from functools import partial
from time import monotonic
from types import FrameType
from typing import Any

import uvicorn

from caveat.server import tuning
from caveat.server.app import App
from caveat.server.transport.accepting import accepting
from caveat.server.transport.balancing import Balancer

STOPS = (signal.SIGTERM, signal.SIGINT)
# A connection that finds it full waits a second for its own retry. Linux allows no more by default.
BACKLOG = 4096

log = logging.getLogger(__name__)


class Server(uvicorn.Server):
    def __init__(self, app: App, balancer: Balancer | None = None) -> None:
        config = uvicorn.Config(
            app,
            # Without the fast path: plain uvicorn, on the event loop that accepts a whole backlog by itself.
            http="h11",
            loop="auto" if app.service.settings.fast_path else "asyncio",
            backlog=BACKLOG,
            ws="none",
            lifespan="on",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            # Longer than the 60 s for which load balancers reuse a connection, so that they close it first.
            timeout_keep_alive=75,
            timeout_graceful_shutdown=5,
        )
        super().__init__(config)
        self.service, self.balancer = app.service, balancer
        self._unfinished = app.service.counts.level("requests to drain")

    def prepare(self) -> None:
        """For a process that does nothing else."""
        tuning.tune_interpreter()
        # uvicorn raises the signal again when it is done, and an orderly end should exit with 0.
        for stop in STOPS:
            signal.signal(stop, self.handle_exit)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self._begin_drain()
        super().handle_exit(sig, frame)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        if self.service.settings.fast_path:
            # Imported here, so that the setting also helps where uvicorn's internals have moved.
            from caveat.server.transport.connection import Connection

            assert sockets
            self.config.http_protocol_class = accepting(sockets[0], partial(Connection, self.balancer))
        await super().startup(sockets)
        if self.balancer:
            shared: dict[str, Any] = {"server_state": self.server_state, "app_state": self.lifespan.state}
            self.balancer.listen(partial(Connection, self.balancer, True, config=self.config, **shared))

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """The port stays open until every worker's requests have ended, so that new ones get a 503 to retry on."""
        service, alone = self.service, self.service.counts.rows == 1
        if alone:
            log.info("draining")
        self._begin_drain()
        # A request has one timeout for its answer, and its client as long again to read that.
        end = monotonic() + 2 * service.settings.timeout_seconds
        while monotonic() < end and not self.force_exit:
            await asyncio.sleep(0.02)
            self._unfinished.own[0] = service.in_flight
            if not sum(self._unfinished.everyone):
                break
        await super().shutdown(sockets)
        if alone:
            log.info("stopped")

    def _begin_drain(self) -> None:
        self.service.draining, self._unfinished.own[0] = True, self.service.in_flight
        if self.balancer:
            self.balancer.closed = True
