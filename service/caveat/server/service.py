"""What every route shares: the settings, the models, who may call, and whether the service is well."""

import asyncio
import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from time import monotonic
from typing import TYPE_CHECKING

from caveat.bundle import Bundle
from caveat.engine.predictor import Predictor
from caveat.engine.sessions import Placement
from caveat.server.access import Access
from caveat.server.budget import ByteBudget
from caveat.server.counts import SharedCounts
from caveat.server.models.registry import Registry
from caveat.server.models.watcher import Watcher
from caveat.server.replies import Refusal
from caveat.server.settings import Settings
from caveat.server.telemetry.logs import RequestLog
from caveat.server.telemetry.metrics import Metrics

if TYPE_CHECKING:
    from caveat.server.recorder import Recorder

_REFUSALS_A_SECOND = 2000

log = logging.getLogger(__name__)


class Service:
    def __init__(self, settings: Settings, routes: Sequence[str], shared: SharedCounts | None = None) -> None:
        """With `shared`, it is one worker among several, and its models come from their parent."""
        self.settings, self.counts = settings, shared or SharedCounts()
        self.access = Access(settings)
        self.budget = ByteBudget(settings.max_inflight_bytes, self.counts)
        self.metrics = Metrics(self.counts, routes, lambda: self.budget.used)
        self.registry = Registry(settings, self.metrics, self.counts)
        self._watcher = None if shared else Watcher(settings, self.counts, self._load, self.registry.switch)
        if self._watcher:
            self._watcher.start()
            self.registry.catch_up()
        self.recorder: Recorder | None = None
        if settings.record:
            from caveat.server import recorder

            self.recorder = recorder.Recorder(settings.record, settings, self.registry, self.counts)
            self.metrics.add_summed(self.recorder)
            if not shared:
                self.metrics.registry.register(self.recorder.audits)
        self.request_log = RequestLog(settings)
        self.parsers = ThreadPoolExecutor(2, "parse")
        self.draining = False
        self.in_flight = 0
        self._next_refusal = 0.0

    async def watch(self) -> None:
        while self._watcher:
            await asyncio.sleep(self.settings.poll_seconds)
            try:
                await asyncio.to_thread(self._watcher.look)
                self.registry.catch_up()
            except Exception:  # Such as no memory for a thread. The next look may go better.
                log.exception("watching the served folders failed")

    def refusal_delay(self) -> float:
        """Clients that ask again as soon as they are refused would leave no time for anything else.

        So past a rate, and a second's worth at once, a refusal waits: at most the second that a 429 asks for.
        """
        now = monotonic()
        self._next_refusal = min(max(self._next_refusal, now - 1) + 1 / _REFUSALS_A_SECOND, now + 1)
        return max(self._next_refusal - now, 0)

    def check_live(self) -> None:
        if not all(model.alive for model in self.registry.models.values()):
            raise Refusal(503, "a model's worker has stopped: restart the service")

    def check_open(self) -> None:
        if self.draining:
            raise Refusal(503, "the service is draining before it stops")

    def check_ready(self) -> None:
        self.check_open()
        self.check_live()
        if not self.registry.models:
            raise Refusal(503, "no model is in service")
        if not all(model.predictor.network.runtime.is_up() for model in self.registry.models.values()):
            raise Refusal(503, "the process that runs the graphs has stopped, and is being replaced")

    def _load(self, bundle: Bundle) -> Placement:
        settings = self.settings
        return self.registry.make_ready(
            Predictor(bundle, settings.device, settings.threads, settings.max_pixels)
        )
