"""One model's bounded queue, and the threads that work it off.

The worker takes whatever is queued and goes: a lone request never waits for company, and batches grow by
themselves under load. Threads meet the event loop once for each batch, not once for each request.
"""

import asyncio
import logging
import threading
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue
from time import perf_counter

from caveat.errors import LimitError
from caveat.inputs import Batch
from caveat.predictor import Predictor
from caveat.results import Result
from caveat.runtime import usable_cores
from caveat.server.budget import PixelBudget
from caveat.server.decoding import decode, response_bytes
from caveat.server.jobs import Job
from caveat.server.metrics import ModelMetrics
from caveat.server.pace import Pace
from caveat.server.replies import CLIENT_LEFT, Refusal, Reply
from caveat.server.settings import Settings

# Up to this many rows are decoded on the event loop, where they cost less than a hand-off to a thread.
_INLINE_ROWS = 16
_SWEEP_SECONDS = 0.02
# A worker that has spent this long on one batch counts as dead.
STUCK_SECONDS = 120
_STOPPED = "this model's worker has stopped"

Outcome = tuple[Job, Reply | Exception]
log = logging.getLogger(__name__)


class Batcher:
    def __init__(
        self, predictor: Predictor, settings: Settings, metrics: ModelMetrics, pixels: PixelBudget
    ) -> None:
        self.predictor, self.metrics = predictor, metrics
        self.name, self.version = predictor.bundle.name, predictor.bundle.version
        self.takes_rows = predictor.manifest.input.kind == "table"
        self._settings, self._pixels = settings, pixels
        self._max_batch = predictor.network.runtime.max_batch

        # These belong to the event loop.
        self._admitted: set[Job] = set()
        self._weight = self._inputs = 0
        self._wake_due = self._sweep_due = self._retired = False

        self._queue: deque[Job] = deque()
        self._wake: SimpleQueue[bool] = SimpleQueue()
        self._busy_since: float | None = None
        # Rows are decoded in Python, where a second thread gains nothing.
        self._decoder_count = 1 if self.takes_rows else min(settings.threads or usable_cores(), 8)
        self._decoders = ThreadPoolExecutor(self._decoder_count, f"decode-{self.name}")
        self._decoding, self._inferring = Pace(), Pace()
        self._worker = threading.Thread(target=self._work, name=f"infer-{self.name}", daemon=True)
        self._worker.start()

    @property
    def alive(self) -> bool:
        since = self._busy_since
        return self._worker.is_alive() and (since is None or perf_counter() - since < STUCK_SECONDS)

    @property
    def waiting(self) -> int:
        return sum(not job.running for job in list(self._admitted))

    def check_alive(self) -> None:
        if not self.alive:
            raise Refusal(503, _STOPPED)

    def check_room(self, weight: int = 0) -> None:
        """The queue is bounded in requests, in bytes and in time."""
        self.check_alive()
        settings, pace = self._settings, self._decoding.seconds_per_input + self._inferring.seconds_per_input
        if self._admitted and (
            len(self._admitted) >= settings.max_queue
            # Half of the byte budget is left for the other models.
            or 2 * (self._weight + weight) > settings.max_inflight_bytes
            # With a wait near the deadline, the worker would spend itself on answers that come too late.
            or 2 * self._inputs * pace > settings.timeout_seconds
        ):
            raise Refusal(429, "this model's queue is full: retry shortly")

    async def run(self, job: Job) -> Reply | Exception:
        inputs = len(job.inputs)
        response = response_bytes(self.predictor, job.options, inputs)
        weight = job.exchange.hold.size + response
        self.check_room(weight)
        job.exchange.hold.grow(response)
        loop = job.reply.get_loop()
        if self.takes_rows and inputs <= _INLINE_ROWS:
            self._decode(job)
            # After this turn of the loop, so that requests which arrived together run together.
            if not self._wake_due:
                self._wake_due = True
                loop.call_soon(self._wake_worker)
        else:
            self._decoders.submit(self._decode_aside, job)
        if not self._sweep_due:
            self._sweep_due = True
            loop.call_later(_SWEEP_SECONDS, self._sweep)
        self._admitted.add(job)
        self._weight += weight
        self._inputs += inputs
        try:
            return await job.reply
        finally:
            self._admitted.remove(job)
            self._weight -= weight
            self._inputs -= inputs
            job.inputs = []
            if job.watcher:
                job.watcher.cancel()
                job.watcher = None  # Or the two would keep each other, and the response, alive.
            if self._retired:
                self.retire()

    def retire(self) -> None:
        """Stop the threads once every admitted request has its answer."""
        self._retired = True
        if not self._admitted:
            self._decoders.shutdown(wait=False, cancel_futures=True)
            self._wake.put(False)

    def _wake_worker(self) -> None:
        self._wake_due = False
        self._wake.put(True)

    def _sweep(self) -> None:
        """One timer serves every deadline, and only a request that has to wait gets its client watched."""
        now, alive = perf_counter(), self.alive
        for job in self._admitted:
            if not alive:
                job.settle(Refusal(503, _STOPPED))
            elif now > job.exchange.deadline:
                job.settle(job.exchange.late())
            elif job.watcher is None and now - job.exchange.started > _SWEEP_SECONDS:
                job.watcher = asyncio.create_task(_drop_when_left(job))
        self._sweep_due = bool(self._admitted)
        if self._sweep_due:
            asyncio.get_running_loop().call_later(_SWEEP_SECONDS, self._sweep)

    def _decode(self, job: Job) -> None:
        started = perf_counter()
        job.batch = decode(self.predictor, job, self._pixels)
        job.inputs, job.queued_at = [], perf_counter()
        self.metrics.stages["decode"].observe(job.parse_seconds + job.queued_at - started)
        self._queue.append(job)

    # What follows runs in threads.

    def _decode_aside(self, job: Job) -> None:
        if job.reply.done():
            return
        started = perf_counter()
        try:
            self._decode(job)
        except Exception as error:
            _deliver([(job, error)])
            return
        if job.batch:
            self._decoding.add((job.queued_at - started) / self._decoder_count, len(job.batch))
            self._wake.put(True)

    def _work(self) -> None:
        while self._wake.get():
            while self._queue:
                self._busy_since = perf_counter()
                _deliver(self._answer(self._take()))
                self._busy_since = None

    def _take(self) -> list[Job]:
        """As many queued jobs as fill one batch, without those that nobody waits for."""
        jobs: list[Job] = []
        room, now = self._max_batch, perf_counter()
        while self._queue and (not jobs or len(self._queue[0].batch or ()) <= room):
            job = self._queue.popleft()
            # The sweep answers a late one.
            if job.batch and not job.reply.done() and now <= job.exchange.deadline:
                job.running = True
                room -= len(job.batch)
                jobs.append(job)
                self.metrics.stages["queue"].observe(now - job.queued_at)
        return jobs

    def _answer(self, jobs: list[Job]) -> list[Outcome]:
        try:
            return self._infer(jobs) if jobs else []
        except Exception as error:
            if len(jobs) > 1:  # Whatever went wrong, it must fail only the request that caused it.
                return [outcome for job in jobs for outcome in self._answer([job])]
            # The inputs are tensors by now, so the message holds nothing of a payload.
            log.error("inference failed: %s", error, extra={"model": self.name})
            return [(jobs[0], error)]

    def _infer(self, jobs: list[Job]) -> list[Outcome]:
        started = perf_counter()
        batches = [job.batch for job in jobs if job.batch]
        options = [job.options for job, batch in zip(jobs, batches, strict=True) for _ in range(len(batch))]
        joined = Batch.join(batches)
        results: list[Result] = []
        # Only a lone job can be larger than a batch.
        for start in range(0, len(joined), self._max_batch):
            if start and jobs[0].reply.done():
                return []
            span, self._busy_since = slice(start, start + self._max_batch), perf_counter()
            part = joined[span]
            results += self.predictor.answer(part, options[span])
            self.metrics.batch_size.observe(len(part))
        mark = perf_counter()
        self.metrics.stages["inference"].observe(mark - started, times=len(jobs))

        outcomes: list[Outcome] = []
        start = 0
        for job, batch in zip(jobs, batches, strict=True):
            end = start + len(batch)
            try:
                outcomes.append((job, job.render(self.predictor, job.options, results[start:end])))
            except LimitError as error:
                outcomes.append((job, error))
            start = end
        self.metrics.stages["encode"].observe((perf_counter() - mark) / len(jobs), times=len(jobs))
        self._inferring.add(perf_counter() - started, len(joined))
        self.metrics.count(self.predictor, results)
        return outcomes


def _deliver(outcomes: list[Outcome]) -> None:
    def settle() -> None:
        for job, outcome in outcomes:
            job.settle(outcome)

    if outcomes and not (loop := outcomes[0][0].reply.get_loop()).is_closed():
        loop.call_soon_threadsafe(settle)


async def _drop_when_left(job: Job) -> None:
    await job.exchange.left()
    job.settle(Refusal(CLIENT_LEFT, "the client left"))
