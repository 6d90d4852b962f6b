"""Prometheus metrics.

A request makes eight observations, and prometheus-client's own histograms would cost as much as the rest
of a small one. So the counts are kept in plain lists, and handed to the library when it is scraped.
"""

import threading
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any, get_args

from prometheus_client import CollectorRegistry, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.utils import floatToGoString

from caveat.engine.predictor import Predictor
from caveat.promises.false_alarms import FalseAlarms
from caveat.tasks.results import Result, Verdict

_SECONDS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
_STAGE_SECONDS = (0.000025, 0.0001, *_SECONDS)
_TENTHS = tuple(tenth / 10 for tenth in range(1, 11))
# A classifier's vacuity is often tiny.
_SHARES = (0.0001, 0.001, 0.003, 0.01, 0.03, 0.05, *_TENTHS)
_P_VALUES = (0.01, 0.05, *_TENTHS)
_BATCH_SIZES = tuple(2**power for power in range(11))

STAGES = ("decode", "queue", "inference", "encode")
# `rate()` misses the first event of a series that was born with it, so what alerts count starts at zero.
_ALERTED_STATUSES = (200, 429, 500, 503, 504)


class Histogram:
    __slots__ = ("_bounds", "_counts", "_lock", "_sum")

    def __init__(self, bounds: Sequence[float]) -> None:
        self._bounds = [float(bound) for bound in bounds]
        self._counts, self._sum = [0] * (len(bounds) + 1), 0.0
        self._lock = threading.Lock()

    def observe(self, value: float, times: int = 1) -> None:
        with self._lock:
            self._counts[bisect_left(self._bounds, value)] += times
            self._sum += value * times

    def observe_all(self, values: list[float]) -> None:
        with self._lock:
            for value in values:
                self._counts[bisect_left(self._bounds, value)] += 1
            self._sum += sum(values)

    def add_to(self, family: HistogramMetricFamily, *labels: str) -> None:
        with self._lock:
            counts, total = list(accumulate(self._counts)), self._sum
        edges = [*map(floatToGoString, self._bounds), "+Inf"]
        family.add_metric(labels, list(zip(edges, counts, strict=True)), total)


class RequestMetrics:
    def __init__(self, routes: Iterable[str]) -> None:
        self.requests = {
            (route, status): Histogram(_SECONDS) for route in routes for status in _ALERTED_STATUSES
        }

    def observe_request(self, route: str, status: int, seconds: float) -> None:
        if (histogram := self.requests.get((route, status))) is None:
            histogram = self.requests[route, status] = Histogram(_SECONDS)
        histogram.observe(seconds)


class ModelMetrics(RequestMetrics):
    """Outlives a swap. The series that name a version are those of the version in service."""

    def __init__(self, routes: Iterable[str]) -> None:
        super().__init__(routes)
        self.stages = {stage: Histogram(_STAGE_SECONDS) for stage in STAGES}
        self.vacuity, self.dissonance = Histogram(_SHARES), Histogram(_SHARES)
        self.p_value, self.batch_size = Histogram(_P_VALUES), Histogram(_BATCH_SIZES)

    def follow(self, predictor: Predictor, waiting: Callable[[], int]) -> None:
        """Start counting for a new version."""
        rate = predictor.manifest.defaults.false_alarm_rate
        self.ood_rate_limit = predictor.promises[FalseAlarms].rate_limit(rate)
        self.verdicts, self.ood = dict.fromkeys(get_args(Verdict), 0), 0
        self.predictor, self.waiting = predictor, waiting

    def count(self, predictor: Predictor, results: list[Result]) -> None:
        p_values = [result.ood_p_value for result in results]
        self.p_value.observe_all(p_values)
        self.vacuity.observe_all([result.vacuity for result in results])
        self.dissonance.observe_all([r.dissonance for r in results if r.dissonance is not None])
        if predictor is self.predictor:
            rate = predictor.default_options.false_alarm_rate
            self.ood += sum([p_value <= rate for p_value in p_values])
            for result in results:
                self.verdicts[result.verdict] += 1


class Metrics:
    def __init__(self, routes: Sequence[str], inflight_bytes: Callable[[], int]) -> None:
        self.routes = routes
        self.models: dict[str, ModelMetrics] = {}
        self.unattributed = RequestMetrics(routes)
        """Requests that failed before they named a served model. Their `model` label is empty."""
        self.load_failures = 0
        self.broken_bundles = 0
        self._inflight_bytes = inflight_bytes
        self.registry = CollectorRegistry()
        self.registry.register(self)
        ProcessCollector(registry=self.registry)

    def collect(self) -> Iterator[Metric]:
        models = list(self.models.items())
        yield from self._latencies(models)
        yield from _distributions(models)
        yield from _states(models)
        yield CounterMetricFamily(
            "caveat_bundle_load_failures", "Times that a bundle could not be loaded", self.load_failures
        )
        yield GaugeMetricFamily(
            "caveat_broken_bundles", "Bundles in the served folders that do not load", self.broken_bundles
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
        for name, counted in [*models, ("", self.unattributed)]:
            for (route, status), histogram in list(counted.requests.items()):
                histogram.add_to(requests, name, route, str(status))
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
        version = model.predictor.bundle.version
        for verdict, count in model.verdicts.items():
            predictions.add_metric([name, version, verdict], count)
        ood.add_metric([name, version], model.ood)
        limit.add_metric([name, version], model.ood_rate_limit)
        info.add_metric([name, version, model.predictor.network.runtime.provider], 1)
        depth.add_metric([name], model.waiting())
    yield from (predictions, ood, limit, info, depth)
