"""What a worker and the device process have in common: what they inherit, and how they take the parent's orders."""

import ctypes
import logging
import os
import signal
import socket
import threading
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from caveat.bundle import Bundle
from caveat.engine.remote import Offer
from caveat.engine.sessions import Placement
from caveat.errors import BundleError, CaveatError
from caveat.server import tuning
from caveat.server.counts import SharedCounts
from caveat.server.process import STOPS
from caveat.server.settings import Settings
from caveat.server.telemetry.findings import Findings
from caveat.server.transport.balancing import Inbox

_PR_SET_PDEATHSIG = 1

log = logging.getLogger(__name__)


class Served(NamedTuple):
    bundle: Bundle
    offer: Offer | None = None
    """Where the device process runs its graph, always or for lone requests."""


@dataclass
class Inheritance:
    """The parent's state, of which a child gets a copy as it is forked."""

    settings: Settings
    workers: int
    listener: socket.socket
    counts: SharedCounts
    """The workers' rows, then the device process's, and then the parent's."""
    inboxes: list[Inbox]
    """By row: a worker's is for connections, and the device process's for channels."""
    served: dict[str, Served] = field(default_factory=dict)
    findings: Findings = field(default_factory=lambda: Findings({}, []))
    listening: bool = False


class Child(ABC):
    """The parent calls `load` for each new bundle, then `switch`. Each call gets one reply, as does the start."""

    def __init__(self, inherited: Inheritance, parent: Connection) -> None:
        self.inherited, self.counts = inherited, inherited.counts
        self._parent, self._sending = parent, threading.Lock()

    @classmethod
    def main(cls, inherited: Inheritance, parent: Connection, row: int) -> None:
        # Whatever ends the parent ends this process too.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != inherited.counts.level("pid").everyone[-1]:
            return
        for stop in STOPS:
            signal.signal(stop, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOPS)
        inherited.counts.row = row
        inherited.counts.level("pid").own[0] = os.getpid()
        tuning.return_freed_memory()
        try:
            child = cls(inherited, parent)
            child.start()
        except Exception as error:
            parent.send(("started", _sendable(error)))
            return
        child.tell("started", None)
        threading.Thread(target=child._obey, name="orders", daemon=True).start()
        try:
            child.run()
        except Exception:
            log.exception("a process failed")

    @abstractmethod
    def start(self) -> None:
        """Takes up the models that are in service."""

    @abstractmethod
    def run(self) -> None:
        """Until the process should end."""

    @abstractmethod
    def load(self, served: Served) -> Served | Placement:
        """Loads and warms a version, which is not in service yet."""

    @abstractmethod
    def switch(self, versions: dict[str, str], generation: int) -> None:
        """From that generation on, the service has just these models."""

    def tell(self, what: str, value: Any) -> None:
        with self._sending:
            self._parent.send((what, value))

    def _obey(self) -> None:
        while True:
            self._follow(*self._parent.recv())

    def _follow(self, order: str, arguments: tuple[Any, ...]) -> None:
        try:
            reply = getattr(self, order)(*arguments)
        except Exception as error:
            reply = _sendable(error)
        self.tell(order, reply)


def _sendable(error: Exception) -> CaveatError:
    return error if isinstance(error, CaveatError) else BundleError(repr(error))
