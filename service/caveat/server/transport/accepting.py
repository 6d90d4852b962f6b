"""Accepts every connection that waits.

uvloop takes one for each turn of the event loop. Under a flood, when turns are long, that is a few a second, and
a health probe would wait behind thousands.
"""

import asyncio
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

_AT_ONCE = 1024
# The event loop keeps no task alive.
_opening: set[asyncio.Task[None]] = set()


def accepting(listener: socket.socket, protocol: Callable[..., asyncio.Protocol]) -> Any:
    """In place of `protocol`: each connection that the event loop accepts lets in those behind it."""
    listener.setblocking(False)

    def first(**arguments: Any) -> asyncio.Protocol:
        with suppress(OSError):  # None waits, or no file is left.
            for _ in range(_AT_ONCE):
                open_connection(listener.accept()[0], partial(protocol, **arguments))
        return protocol(**arguments)

    return first


def open_connection(accepted: socket.socket, protocol: Callable[[], asyncio.Protocol]) -> None:
    task = asyncio.create_task(_open(accepted, protocol))
    _opening.add(task)
    task.add_done_callback(_opening.discard)


async def _open(accepted: socket.socket, protocol: Callable[[], asyncio.Protocol]) -> None:
    try:
        await asyncio.get_running_loop().connect_accepted_socket(protocol, accepted)
    except OSError:  # Its client has left.
        accepted.close()
