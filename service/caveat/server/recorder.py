"""The service's side of the record. Imported only where there is one."""

import asyncio
import logging
import random
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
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
from caveat.record.entries import NewAnswer, Retention
from caveat.server.batching.queued import Render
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
_KEPT_OPTIONS = [name for name in OPTIONS if name not in ("maps", "map_size")]

log = logging.getLogger(__name__)


class Recorder:
    def __init__(self, location: str, settings: Settings, registry: Registry) -> None:
        """A PostgreSQL server that is away does not keep the service from starting."""
        self.record = Record(location, create=True)
        try:
            self.record.prepare()
        except RecordUnavailableError:
            if self.record.embedded:
                raise
        keep = Retention(settings.keep_days, settings.keep_inputs, settings.keep_answers)
        self.buffer = Buffer(self.record, keep)
        self._feedback, self._counting = Counter[str](), threading.Lock()
        self._settings, self._registry = settings, registry
        self._draw = random.Random().random
        self._encoders = WeakKeyDictionary[Predictor, _Encoder]()
        self._threads = ThreadPoolExecutor(_THREADS, "record")
        self.audits = Audits(
            self.record,
            lambda: [model.predictor for model in list(registry.models.values())],
            settings.poll_seconds,
        )
        log.info("recording", extra={"record": self.record.name, "audit_share": settings.audit_share})

    def recording(self, render: Render, inputs: list[Any], references: Sequence[str | None] | None) -> Render:
        """`render`, after each result has gone into the buffer and has its `id` and `audit`."""

        def record_and_render(predictor: Predictor, options: Options, results: list[Result]) -> Reply:
            self._take(predictor, options, results, inputs, references or [None] * len(results))
            return render(predictor, options, results)

        return record_and_render

    async def run(self, work: Callable[[], T]) -> T:
        """For a route: off the event loop, and a 503 where the record fails."""
        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, work)
        except RecordError as error:
            log.warning("%s", error)
            raise Refusal(503, "the record cannot be used now: retry shortly") from None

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
        yield from self.audits.collect()
        yield GaugeMetricFamily("caveat_record_up", "Whether the record takes answers", self.buffer.working)

    def _take(
        self,
        predictor: Predictor,
        options: Options,
        results: list[Result],
        inputs: list[Any],
        references: Sequence[str | None],
    ) -> None:
        """In a model's worker."""
        if (encoder := self._encoders.get(predictor)) is None:
            encoder = self._encoders[predictor] = _Encoder(predictor, self._settings.keep_inputs > 0)
            self.buffer.add_version(encoder.model, encoder.version, predictor.manifest)
        now, share, asked = time.time(), self._settings.audit_share, encoder.options(options)
        answers = [
            NewAnswer(
                id,
                now,
                encoder.model,
                encoder.version,
                result.verdict,
                self._draw() < share,
                reference,
                asked,
                encoder.result(result),
                encoder.kind.stored_as,
                encoder.input(given),
            )
            for id, result, given, reference in zip(
                self.buffer.ids.take(len(results), now), results, inputs, references, strict=True
            )
        ]
        taken = self.buffer.offer(answers)
        for result, answer in zip(results, answers, strict=True):
            result.id, result.audit = (answer.id, answer.audit) if taken else (None, False)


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
