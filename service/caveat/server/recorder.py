"""The service's side of the record. Imported only where there is one."""

import asyncio
import hashlib
import logging
import random
import threading
import time
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import product, repeat
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import orjson
from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from caveat.engine.predictor import Predictor
from caveat.errors import RecordError, RecordUnavailableError
from caveat.kinds import kind_of
from caveat.record.buffer import Buffer
from caveat.record.database import Record
from caveat.record.entries import SUSPENDED, KeyedRequest, NewAnswer, Retention, first_id, id_after
from caveat.server.batching.queued import Call, Render
from caveat.server.counts import SharedCounts
from caveat.server.models.registry import Registry
from caveat.server.replies import Refusal, Reply
from caveat.server.settings import Settings
from caveat.server.telemetry.promises import Audits
from caveat.tasks.fields import has_maps
from caveat.tasks.options import OPTIONS, Options
from caveat.tasks.results import Interval, MapSummary, Result, plain

T = TypeVar("T")
# Most of them sleep, while other replicas flush their buffers.
_THREADS = 32
# The least that a route gets, however short the deadline of predictions is.
_ROUTE_SECONDS = 30
# A process gives these requests' repeats the same ids again. The record's writer recognises any other repeat.
_RECENT_REQUESTS, _RECENT_SECONDS = 20_000, 3600
# How long a route's failure counts against `caveat_record_up`, unless a route succeeds.
_FAILING_SECONDS = 60
_KEPT_OPTIONS = [name for name in OPTIONS if name not in ("maps", "map_size")]

log = logging.getLogger(__name__)


