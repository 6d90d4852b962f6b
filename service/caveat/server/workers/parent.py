"""The parent: it starts and replaces the other processes, watches the folders for them, and ends them.

It has one thread, so that it can fork at any time, and a child shares the pages of all that it has imported.
"""

import gc
import logging
import multiprocessing
import os
import signal
import socket
import struct
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from time import monotonic
from typing import Any, Self

from caveat.bundle import Bundle
from caveat.engine.sessions import Placement
from caveat.errors import BundleError, CaveatError
from caveat.server.batching.worker import STUCK_SECONDS
from caveat.server.counts import SharedCounts
from caveat.server.models.registry import GENERATION
from caveat.server.models.watcher import Watcher
from caveat.server.process import STOPS
from caveat.server.settings import Settings
from caveat.server.telemetry.processes import ENDED_CPU
from caveat.server.workers.child import Inheritance, Served
from caveat.server.workers.device import DeviceProcess
from caveat.server.workers.worker import WorkerProcess

_TURN_SECONDS = 0.1
# When this many replacements in a row do not start, the service ends, for whatever runs it to act on.
_FAILED_STARTS = 3
_ENDED = CaveatError("the process ended, as when memory runs out")

log = logging.getLogger(__name__)


@dataclass
class _Child:
    process: BaseProcess
    connection: Connection
    beat: float = 0
    silent_seconds: float = 0
    """Summed from the parent's waits, since the clock also runs while the whole service is paused."""


