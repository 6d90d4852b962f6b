"""Prometheus metrics.

A request makes eight observations, and prometheus-client's own histograms would cost as much as the rest
of a small one. So the counts are kept in shared memory, and handed to the library when it is scraped.
"""

import threading
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any, get_args

from prometheus_client import CollectorRegistry, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from caveat.engine.predictor import Predictor
from caveat.promises.false_alarms import FalseAlarms
from caveat.server.counts import Key, SharedCounts
from caveat.server.telemetry.processes import Processes, Summed, await_publishing
from caveat.tasks.results import Result, Verdict

_SECONDS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
_STAGE_SECONDS = (0.000025, 0.0001, *_SECONDS)
_TENTHS = tuple(tenth / 10 for tenth in range(1, 11))
# A classifier's vacuity is often tiny.
_SHARES = (0.0001, 0.001, 0.003, 0.01, 0.03, 0.05, *_TENTHS)
_P_VALUES = (0.01, 0.05, *_TENTHS)
_BATCH_SIZES = tuple(2**power for power in range(11))

LOAD_FAILURES, BROKEN_BUNDLES = ("load failures",), ("broken bundles",)
_VERDICTS = {verdict: at for at, verdict in enumerate(get_args(Verdict))}
STAGES = ("decode", "queue", "inference", "encode")
# `rate()` misses the first event of a series that was born with it, so what alerts count starts at zero.
_ALERTED_STATUSES = (200, 429, 500, 503, 504)


class Histogram:
    """Observes for this process, and reports for all."""

    __slots__ = ("_bounds", "_cells", "_counts", "_key", "_lock")

    def __init__(self, counts: SharedCounts, key: Key, bounds: Sequence[float]) -> None:
        self._counts, self._key, self._bounds = counts, key, [float(bound) for bound in bounds]
        self._cells, self._lock = counts.own(key, len(bounds) + 2), threading.Lock()
        """A count for each bucket, and then the sum."""

    def observe(self, value: float, times: int = 1) -> None:
        with self._lock:
            self._cells[bisect_left(self._bounds, value)] += times
            self._cells[-1] += value * times

    def observe_all(self, values: list[float]) -> None:
        cells, bounds = self._cells, self._bounds
        with self._lock:
            for value in values:
                cells[bisect_left(bounds, value)] += 1
            cells[-1] += sum(values)

    def add_to(self, family: HistogramMetricFamily, *labels: str) -> None:
        *counts, total = self._counts.totals(self._key, len(self._cells))
        edges = [*map(floatToGoString, self._bounds), "+Inf"]
        family.add_metric(labels, list(zip(edges, accumulate(counts), strict=True)), total)


def batch_sizes(counts: SharedCounts, model: str) -> Histogram:
    return Histogram(counts, ("batch size", model), _BATCH_SIZES)


class RequestMetrics:
    def __init__(self, counts: SharedCounts, model: str, routes: Iterable[str]) -> None:
        self._counts, self._model = counts, model
        self._requests = {
            (route, status): self._histogram(route, str(status))
            for route in routes
            for status in _ALERTED_STATUSES
        }

    def observe_request(self, route: str, status: int, seconds: float) -> None:
        if (histogram := self._requests.get((route, status))) is None:
            histogram = self._requests[route, status] = self._histogram(route, str(status))
        histogram.observe(seconds)

    def add_requests_to(self, family: HistogramMetricFamily) -> None:
        """Also with the statuses that only other workers have given."""
        for *_, route, status in self._counts.keys("requests", self._model):
            self._histogram(route, status).add_to(family, self._model, route, status)

    def _histogram(self, route: str, status: str) -> Histogram:
        return Histogram(self._counts, ("requests", self._model, route, status), _SECONDS)


class ModelMetrics(RequestMetrics):
    """Outlives a swap. The series that name a version are those of the version in service."""

    def __init__(self, counts: SharedCounts, model: str, routes: Iterable[str]) -> None:
        super().__init__(counts, model, routes)
        self.stages = {stage: Histogram(counts, ("stage", model, stage), _STAGE_SECONDS) for stage in STAGES}
        self.vacuity = Histogram(counts, ("vacuity", model), _SHARES)
        self.dissonance = Histogram(counts, ("dissonance", model), _SHARES)
        self.p_value = Histogram(counts, ("p-value", model), _P_VALUES)
        self.batch_size, self.depth = batch_sizes(counts, model), counts.level("waiting", model)
        self._lock = threading.Lock()

    def follow(self, predictor: Predictor, waiting: Callable[[], int]) -> None:
        """Start counting for a new version."""
        rate = predictor.manifest.defaults.false_alarm_rate
        self.ood_rate_limit = predictor.promises[FalseAlarms].rate_limit(rate)
        self._key = ("verdicts", self._model, predictor.bundle.version)
        with self._lock:
            self._verdicts = self._counts.own(self._key, len(_VERDICTS) + 1)
            self.predictor, self.waiting = predictor, waiting

    def verdicts(self) -> list[float]:
        """The results of each verdict, and then those that are flagged at the default rate."""
        return self._counts.totals(self._key, len(_VERDICTS) + 1)

    def count(self, predictor: Predictor, results: list[Result]) -> None:
        p_values = [result.ood_p_value for result in results]
        self.p_value.observe_all(p_values)
        self.vacuity.observe_all([result.vacuity for result in results])
        self.dissonance.observe_all([r.dissonance for r in results if r.dissonance is not None])
        rate, verdicts = predictor.default_options.false_alarm_rate, [result.verdict for result in results]
        with self._lock:
            if predictor is self.predictor:
                self._verdicts[-1] += sum([p_value <= rate for p_value in p_values])
                for verdict, at in _VERDICTS.items():
                    self._verdicts[at] += verdicts.count(verdict)


