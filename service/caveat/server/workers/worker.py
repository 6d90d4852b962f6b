"""A worker: a whole HTTP server, whose models and whose turn to change them come from the parent."""

import logging
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from time import monotonic
from typing import Any

from caveat.engine.predictor import Predictor
from caveat.engine.remote import LocalOrRemote, RemoteRuntime
from caveat.engine.sessions import Placement
from caveat.server.app import App, create_app
from caveat.server.batching.batcher import queue_level
from caveat.server.process import Server
from caveat.server.replies import Refusal
from caveat.server.telemetry.findings import Findings, SharedAudit
from caveat.server.transport.balancing import Balancer
from caveat.server.workers.child import Child, Served
from caveat.server.workers.plan import threads_of_a_worker

log = logging.getLogger(__name__)


class WorkerServer(Server):
    def __init__(self, app: App, balancer: Balancer | None, tick: Callable[[int], None]) -> None:
        super().__init__(app, balancer)
        self._tick = tick

    async def on_tick(self, counter: int) -> bool:
        """Ten times a second."""
        if self.balancer:
            connections: Any = self.server_state.connections
            self.balancer.count(sum(each.busy_lately() for each in connections))
        self._tick(counter)
        return await super().on_tick(counter)


class WorkerProcess(Child):
    def start(self) -> None:
        inherited = self.inherited
        threads = threads_of_a_worker(inherited.settings, inherited.workers)
        self._app = create_app(inherited.settings.model_copy(update={"threads": threads}), self.counts)
        self._service, self._listening = self._app.service, threading.Event()
        for served in inherited.served.values():
            self.load(served)
        self.switch({name: served.bundle.version for name, served in inherited.served.items()}, 0)
        inherited.served.clear()
        self._service.registry.catch_up()
        recorder = self._service.recorder
        self._audit = SharedAudit(recorder.audits if recorder and self.counts.row == 0 else None)
        self._service.metrics.registry.register(self._audit)
        self._beat, self._auditing = self.counts.level("heartbeat").own, threading.Lock()
        self._messenger = ThreadPoolExecutor(1, "tell")  # The parent may be busy, and requests must not wait.
        self.adopt(inherited.findings)
        if inherited.listening:
            self.listen()

    def load(self, served: Served) -> Placement:
        (bundle, offer), settings, workers = served, self._service.settings, self.inherited.workers
        beats = self.counts.level("heartbeat").everyone
        queued = queue_level(self.counts, bundle.name).everyone

        def cores_are_idle() -> bool:
            """And the device process is not held up, as while it loads a model."""
            return sum(queued) <= workers // 2 and beats[workers] > monotonic() - 1

        owner = offer and RemoteRuntime(offer, self.inherited.inboxes[-1][1], lambda: beats[workers] > 0)
        remote = owner if offer and offer.remote else None
        predictor = Predictor(bundle, remote or "cpu", settings.threads, settings.max_pixels)
        if owner and not remote:
            predictor.network.runtime = LocalOrRemote(predictor.network.runtime, owner, cores_are_idle)
        return self._service.registry.make_ready(predictor)

    def switch(self, versions: dict[str, str], generation: int) -> None:
        self._service.registry.switch(versions, generation)

    def adopt(self, findings: Findings) -> None:
        with self._auditing:
            self._audit.adopt(findings, self._service.registry.predictors())

    def listen(self) -> None:
        self._listening.set()

    def run(self) -> None:
        balancer = Balancer(self.counts, self.inherited.inboxes[:-1])
        server = WorkerServer(self._app, balancer if self._service.settings.fast_path else None, self._tick)
        server.prepare()
        while not self._listening.wait(0.1):
            self._beat[0] = monotonic()
        server.run([self.inherited.listener])

    def _tick(self, counter: int) -> None:
        service, now = self._service, monotonic()
        service.registry.catch_up()
        service.metrics.publish()
        if service.recorder:
            with self._auditing:
                news = self._audit.news(service.registry.predictors(), with_gauges=counter % 5 == 4)
            if news:
                self._messenger.submit(self.tell, "findings", news)
        self._beat[0] = now
        try:
            service.check_live()
        except Refusal:
            log.error("a model's thread has stopped, so this worker ends")
            if service.recorder:
                service.recorder.close()
            os._exit(1)  # An orderly end would wait for that thread.