class Recorder:
    def __init__(self, location: str, settings: Settings, registry: Registry, counts: SharedCounts) -> None:
        """A PostgreSQL server that is away does not keep the service from starting.

        The first worker of a service audits all the time, and the others only when they are asked for the promises.
        """
        self.record = Record(location, create=True, turn=counts.record_turn)
        try:
            self.record.prepare()
        except RecordUnavailableError:
            if self.record.embedded:
                raise
        keep = Retention(
            settings.keep_days, settings.keep_inputs, settings.keep_answers, settings.keep_labelled_days
        )
        self.buffer = Buffer(self.record, keep)
        self._feedback, self._counting = Counter[str](), threading.Lock()
        self._settings, self._registry = settings, registry
        self._errors, self._failing_until = 0, 0.0
        self._recent = OrderedDict[str, str]()
        self._draw = random.Random().random
        self._encoders = WeakKeyDictionary[Predictor, _Encoder]()
        self._threads = ThreadPoolExecutor(_THREADS, "record")
        self.audits = Audits(
            self.record,
            registry.predictors,
            settings.poll_seconds if counts.row == 0 else threading.TIMEOUT_MAX,
            suspends=not settings.keep_accepting,
        )
        log.info("recording", extra={"record": self.record.name, "audit_share": settings.audit_share})

    def recording(self, call: Call, inputs: list[Any]) -> Render:
        """The call's `render`, after each result has gone into the buffer and has its `id` and `audit`."""

        def record_and_render(predictor: Predictor, options: Options, results: list[Result]) -> Reply:
            marks = None if call.trial else self._take(predictor, options, results, inputs, call)
            for result, mark in zip(results, marks or repeat((None, False)), strict=False):
                result.id, result.audit = mark
            return call.render(predictor, options, results)

        return record_and_render

    async def run(self, work: Callable[[], T]) -> T:
        """For a route: off the event loop, and a 503 where the record fails or is too slow."""
        try:
            async with asyncio.timeout(max(self._settings.timeout_seconds, _ROUTE_SECONDS)):
                outcome = await asyncio.get_running_loop().run_in_executor(self._threads, work)
        except (RecordError, TimeoutError) as error:
            log.warning("%s", str(error) or "the record did not answer in time")
            self._errors, self._failing_until = self._errors + 1, time.monotonic() + _FAILING_SECONDS
            raise Refusal(503, "the record cannot be used now: retry shortly") from None
        self._failing_until = 0
        return outcome

    def count_feedback(self, model: str, truths: int) -> None:
        with self._counting:
            self._feedback[model] += truths

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        self.audits.close()
        self.buffer.close()
        self.record.close()

    def collect(self) -> Iterator[Metric]:
        for metric, counts, meaning in [
            ("caveat_feedback", self._feedback, "Truths that found their answer"),
            ("caveat_record_dropped", self.buffer.dropped, "Answers that the record could not take"),
        ]:
            family = CounterMetricFamily(metric, meaning, labels=["model"])
            for model in list(self._registry.models):
                family.add_metric([model], counts[model])
            yield family
        removed = CounterMetricFamily(
            "caveat_record_removed", "What a limit removed", labels=["what", "limit"]
        )
        for labels in product(("inputs", "answers", "labelled_answers"), ("age", "size")):
            removed.add_metric(labels, self.buffer.removed[labels])
        yield removed
        yield CounterMetricFamily(
            "caveat_record_errors", "Requests that got a 503 from the record", self._errors
        )
        up = self.buffer.working and time.monotonic() > self._failing_until
        yield GaugeMetricFamily("caveat_record_up", "Whether the record takes answers and truths", up)

    def _take(
        self, predictor: Predictor, options: Options, results: list[Result], inputs: list[Any], call: Call
    ) -> Iterable[tuple[str | None, bool]] | None:
        """In a model's worker. Gives each result's id and whether it is audited, or None if the buffer refuses."""
        if (encoder := self._encoders.get(predictor)) is None:
            encoder = self._encoders[predictor] = _Encoder(predictor, self._settings.keep_inputs > 0)
            self.buffer.add_version(encoder.model, encoder.version, predictor.manifest)
        now, count, asked = time.time(), len(results), encoder.options(options)
        audits = self._draw_audit(count, call.digest)
        if call.digest and (first := self._recent.get(call.digest, "")) > first_id(now - _RECENT_SECONDS):
            return [(id_after(first, at), audit) for at, audit in enumerate(audits)]
        ids, nothing = self.buffer.ids.take(count, now), [None] * count
        request = KeyedRequest(call.digest, ids[0]) if call.digest else None
        answers = [
            NewAnswer(
                id,
                now,
                encoder.model,
                encoder.version,
                SUSPENDED if result.suspended else result.verdict,
                audit,
                reference,
                asked,
                encoder.result(result),
                encoder.kind.stored_as,
                encoder.input(given),
                context,
                request,
            )
            for id, audit, result, given, reference, context in zip(
                ids,
                audits,
                results,
                inputs,
                call.references or nothing,
                call.contexts or nothing,
                strict=True,
            )
        ]
        if not self.buffer.offer(answers):
            return None
        if request:
            self._recent[request.digest] = request.first_id
            if len(self._recent) > _RECENT_REQUESTS:
                self._recent.popitem(last=False)
        return zip(ids, audits, strict=True)

    def _draw_audit(self, count: int, digest: str | None) -> list[bool]:
        """A request with a digest draws from it, so that every process draws the same for its repeats."""
        share = self._settings.audit_share
        if digest is None:
            return [self._draw() < share for _ in range(count)]
        draws = memoryview(hashlib.shake_128(digest.encode()).digest(4 * count)).cast("I")
        return [draw < share * 2**32 for draw in draws]


class _Encoder:
    """What is stored of one version's answers."""

    def __init__(self, predictor: Predictor, keeps_inputs: bool) -> None:
        manifest, self._keeps_inputs = predictor.manifest, keeps_inputs
        self.model, self.version = predictor.bundle.name, predictor.bundle.version
        self.kind, self._has_maps = kind_of(manifest.input), has_maps(manifest.task)
        self._last: tuple[Options | None, str] = None, ""

    def options(self, options: Options) -> str:
        if options is not self._last[0]:
            kept = {name: value for name in _KEPT_OPTIONS if (value := getattr(options, name)) is not None}
            self._last = options, orjson.dumps(kept).decode()
        return self._last[1]

    def result(self, result: Result) -> str:
        return orjson.dumps(_without_maps(result) if self._has_maps else result).decode()

    def input(self, given: Any) -> bytes | None:
        return self.kind.stored(given) if self._keeps_inputs else None


def _without_maps(value: Any) -> Any:
    """A depth result's maps take a megabyte, and follow from the input."""
    if isinstance(value, Interval | Result):
        return {name: _without_maps(field) for name, field in vars(value).items()}
    return plain(MapSummary.of(value) if isinstance(value, np.ndarray) else value)
