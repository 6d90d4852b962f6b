"""`caveat serve`: its socket, and one process or several."""

import logging
import os
import signal
import socket
import sys

from caveat.errors import CaveatError
from caveat.server import tuning
from caveat.server.app import create_app
from caveat.server.models.folders import graph_bytes
from caveat.server.models.watcher import served_paths
from caveat.server.process import BACKLOG, Server
from caveat.server.settings import Settings
from caveat.server.telemetry.logs import configure_logging
from caveat.server.workers.parent import Parent
from caveat.server.workers.plan import worker_count

log = logging.getLogger(__name__)


def run(settings: Settings) -> None:
    """Serve until SIGTERM or SIGINT."""
    # A container's first process ignores a signal that it has no handler for.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    configure_logging(settings.log_level)
    tuning.allow_many_connections()
    with bind(settings.http_host, settings.http_port) as listener:
        settings.workers = worker_count(settings, graph_bytes(served_paths(settings)))
        if settings.workers == 1 and not settings.device_process:
            tuning.return_freed_memory()
            server = Server(create_app(settings))
            server.prepare()
            _listen(listener, settings.workers)
            server.run([listener])
        else:
            with Parent(settings, settings.workers, listener) as parent:
                _listen(listener, settings.workers)
                parent.run()


def _listen(listener: socket.socket, workers: int) -> None:
    listener.listen(BACKLOG)
    host, port = listener.getsockname()[:2]
    url = f"http://{f'[{host}]' if ':' in host else host}:{port}"
    log.info("listening", extra={"url": url, "workers": workers})


def bind(host: str, port: int) -> socket.socket:
    """Not yet listening: a port in use is reported before the models load, and none connects too early."""
    # With TCP named, asyncio sends a response's body without waiting for its head to be acknowledged.
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, proto=socket.IPPROTO_TCP)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name == "posix")
        listener.bind((host, port))
    except (OSError, TypeError) as error:  # The second is for text that cannot be a host's name.
        listener.close()
        reason = error.strerror if isinstance(error, OSError) else error
        raise CaveatError(
            f"cannot listen on {host}:{port}: {reason}; choose another --host or --port"
        ) from None
    return listener
