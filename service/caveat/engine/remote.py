"""The run stage in another process, which joins the batches of all its clients. For Linux.

Each client thread has a channel: shared memory with room for a batch's inputs and outputs, and a socket. It writes
the inputs and sends their number. The owner writes the outputs, and sends back one byte or the text of an error.
"""

import mmap
import os
import select
import socket
import threading
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic, thread_time

import numpy as np

from caveat.arrays import Array
from caveat.engine.runtime import Runner
from caveat.engine.sessions import Arrays, Placement, count_of, one_line
from caveat.errors import DeviceError
from caveat.inputs.batch import Layout

_DONE, _MESSAGE_BYTES, _ALIGNMENT = b"\0", 2048, 64
# Below this CPU time, more threads would not repay the trip to another process.
_WORTH_MORE_THREADS = 0.005


@dataclass(frozen=True)
class Offer:
    """All that a client must know of a graph that the owner runs."""

    key: str
    placement: Placement
    layouts: Mapping[str, Layout]
    blank_outputs: dict[str, Array]
    remote: bool = True
    """Whether the owner runs every batch, and not only those that `LocalOrRemote` sends."""


class Channel:
    """One end. `memory` is a file, which is sized here and can be closed afterwards."""

    def __init__(self, offer: Offer, connection: socket.socket, memory: int) -> None:
        self.connection, most = connection, offer.placement.max_batch
        rows = [np.dtype((layout.dtype, layout.shape)) for layout in offer.layouts.values()]
        rows += [np.dtype((output.dtype, output.shape[1:])) for output in offer.blank_outputs.values()]
        starts = np.cumsum(
            [0, *(-(-most * row.itemsize // _ALIGNMENT) * _ALIGNMENT for row in rows)]
        ).tolist()
        os.ftruncate(memory, starts[-1])
        shared = mmap.mmap(memory, starts[-1])
        arrays = [np.ndarray(most, row, shared, start) for row, start in zip(rows, starts, strict=False)]
        self.inputs = dict(zip(offer.layouts, arrays, strict=False))
        self.outputs = dict(zip(offer.blank_outputs, arrays[len(self.inputs) :], strict=True))

    def __del__(self) -> None:
        self.connection.close()


class RemoteRuntime(Runner):
    """The client. It opens a channel by sending the owner's end to `inbox`, which outlives any one owner."""

    remote = True

    def __init__(self, offer: Offer, inbox: socket.socket, owner_is_up: Callable[[], bool]) -> None:
        self.placement, self.blank_outputs = offer.placement, offer.blank_outputs
        self._offer, self._inbox, self._idle = offer, inbox, deque[Channel]()
        self._owner_is_up = owner_is_up

    def is_up(self) -> bool:
        return self._owner_is_up()

    def run(self, arrays: Arrays) -> dict[str, Array]:
        """If the owner dies, its replacement gets one more try."""
        with suppress(ConnectionError):
            return self.run_once(arrays)
        return self.run_once(arrays)

    def run_once(self, arrays: Arrays) -> dict[str, Array]:
        try:
            channel = self._idle.pop()
        except IndexError:
            channel = self._open()
        count = count_of(arrays)
        for name, room in channel.inputs.items():
            room[:count] = arrays[name]
        reply = b""
        with suppress(ConnectionError):
            channel.connection.send(b"%d" % count)
            reply = channel.connection.recv(_MESSAGE_BYTES)
        if not reply:
            self._idle.clear()
            raise ConnectionError("the device process has stopped")
        outputs = {name: room[:count].copy() for name, room in channel.outputs.items()}
        self._idle.append(channel)
        if reply != _DONE:
            raise DeviceError(reply.decode())
        return outputs

    def _open(self) -> Channel:
        own, other = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with other, os.fdopen(os.memfd_create("caveat-tensors"), "rb") as memory:
            channel = Channel(self._offer, own, memory.fileno())
            socket.send_fds(self._inbox, [self._offer.key.encode()], [other.fileno(), memory.fileno()])
        return channel


class LocalOrRemote(Runner):
    """Runs here, on few threads. A long run goes to the owner, which has all cores, while `cores_are_idle`."""

    def __init__(self, local: Runner, owner: RemoteRuntime, cores_are_idle: Callable[[], bool]) -> None:
        self.placement, self.blank_outputs = local.placement, local.blank_outputs
        self._local, self._owner, self._cores_are_idle = local, owner, cores_are_idle
        self._seconds_per_input = 0.0

    def run(self, arrays: Arrays) -> dict[str, Array]:
        count = count_of(arrays)
        if count * self._seconds_per_input > _WORTH_MORE_THREADS and self._cores_are_idle():
            with suppress(ConnectionError):
                return self._owner.run_once(arrays)
        started = thread_time()
        outputs = self._local.run(arrays)
        self._seconds_per_input = (thread_time() - started) / count
        return outputs


class Owner:
    """Runs one graph for every channel. It takes whatever waits and goes, so batches grow by themselves."""

    def __init__(self, runtime: Runner, offer: Offer, on_batch: Callable[[int], None] | None = None) -> None:
        self._runtime, self.offer, self._on_batch = runtime, offer, on_batch
        self._channels: dict[int, Channel] = {}
        self._poll, self._stop = select.epoll(), os.eventfd(0)
        self._poll.register(self._stop, select.EPOLLIN)
        self.busy_since: float | None = None

    def start(self) -> None:
        threading.Thread(target=self._work, name="graph", daemon=True).start()

    def stop(self) -> None:
        os.eventfd_write(self._stop, 1)

    def connect(self, connection: int, memory: int) -> None:
        """Takes the two files that a client has sent to the inbox."""
        with os.fdopen(memory, "rb"):
            self._channels[connection] = Channel(self.offer, socket.socket(fileno=connection), memory)
        self._poll.register(connection, select.EPOLLIN)

    def _work(self) -> None:
        waiting: deque[tuple[Channel, int]] = deque()
        largest = self.offer.placement.max_batch
        while True:
            for file, _ in self._poll.poll(0 if waiting else None, 256):
                if file == self._stop:
                    self._poll.close()
                    return os.close(self._stop)
                try:
                    waiting.append((self._channels[file], int(os.read(file, 16))))
                except (ConnectionError, ValueError):  # Its client has left.
                    self._poll.unregister(file)
                    del self._channels[file]
            parts, room = [], largest
            while waiting and waiting[0][1] <= room:
                parts.append(waiting.popleft())
                room -= parts[-1][1]
            if parts:
                self.busy_since = monotonic()
                self._answer(parts)
                self.busy_since = None

    def _answer(self, parts: list[tuple[Channel, int]]) -> None:
        """Whatever goes wrong, it fails only the client that caused it."""
        try:
            self._run(parts)
            reply = _DONE
        except Exception as error:
            if len(parts) > 1:
                for part in parts:
                    self._answer([part])
                return
            reply = f"the graph failed: {one_line(error)}".encode()
        for channel, _ in parts:
            try:
                channel.connection.send(reply)
            except ConnectionError:  # The next poll removes it.
                continue

    def _run(self, parts: list[tuple[Channel, int]]) -> None:
        first, count = parts[0]
        if len(parts) == 1:
            arrays = {name: room[:count] for name, room in first.inputs.items()}
        else:
            arrays = {
                name: np.concatenate([channel.inputs[name][:count] for channel, count in parts])
                for name in first.inputs
            }
        outputs, start = self._runtime.run(arrays), 0
        for channel, count in parts:
            for name, room in channel.outputs.items():
                room[:count] = outputs[name][start : start + count]
            start += count
        if self._on_batch:
            self._on_batch(start)
