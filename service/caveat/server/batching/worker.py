"""The thread that runs one model.

It takes whatever is queued and goes: a lone request never waits for company, and batches grow by themselves
under load. It meets the event loop once for each batch, not once for each request. A batch of rows that
takes only a moment is answered on the event loop itself.
"""

import logging
import math
import threading
from collections import deque
from collections.abc import Callable
from queue import SimpleQueue
from time import perf_counter, thread_time

from caveat.engine.predictor import Predictor
from caveat.engine.runtime import CPU
from caveat.errors import LimitError
from caveat.inputs import Batch
from caveat.server.batching.decoding import Decoder
from caveat.server.batching.pace import Pace
from caveat.server.batching.queued import Outcome, QueuedCall
from caveat.server.telemetry.metrics import ModelMetrics
from caveat.tasks.results import Result

# A worker that has spent this long on one batch counts as dead.
STUCK_SECONDS = 120
DECODING_SECONDS = 0.05
_QUICK_SECONDS = 0.005

Outcomes = list[tuple[QueuedCall, Outcome]]
log = logging.getLogger(__name__)


class Worker:
    def __init__(self, predictor: Predictor, decoder: Decoder, metrics: ModelMetrics) -> None:
        self._predictor, self._decoder, self._metrics = predictor, decoder, metrics
        self._max_batch = predictor.network.runtime.max_batch
        self.pace = Pace()
        # A few rows' time is all overhead, by which a large request would seem to need many seconds.
        self._untimed = self._max_batch // 2 if predictor.manifest.input.features else 0
        # Only rows that this process runs take a time that the last batch foretells.
        encoder, runtime = predictor.network.encoder, predictor.network.runtime
        plain = not (encoder.decodes_files or any(layout.ragged for layout in encoder.layouts.values()))
        self._inline = self._max_batch if plain and runtime.provider == CPU and not runtime.remote else 0
        self._last_batch = math.inf, 1
        """Its seconds and its inputs."""
        self.queue: deque[QueuedCall] = deque()
        self._wake: SimpleQueue[bool] = SimpleQueue()
        self._busy_since: float | None = None
        self._ended = False

    def start(self, deliver: Callable[[Outcomes], None]) -> None:
        name = f"infer-{self._predictor.bundle.name}"
        # Only the thread holds `deliver`, so that a retired model is freed without the garbage collector.
        threading.Thread(target=self._work, args=[deliver], name=name, daemon=True).start()

    def alive(self) -> bool:
        since = self._busy_since
        return not self._ended and (since is None or perf_counter() - since < STUCK_SECONDS)

    def put(self, calls: list[QueuedCall]) -> None:
        """From any thread. Those without a batch are decoded here."""
        self.queue += calls
        self._wake.put(True)

    def is_quick(self, calls: list[QueuedCall]) -> bool:
        """Whether the thread is idle, and these would be answered in less time than is worth a trip to it."""
        inputs, (seconds, timed) = sum([call.count for call in calls]), self._last_batch
        idle = not (self.queue or self._busy_since or self._ended)
        return idle and inputs <= self._inline and seconds * max(1, inputs / timed) < _QUICK_SECONDS

    def answer_now(self, calls: list[QueuedCall]) -> Outcomes:
        """In the caller's thread, for calls that are quick."""
        calls = [call for call in calls if not call.done]
        for call in calls:
            call.running = True
        outcomes, self._busy_since = self._answer(calls), None
        if self.queue:  # Slow decoding has left some for the thread.
            self._wake.put(True)
        return outcomes

    def stop(self) -> None:
        self._wake.put(False)

    def _work(self, deliver: Callable[[Outcomes], None]) -> None:
        try:
            while self._wake.get():
                while self.queue:
                    self._busy_since = perf_counter()
                    deliver(self._answer(self._take()))
                    self._busy_since = None
        finally:
            self._ended = True

    def _take(self) -> list[QueuedCall]:
        """As many queued calls as fill one batch, without those that nobody waits for."""
        calls: list[QueuedCall] = []
        queue, room, now = self.queue, self._max_batch, perf_counter()
        while queue and (not calls or queue[0].count <= room):
            call = queue.popleft()
            # The batcher answers a late one.
            if not call.done and now <= call.deadline:
                call.running = True
                room -= call.count
                calls.append(call)
        return calls

    def _answer(self, calls: list[QueuedCall]) -> Outcomes:
        started, cpu = perf_counter(), thread_time()
        failures: Outcomes = []
        batch = self._decoder.together(calls, DECODING_SECONDS) if len(calls) > 1 else None
        if batch is None:
            failures = self._decode_each(calls)
            calls = [call for call in calls if call.running and call.batch is not None]
            if not calls:
                return failures
            try:
                batch = Batch.join([call.batch for call in calls if call.batch is not None])
            except MemoryError as error:
                return [*failures, *((call, error) for call in calls)]
        self._metrics.stages["queue"].observe_all([started - call.queued_at for call in calls])
        answers = self._isolate(calls, batch)
        seconds = perf_counter() - started
        # By CPU time, so that being preempted does not make a batch seem slow. Waiting for long does.
        self._last_batch = max(thread_time() - cpu, seconds / 10), len(batch)
        if answers and len(batch) > self._untimed:
            self.pace.add(seconds, len(batch))
        return failures + answers

    def _decode_each(self, calls: list[QueuedCall]) -> Outcomes:
        """Returns the failures. A few bytes can be a huge image, so this may leave calls for the next batch."""
        failures: Outcomes = []
        enough = thread_time() + DECODING_SECONDS
        for at, call in enumerate(calls):
            if call.batch is not None:
                continue
            if at and thread_time() > enough:
                for waiting in reversed(calls[at:]):
                    waiting.running = False
                    self.queue.appendleft(waiting)
                break
            if error := self._decoder.decode(call):
                failures.append((call, error))
        return failures

    def _isolate(self, calls: list[QueuedCall], batch: Batch) -> Outcomes:
        """Whatever goes wrong, it must fail only the request that caused it."""
        try:
            return self._infer(calls, batch)
        except Exception as error:
            if len(calls) == 1:
                # The inputs are tensors by now, so the message holds nothing of a payload.
                log.error("inference failed: %s", error, extra={"model": self._predictor.bundle.name})
                return [(calls[0], error)]
        outcomes: Outcomes = []
        for call in calls:
            outcomes += self._isolate([call], batch[: call.count])
            batch = batch[call.count :]
        return outcomes

    def _infer(self, calls: list[QueuedCall], joined: Batch) -> Outcomes:
        started, predictor, metrics = perf_counter(), self._predictor, self._metrics
        options = []
        for call in calls:
            options += [call.options] * call.count
        results: list[Result] = []
        # Only a lone call can be larger than a batch.
        for start in range(0, len(joined), self._max_batch):
            if start and calls[0].done:
                return []
            span, self._busy_since = slice(start, start + self._max_batch), perf_counter()
            part = joined[span]
            results += predictor.answer(part, options[span])
            if not predictor.network.runtime.remote:
                metrics.batch_size.observe(len(part))
        mark = perf_counter()
        metrics.stages["inference"].observe(mark - started, times=len(calls))

        outcomes: Outcomes = []
        start = 0
        for call in calls:
            end = start + call.count
            try:
                outcomes.append((call, call.render(predictor, call.options, results[start:end])))
            except LimitError as error:
                outcomes.append((call, error))
            start = end
        metrics.stages["encode"].observe((perf_counter() - mark) / len(calls), times=len(calls))
        metrics.count(predictor, results)
        return outcomes
