"""Clients that each send the next request as soon as the last is answered.

They speak just enough HTTP for this service, since an HTTP library would take more time than the service does.
"""

import re
import selectors
import socket
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import cycle
from time import perf_counter, process_time

from caveat.errors import ServiceError

_LENGTH = re.compile(rb"content-length: (\d+)\r\n")


@dataclass
class Load:
    latencies: list[float]
    seconds: float
    cpu_seconds: float
    """Of the clients."""


def send_load(port: int, bodies: Sequence[bytes], clients: int, seconds: float) -> Load:
    """On loopback. It ends when the last request that was sent within `seconds` is answered."""
    head = b"POST /predict HTTP/1.1\r\nhost: localhost\r\ncontent-length: %d\r\n\r\n"
    requests, latencies = cycle([head % len(body) + body for body in bodies]), []
    sent: dict[socket.socket, float] = {}
    left: dict[socket.socket, int] = {}
    with ExitStack() as stack:
        selector = stack.enter_context(selectors.DefaultSelector())
        connections = [
            stack.enter_context(socket.create_connection(("127.0.0.1", port))) for _ in range(clients)
        ]
        started, cpu, room = perf_counter(), process_time(), bytearray(2**20)
        for connection in connections:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            selector.register(connection, selectors.EVENT_READ, connection)
            sent[connection] = perf_counter()
            connection.sendall(next(requests))
        while sent:
            for key, _ in selector.select():
                connection = key.data
                if not (size := connection.recv_into(room)):
                    raise ServiceError("the service closed a connection")
                if rest := (left.pop(connection, 0) or _response_size(room, size)) - size:
                    left[connection] = rest
                    continue
                now = perf_counter()
                latencies.append(now - sent.pop(connection))
                if now < started + seconds:
                    sent[connection] = now
                    connection.sendall(next(requests))
        return Load(latencies, perf_counter() - started, process_time() - cpu)


def _response_size(start: bytearray, size: int) -> int:
    """The service writes a head in one piece."""
    body, length = start.find(b"\r\n\r\n", 0, size) + 4, _LENGTH.search(start, 0, size)
    if not start.startswith(b"HTTP/1.1 200") or not length:
        status, reason = start[9:12].decode(), start[body : min(size, body + 200)].decode(errors="replace")
        raise ServiceError(f"the service answered {status} {reason}: try fewer --clients")
    return body + int(length[1])