class Parent:
    """Once it is entered, the models are loaded in every process."""

    def __init__(self, settings: Settings, workers: int, listener: socket.socket) -> None:
        self._counts = counts = SharedCounts(workers + 2)
        counts.row = workers + 1
        counts.level("pid").own[0] = os.getpid()
        inboxes = [socket.socketpair(type=socket.SOCK_SEQPACKET) for _ in range(workers + 1)]
        for read, written in inboxes[:-1]:
            read.setblocking(False)
            written.setblocking(False)
        self._state = Inheritance(settings, workers, listener, counts, inboxes)
        self._workers, self._device = range(workers), workers
        self._children: dict[int, _Child] = {}
        self._failed_starts = [0] * (workers + 1)
        self._loaded: dict[str, Served] = {}
        self._watcher = Watcher(settings, counts, self._load, self._switch)
        self._stopping = False

    def __enter__(self) -> Self:
        if self._state.settings.record:
            import_module("caveat.server.recorder")
        # The collector would write to every object that it visits, and so copy its page.
        gc.freeze()
        try:
            # The first worker creates the record.
            for rows in ([self._device, 0], self._workers[1:]):
                for row in rows:
                    self._fork(row)
                _raise_any(self._replies("started", rows))
            self._watcher.start()
        except BaseException:
            self.__exit__()
            raise
        for stop in STOPS:
            signal.signal(stop, self._stop)
        return self

    def __exit__(self, *_: object) -> None:
        for child in self._children.values():
            child.process.kill()
            child.process.join()

    def run(self) -> None:
        """Until a signal has come, and the workers have drained."""
        self._state.listening, poll = True, self._state.settings.poll_seconds
        self._send("listen", self._workers)
        next_look = monotonic() + poll
        while not self._stopping:
            self._turn(min(poll, _TURN_SECONDS))
            for row in {*self._workers, self._device} - self._children.keys():
                self._replace(row)
            if monotonic() > next_look and len(self._children) > self._device and not self._stopping:
                self._watcher.look()
                next_look = monotonic() + poll
        log.info("draining")
        self._state.listener.close()
        while self._children.keys() - {self._device}:
            self._signal_workers()  # Again, for one that was still starting.
            self._turn(_TURN_SECONDS)
        log.info("stopped")

    def _stop(self, *_: object) -> None:
        self._stopping = True
        self._signal_workers()

    def _signal_workers(self) -> None:
        for row in self._children.keys() - {self._device}:
            self._children[row].process.terminate()

    def _load(self, bundle: Bundle) -> Placement:
        (served,) = _raise_any(self._ask("load", [self._device], Served(bundle)), bundle)
        replies = self._ask("load", self._workers, served)
        # One that ended may have had another cause, and its replacement gets the version from here.
        placement, *_ = _raise_any([reply for reply in replies if reply is not _ENDED] or replies, bundle)
        self._loaded[bundle.name] = served
        assert isinstance(placement, Placement)
        return placement

    def _switch(self, versions: dict[str, str]) -> None:
        known, generation = self._state.served | self._loaded, self._counts.own(GENERATION)
        self._state.served, self._loaded = {name: known[name] for name in versions}, {}
        self._ask("switch", [*self._workers, self._device], versions, round(generation[0]) + 1)
        generation[0] += 1

    def _fork(self, row: int) -> None:
        own, other = multiprocessing.Pipe()
        with socket.fromfd(own.fileno(), socket.AF_UNIX, socket.SOCK_STREAM) as same:
            same.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", STUCK_SECONDS, 0))
        main = (DeviceProcess if row == self._device else WorkerProcess).main
        process = multiprocessing.get_context("fork").Process(target=main, args=(self._state, other, row))
        signal.pthread_sigmask(signal.SIG_BLOCK, STOPS)  # Until the child has its own handlers.
        try:
            process.start()
            self._children[row] = _Child(process, own)
        finally:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, STOPS)
            other.close()

    def _replace(self, row: int) -> None:
        if self._failed_starts[row] == _FAILED_STARTS:
            raise CaveatError("a process ended, and its replacements did not start: see the log")
        if not self._stopping:
            self._failed_starts[row] += 1
            with suppress(OSError):
                self._fork(row)

    def _ask(self, order: str, rows: Sequence[int], *arguments: Any) -> list[Any]:
        self._send(order, rows, *arguments)
        return self._replies(order, rows)

    def _send(self, order: str, rows: Sequence[int], *arguments: Any) -> None:
        for row in self._children.keys() & rows:
            try:
                self._children[row].connection.send((order, arguments))
            except OSError:  # It has ended, or has stopped reading.
                self._children[row].process.kill()

    def _replies(self, order: str, rows: Sequence[int]) -> list[Any]:
        replies: dict[int, Any] = {}
        while (self._children.keys() & rows) - replies.keys():
            replies |= {row: value for row, what, value in self._turn(_TURN_SECONDS) if what == order}
        return [replies.get(row, _ENDED) for row in rows]

    def _turn(self, seconds: float) -> list[tuple[int, str, Any]]:
        """Waits that long for messages, and returns them by their rows."""
        ready, messages = wait([child.connection for child in self._children.values()], seconds), []
        for row, child in list(self._children.items()):
            if child.connection in ready:
                try:
                    what, value = child.connection.recv()
                except (EOFError, OSError):
                    self._bury(row)
                    continue
                messages.append((row, what, value))
                self._note(row, what, value)
            elif not ready:
                self._check_heartbeat(row, child, seconds)
        return messages

    def _note(self, row: int, what: str, value: Any) -> None:
        if what == "findings":
            self._state.findings = value
            self._send("adopt", self._workers, value)  # The sender too, so that crossing news end alike.
        elif what == "started" and value is None:
            self._failed_starts[row] = 0
        elif what == "started" and self._state.listening:
            log.error("a replacement did not start: %s", value)

    def _check_heartbeat(self, row: int, child: _Child, seconds: float) -> None:
        beat = self._counts.level("heartbeat").everyone[row]
        child.silent_seconds = child.silent_seconds + seconds if beat and beat == child.beat else 0
        child.beat = beat
        if child.silent_seconds > STUCK_SECONDS:
            child.process.kill()

    def _bury(self, row: int) -> None:
        child = self._children.pop(row)
        child.process.join(1)
        child.process.kill()
        child.process.join()
        child.connection.close()
        self._counts.clear_levels(row)
        self._counts.own(ENDED_CPU)[0] = sum(os.times()[2:4])
        if self._state.listening and not self._stopping:
            name = "the device process" if row == self._device else "a worker"
            log.error(
                "%s ended with status %s", name, child.process.exitcode, extra={"pid": child.process.pid}
            )


def _raise_any(replies: list[Any], bundle: Bundle | None = None) -> list[Any]:
    for reply in replies:
        if reply is _ENDED:
            raise BundleError(f"{bundle.name if bundle else 'at the start'}: {reply}")
        if isinstance(reply, CaveatError):
            raise reply
    return replies
