"""The server process: its socket, uvicorn, and an orderly end."""

import asyncio
import gc
import logging
import signal
import socket
import sys
from contextlib import suppress
from time import monotonic

import uvicorn

from caveat.errors import CaveatError
from caveat.server.app import App, create_app
from caveat.server.connection import Connection
from caveat.server.logs import configure_logging
from caveat.server.settings import Settings

log = logging.getLogger(__name__)


class Server(uvicorn.Server):
    def __init__(self, app: App) -> None:
        config = uvicorn.Config(
            app,
            http=Connection,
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
        self._service = app.service

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """The port stays open while the accepted requests end, so that new ones get a 503 to retry on."""
        service = self._service
        log.info("draining")
        service.draining = True
        # A request has one timeout for its answer, and its client as long again to read that.
        end = monotonic() + 2 * service.settings.timeout_seconds
        while service.in_flight and monotonic() < end and not self.force_exit:  # noqa: ASYNC110
            await asyncio.sleep(0.02)
        await super().shutdown(sockets)
        log.info("stopped")


def run(settings: Settings) -> None:
    """Serve until SIGTERM or SIGINT."""
    configure_logging(settings.log_level)
    _allow_many_connections()
    app = create_app(settings)
    with listen(settings.http_host, settings.http_port) as listener:
        host, port = listener.getsockname()[:2]
        log.info("listening", extra={"url": f"http://{f'[{host}]' if ':' in host else host}:{port}"})
        server = Server(app)
        # uvicorn raises the signal again when it is done, and an orderly end should exit with 0.
        for stop in (signal.SIGTERM, signal.SIGINT):
            signal.signal(stop, server.handle_exit)
        # What exists now lives for ever, so the collector need not walk it between requests.
        gc.freeze()
        # Nearly all that a request makes is freed by its reference count, a batch later.
        gc.set_threshold(20_000)
        server.run([listener])


def _allow_many_connections() -> None:
    """The usual soft limit, 1,024 files or fewer, would reset connections before a full queue can say 429."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):  # macOS has a lower ceiling than the one that it reports.
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 65536)), hard))


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        reason = (error.strerror or str(error)).partition(" (")[0]
        raise CaveatError(
            f"cannot listen on {host}:{port}: {reason}; choose another --host or --port"
        ) from None
    # A response's head and body are two writes, and the second must not wait for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
