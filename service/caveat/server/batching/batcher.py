"""One model's bounded queue: what it admits, the way to the worker, and each request's outcome."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter

from caveat.engine.machine import usable_cores
from caveat.engine.predictor import Predictor
from caveat.kinds import kind_of
from caveat.server.batching.decoding import Decoder, response_bytes
from caveat.server.batching.pace import Pace
from caveat.server.batching.queued import Outcome, QueuedCall, drop_frames
from caveat.server.batching.worker import Worker
from caveat.server.budget import PixelBudget
from caveat.server.counts import Level, SharedCounts
from caveat.server.replies import Refusal
from caveat.server.request import late
from caveat.server.settings import Settings
from caveat.server.telemetry.metrics import ModelMetrics

# The worker may decode a request up to this size itself, which costs less than a stop at another thread.
_FEW_INPUTS, _FEW_BYTES = 16, 2**16
_MOST_GATHERED = 64
_PATIENCE_SECONDS, _LATELY_SECONDS = 0.001, 0.1
_SWEEP_SECONDS = 0.02
_STOPPED = "this model's worker has stopped"


def queue_level(counts: SharedCounts, model: str) -> Level:
    """The requests that it has admitted and not yet answered."""
    return counts.level("queued", model)


class Batcher:
    """Belongs to the event loop, except where a method says otherwise."""

    def __init__(
        self,
        predictor: Predictor,
        settings: Settings,
        metrics: ModelMetrics,
        pixels: PixelBudget,
        counts: SharedCounts,
    ) -> None:
        self.predictor, self.metrics = predictor, metrics
        self.name, self.version = predictor.bundle.name, predictor.bundle.version
        self.kind = kind_of(predictor.manifest.input)
        self.weight_per_byte = 1.0
        """Of the latest large body, once it was parsed."""
        self._settings = settings
        self._usual_response = response_bytes(predictor, predictor.default_options)

        self._admitted: dict[QueuedCall, Callable[[Outcome], None]] = {}
        self._arrived: list[QueuedCall] = []
        self._queued, self._weight = queue_level(counts, self.name), counts.level("queued bytes", self.name)
        self._inputs = 0
        # How many requests have lately been under way at once, until when that holds, and the wait for them.
        self._expected, self._expected_until = 1, 0.0
        self._waiting: asyncio.TimerHandle | None = None
        self._sweep_due = self._retired = False

        # Rows and texts are quick to decode, and mostly in Python, where a second thread gains nothing.
        files = predictor.network.encoder.decodes_files
        self._decoder_count = min(settings.threads or usable_cores(), 8) if files else 1
        self._decoders = ThreadPoolExecutor(self._decoder_count, f"decode-{self.name}")
        self._decoding = Pace()
        self._decoder = Decoder(predictor, metrics.stages["decode"], pixels, settings.max_map_bytes)
        # Images are decoded while the graph runs, where this process has a second core for that.
        one_core = usable_cores() // (settings.workers or 1) <= 1
        self._worker_decodes = not files or one_core
        self._worker = Worker(predictor, self._decoder, metrics)

    def start(self) -> None:
        self._worker.start(self._deliver)

    @property
    def alive(self) -> bool:
        return self._worker.alive()

    @property
    def waiting(self) -> int:
        return sum(not call.running for call in list(self._admitted))

    def check_alive(self) -> None:
        if not self._worker.alive():
            raise Refusal(503, _STOPPED)

    def check_room(self, weight: int = 0) -> None:
        """The queue is bounded in requests and in bytes over all workers, and in the time that this one needs."""
        self.check_alive()
        settings, pace = (
            self._settings,
            self._decoding.seconds_per_input + self._worker.pace.seconds_per_input,
        )
        if (queued := sum(self._queued.everyone)) and (
            queued >= settings.max_queue
            # Half of the byte budget is left for the other models.
            or 2 * (sum(self._weight.everyone) + weight) > settings.max_inflight_bytes
            # With a wait near the deadline, the worker would spend itself on answers that come too late.
            or 2 * self._inputs * pace > settings.timeout_seconds
        ):
            raise Refusal(429, "this model's queue is full: retry shortly")

    def check_room_for_body(self, size: float) -> None:
        """In any thread. The guess at its weight may be far off, so it counts for no more than what is queued."""
        self.check_room(min(round(size * self.weight_per_byte), round(sum(self._weight.everyone))))

    def admit(self, call: QueuedCall, respond: Callable[[Outcome], None]) -> None:
        """`respond` is called once, on the event loop."""
        usual = call.options is self.predictor.default_options
        response = call.count * (
            self._usual_response if usual else response_bytes(self.predictor, call.options)
        )
        call.weight = call.reservation.size + response
        self.check_room(call.weight)
        call.reservation.grow(response)
        if not self._sweep_due:
            self._sweep_due, self._loop = True, asyncio.get_running_loop()
            self._loop.call_later(_SWEEP_SECONDS, self._sweep)
        if self._worker_decodes and call.count <= _FEW_INPUTS and call.weight - response <= _FEW_BYTES:
            if not self._arrived:
                self._loop.call_soon(self._gather, 1)
            elif self._waiting and len(self._admitted) + 1 >= self._expected:
                self._waiting.cancel()
                self._waiting = None
                self._loop.call_soon(self._hand_on)
            call.queued_at = perf_counter()
            self._arrived.append(call)
        else:
            try:
                self._decoders.submit(self._decode_aside, call)
            except RuntimeError:  # No thread could be started, yet the call is queued for those that run.
                call.done = True
                raise
        self._admitted[call] = respond
        self._queued.own[0] += 1
        self._weight.own[0] += call.weight
        self._inputs += call.count

    def settle(self, call: QueuedCall, outcome: Outcome) -> None:
        """The first outcome stands."""
        if call.done:
            if isinstance(outcome, Exception):
                drop_frames(outcome)
            return
        call.done, call.inputs = True, []
        respond = self._admitted.pop(call)
        self._queued.own[0] -= 1
        self._weight.own[0] -= call.weight
        self._inputs -= call.count
        if self._retired:
            self.retire()
        respond(outcome)

    def retire(self) -> None:
        """Stop the threads once every admitted request has its answer."""
        self._retired = True
        if not self._admitted:
            self._decoders.shutdown(wait=False, cancel_futures=True)
            self._worker.stop()

    def _sweep(self) -> None:
        """One timer serves every deadline."""
        now, alive = perf_counter(), self.alive
        for call in [call for call in self._admitted if not alive or now > call.deadline]:
            self.settle(call, late(call.deadline - call.started) if alive else Refusal(503, _STOPPED))
        self._sweep_due = bool(self._admitted)
        if self._sweep_due:
            self._loop.call_later(_SWEEP_SECONDS, self._sweep)

    def _settle_all(self, outcomes: list[tuple[QueuedCall, Outcome]]) -> None:
        for call, outcome in outcomes:
            self.settle(call, outcome)

    def _gather(self, known: int) -> None:
        """Requests that arrive together run together.

        Clients that were answered together a moment ago get a millisecond to come back, since a batch has a fixed
        cost. So nothing waits on a quiet service, or for a lone client.
        """
        count = len(self._arrived)
        if known < count < _MOST_GATHERED:
            self._loop.call_soon(self._gather, count)
        elif len(self._admitted) < self._expected and perf_counter() < self._expected_until:
            self._waiting = self._loop.call_later(_PATIENCE_SECONDS, self._hand_on)
        else:
            self._hand_on()

    def _hand_on(self) -> None:
        calls, self._arrived, self._waiting, now = self._arrived, [], None, perf_counter()
        most = min(_MOST_GATHERED, self.predictor.network.runtime.max_batch)
        fading = self._expected * 3 // 4 if now < self._expected_until else 1
        self._expected, self._expected_until = (
            min(max(len(self._admitted), fading), most),
            now + _LATELY_SECONDS,
        )
        if self._worker.is_quick(calls):
            self._settle_all(self._worker.answer_now(calls))
        else:
            self._worker.put(calls)

    def _decode_aside(self, call: QueuedCall) -> None:
        """In a decoding thread."""
        started = perf_counter()
        if error := self._decoder.decode(call):
            self._deliver([(call, error)])
        elif call.batch is not None:
            call.queued_at = perf_counter()
            self._decoding.add((call.queued_at - started) / self._decoder_count, call.count)
            self._worker.put([call])

    def _deliver(self, outcomes: list[tuple[QueuedCall, Outcome]]) -> None:
        """From any thread."""
        if outcomes and not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._settle_all, outcomes)
