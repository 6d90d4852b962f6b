"""One model's bounded queue: what it admits, the way to the worker, and each request's outcome."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter

from caveat.predictor import Predictor
from caveat.runtime import CPU, usable_cores
from caveat.server.budget import PixelBudget
from caveat.server.decoding import Decoder, response_bytes
from caveat.server.jobs import Job, Outcome, drop_frames
from caveat.server.metrics import ModelMetrics
from caveat.server.pace import Pace
from caveat.server.replies import Refusal
from caveat.server.settings import Settings
from caveat.server.worker import Worker

# The worker may decode a request up to this size itself, which costs less than a stop at another thread.
_FEW_INPUTS, _FEW_BYTES = 16, 2**16
_MOST_GATHERED = 64
_SWEEP_SECONDS = 0.02
_STOPPED = "this model's worker has stopped"


class Batcher:
    """Belongs to the event loop, except where a method says otherwise."""

    def __init__(
        self, predictor: Predictor, settings: Settings, metrics: ModelMetrics, pixels: PixelBudget
    ) -> None:
        self.predictor, self.metrics = predictor, metrics
        self.name, self.version = predictor.bundle.name, predictor.bundle.version
        self.takes_rows = predictor.manifest.input.kind == "table"
        self._settings = settings
        self._usual_response = response_bytes(predictor, predictor.default_options)

        self._admitted: set[Job] = set()
        self._arrived: list[Job] = []
        self._weight = self._inputs = 0
        self._sweep_due = self._retired = False

        # Rows are decoded in Python, where a second thread gains nothing.
        self._decoder_count = 1 if self.takes_rows else min(settings.threads or usable_cores(), 8)
        self._decoders = ThreadPoolExecutor(self._decoder_count, f"decode-{self.name}")
        self._decoding = Pace()
        self._decoder = Decoder(predictor, metrics.stages["decode"], pixels)
        # Images are decoded while the graph runs, where there is a second core or a GPU for that.
        self._worker_decodes = self.takes_rows or (
            usable_cores() == 1 and predictor.network.runtime.provider == CPU
        )
        self._worker = Worker(predictor, self._decoder, metrics, self._deliver)

    @property
    def alive(self) -> bool:
        return self._worker.alive()

    @property
    def waiting(self) -> int:
        return sum(not job.running for job in list(self._admitted))

    def check_alive(self) -> None:
        if not self._worker.alive():
            raise Refusal(503, _STOPPED)

    def check_room(self, weight: int = 0) -> None:
        """The queue is bounded in requests, in bytes and in time."""
        self.check_alive()
        settings, pace = (
            self._settings,
            self._decoding.seconds_per_input + self._worker.pace.seconds_per_input,
        )
        if self._admitted and (
            len(self._admitted) >= settings.max_queue
            # Half of the byte budget is left for the other models.
            or 2 * (self._weight + weight) > settings.max_inflight_bytes
            # With a wait near the deadline, the worker would spend itself on answers that come too late.
            or 2 * self._inputs * pace > settings.timeout_seconds
        ):
            raise Refusal(429, "this model's queue is full: retry shortly")

    def admit(self, job: Job) -> None:
        usual = job.options is self.predictor.default_options
        response = job.count * (
            self._usual_response if usual else response_bytes(self.predictor, job.options)
        )
        job.weight = job.exchange.hold.size + response
        self.check_room(job.weight)
        job.exchange.hold.grow(response)
        if not self._sweep_due:
            self._sweep_due, self._loop = True, asyncio.get_running_loop()
            self._loop.call_later(_SWEEP_SECONDS, self._sweep)
        if self._worker_decodes and job.count <= _FEW_INPUTS and job.weight - response <= _FEW_BYTES:
            if not self._arrived:
                self._loop.call_soon(self._gather, 1)
            job.queued_at = perf_counter()
            self._arrived.append(job)
        else:
            try:
                self._decoders.submit(self._decode_aside, job)
            except RuntimeError:  # No thread could be started, yet the job is queued for those that run.
                job.done = True
                raise
        self._admitted.add(job)
        self._weight += job.weight
        self._inputs += job.count

    def settle(self, job: Job, outcome: Outcome) -> None:
        """The first outcome stands."""
        if job.done:
            if isinstance(outcome, Exception):
                drop_frames(outcome)
            return
        job.done, job.inputs = True, []
        self._admitted.remove(job)
        self._weight -= job.weight
        self._inputs -= job.count
        if self._retired:
            self.retire()
        job.respond(outcome)

    def retire(self) -> None:
        """Stop the threads once every admitted request has its answer."""
        self._retired = True
        if not self._admitted:
            self._decoders.shutdown(wait=False, cancel_futures=True)
            self._worker.stop()

    def _sweep(self) -> None:
        """One timer serves every deadline."""
        now, alive = perf_counter(), self.alive
        for job in [job for job in self._admitted if not alive or now > job.exchange.deadline]:
            self.settle(job, job.exchange.late() if alive else Refusal(503, _STOPPED))
        self._sweep_due = bool(self._admitted)
        if self._sweep_due:
            self._loop.call_later(_SWEEP_SECONDS, self._sweep)

    def _settle_all(self, outcomes: list[tuple[Job, Outcome]]) -> None:
        for job, outcome in outcomes:
            self.settle(job, outcome)

    def _gather(self, known: int) -> None:
        """Requests that arrive together run together. This waits for nothing that has not come yet."""
        count = len(self._arrived)
        if known < count < _MOST_GATHERED:
            self._loop.call_soon(self._gather, count)
        else:
            jobs, self._arrived = self._arrived, []
            self._worker.put(jobs)

    def _decode_aside(self, job: Job) -> None:
        """In a decoding thread."""
        started = perf_counter()
        if error := self._decoder.decode(job):
            self._deliver([(job, error)])
        elif job.batch is not None:
            job.queued_at = perf_counter()
            self._decoding.add((job.queued_at - started) / self._decoder_count, job.count)
            self._worker.put([job])

    def _deliver(self, outcomes: list[tuple[Job, Outcome]]) -> None:
        """From any thread."""
        if outcomes and not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._settle_all, outcomes)
