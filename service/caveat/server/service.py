"""What every route shares: the settings, the models, who may call, and whether the service is well."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from time import monotonic
from typing import TYPE_CHECKING

from caveat.server.access import Access
from caveat.server.budget import ByteBudget
from caveat.server.models.registry import Registry
from caveat.server.replies import Refusal
from caveat.server.settings import Settings
from caveat.server.telemetry.logs import RequestLog
from caveat.server.telemetry.metrics import Metrics

if TYPE_CHECKING:
    from caveat.server.recorder import Recorder

_REFUSALS_A_SECOND = 2000


class Service:
    def __init__(self, settings: Settings, routes: Sequence[str]) -> None:
        self.settings = settings
        self.access = Access(settings)
        self.budget = ByteBudget(settings.max_inflight_bytes)
        self.metrics = Metrics(routes, lambda: self.budget.used)
        self.registry = Registry(settings, self.metrics)
        self.recorder: Recorder | None = None
        if settings.record:
            from caveat.server import recorder

            self.recorder = recorder.Recorder(settings.record, settings, self.registry)
            self.metrics.registry.register(self.recorder)
        self.request_log = RequestLog(settings)
        self.parsers = ThreadPoolExecutor(2, "parse")
        self.draining = False
        self.in_flight = 0
        self._next_refusal = 0.0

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