class Metrics:
    def __init__(
        self, counts: SharedCounts, routes: Sequence[str], inflight_bytes: Callable[[], int]
    ) -> None:
        self.routes = routes
        self.models: dict[str, ModelMetrics] = {}
        self.unattributed = RequestMetrics(counts, "", routes)
        """Requests that failed before they named a served model. Their `model` label is empty."""
        self._counts, self._inflight_bytes, self._summed = counts, inflight_bytes, list[Summed]()
        self.registry = CollectorRegistry()
        self.registry.register(self)
        self.registry.register(ProcessCollector(registry=None) if counts.rows == 1 else Processes(counts))

    def add_summed(self, collector: Collector) -> None:
        """For one that every worker has, and that counts by itself."""
        if self._counts.rows > 1:
            self._summed.append(collector := Summed(collector, self._counts))
        self.registry.register(collector)

    def publish(self) -> None:
        """Shares what is not counted in shared memory as it happens."""
        for model in list(self.models.values()):
            model.depth.own[0] = model.waiting()
        for summed in self._summed:
            summed.publish()

    def collect(self) -> Iterator[Metric]:
        if self._counts.rows == 1:
            self.publish()
        await_publishing(self._counts)
        (failures,), (broken,) = map(self._counts.totals, (LOAD_FAILURES, BROKEN_BUNDLES))
        models = list(self.models.items())
        yield from self._latencies(models)
        yield from _distributions(models)
        yield from _states(models)
        yield CounterMetricFamily(
            "caveat_bundle_load_failures", "Times that a bundle could not be loaded", failures
        )
        yield GaugeMetricFamily(
            "caveat_broken_bundles", "Bundles in the served folders that do not load", broken
        )
        yield GaugeMetricFamily(
            "caveat_inflight_bytes", "Bytes reserved for requests in flight", self._inflight_bytes()
        )

    def _latencies(self, models: list[tuple[str, ModelMetrics]]) -> Iterator[Metric]:
        requests = HistogramMetricFamily(
            "caveat_request_duration_seconds",
            "Prediction requests, from their headers to their response",
            labels=["model", "route", "status"],
        )
        for counted in [*dict(models).values(), self.unattributed]:
            counted.add_requests_to(requests)
        yield requests
        stages = HistogramMetricFamily(
            "caveat_stage_duration_seconds", "A request's time in each stage", labels=["model", "stage"]
        )
        for name, model in models:
            for stage, histogram in model.stages.items():
                histogram.add_to(stages, name, stage)
        yield stages


def _distributions(models: list[tuple[str, ModelMetrics]]) -> Iterator[Metric]:
    for metric, attribute, meaning in [
        ("caveat_vacuity", "vacuity", "Vacuity of the results"),
        ("caveat_dissonance", "dissonance", "Dissonance of a classifier's results"),
        ("caveat_ood_p_value", "p_value", "OOD p-values, roughly uniform on familiar traffic"),
        ("caveat_batch_size", "batch_size", "Inputs in one run of the graph"),
    ]:
        family = HistogramMetricFamily(metric, meaning, labels=["model"])
        for name, model in models:
            getattr(model, attribute).add_to(family, name)
        yield family


def _states(models: list[tuple[str, ModelMetrics]]) -> Iterator[Metric]:
    def family(kind: Any, metric: str, meaning: str, *labels: str) -> Any:
        return kind(metric, meaning, labels=["model", *labels])

    predictions = family(CounterMetricFamily, "caveat_predictions", "Results", "version", "verdict")
    ood = family(CounterMetricFamily, "caveat_ood", "Results flagged at the bundle's default rate", "version")
    limit = family(
        GaugeMetricFamily,
        "caveat_ood_rate_limit",
        "The highest OOD share that familiar traffic plausibly gives this bundle",
        "version",
    )
    info = family(GaugeMetricFamily, "caveat_model_info", "The version in service", "version", "provider")
    depth = family(GaugeMetricFamily, "caveat_queue_depth", "Accepted requests that wait for inference")
    for name, model in models:
        version, (*verdicts, flagged) = model.predictor.bundle.version, model.verdicts()
        for verdict, count in zip(_VERDICTS, verdicts, strict=True):
            predictions.add_metric([name, version, verdict], count)
        ood.add_metric([name, version], flagged)
        limit.add_metric([name, version], model.ood_rate_limit)
        info.add_metric([name, version, model.predictor.network.runtime.provider], 1)
        depth.add_metric([name], sum(model.depth.everyone))
    yield from (predictions, ood, limit, info, depth)
