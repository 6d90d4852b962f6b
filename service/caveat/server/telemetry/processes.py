"""What only one process can see, as totals for the service: its collectors' samples, and its CPU time and memory."""

import time
from collections.abc import Iterator
from contextlib import suppress

from prometheus_client import Metric, ProcessCollector
from prometheus_client.registry import Collector

from caveat.server.counts import Key, SharedCounts

ENDED_CPU = ("CPU seconds of ended processes",)
_SHOWN_CPU = ("most CPU seconds shown",)
_CPU = "process_cpu_seconds"
_OF_THE_PARENT = ("process_start_time_seconds", "process_max_fds")
_FRESH_SECONDS = 0.3


class Summed:
    """A collector that every worker has. Its counters are added up, and a gauge is the least of the workers'."""

    def __init__(self, collector: Collector, counts: SharedCounts) -> None:
        self._collector, self._counts = collector, counts
        self._published: dict[Key, float] = {}

    def publish(self) -> None:
        """From one thread."""
        for family in self._collector.collect():
            for sample in family.samples:
                key = (sample.name, *sample.labels.values())
                if family.type == "counter":
                    self._counts.own(key)[0] += sample.value - self._published.get(key, 0)
                    self._published[key] = sample.value
                else:
                    self._counts.level(*key).own[0] = sample.value
                    self._counts.level(*key, "known").own[0] = 1

    def collect(self) -> Iterator[Metric]:
        for family in self._collector.collect():
            for at, sample in enumerate(family.samples):
                key = (sample.name, *sample.labels.values())
                if family.type == "counter":
                    (value,) = self._counts.totals(key)
                else:
                    levels = self._counts.level(*key).everyone, self._counts.level(*key, "known").everyone
                    value = min(
                        (own for own, known in zip(*levels, strict=True) if known), default=sample.value
                    )
                family.samples[at] = sample._replace(value=value)
            yield family


class Processes:
    """The `process_` metrics, summed over a parent and its children. The parent has the last row."""

    def __init__(self, counts: SharedCounts) -> None:
        self._counts, self._pids = counts, counts.level("pid").everyone
        self._most_cpu = counts.own(_SHOWN_CPU)

    def collect(self) -> Iterator[Metric]:
        found: dict[str, list[Metric]] = {}
        (ended,) = self._counts.totals(ENDED_CPU)
        for pid in filter(None, reversed(self._pids.tolist())):
            with suppress(OSError):
                for family in ProcessCollector(pid=lambda: round(pid), registry=None).collect():  # noqa: B023
                    found.setdefault(family.name, []).append(family)
        for name, (family, *others) in found.items():
            if name not in _OF_THE_PARENT:
                total = sum(each.samples[0].value for each in (family, *others))
                family.samples[0] = family.samples[0]._replace(
                    value=self._cpu(total + ended) if name == _CPU else total
                )
            yield family

    def _cpu(self, seconds: float) -> float:
        """A child that has just ended is for a moment counted nowhere, and a counter must not go back."""
        self._most_cpu[0] = max(seconds, *self._counts.each(_SHOWN_CPU))
        return self._most_cpu[0]


def await_publishing(counts: SharedCounts) -> None:
    """Returns once every process that is well has published what it knew when this was called."""
    beats, asked = counts.level("heartbeat").everyone, time.monotonic()
    while any(asked - 1 < beat < asked for beat in beats) and time.monotonic() < asked + _FRESH_SECONDS:
        time.sleep(0.01)
