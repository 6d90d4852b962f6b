"""What the live audit has found, as one worker hands it to the others."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from prometheus_client import Metric
from prometheus_client.registry import Collector

from caveat.engine.predictor import Predictor


class Findings(NamedTuple):
    suspended: dict[tuple[str, str], Any]
    """By model and version."""
    gauges: list[Metric]


class SharedAudit:
    """Every worker shows the gauges of the one that audits all the time, and holds to the latest suspensions.

    Those may also come from another worker, which has just audited the same record to answer `/promises`.
    """

    def __init__(self, audits: Collector | None) -> None:
        """`audits` are given to the worker that audits all the time."""
        self._audits, self._latest = audits, Findings({}, [])

    def collect(self) -> Iterator[Metric]:
        return iter(self._latest.gauges)

    def news(self, predictors: list[Predictor], with_gauges: bool) -> Findings | None:
        """What this worker knows and the others do not."""
        own = {_key(predictor): predictor.suspended for predictor in predictors if predictor.suspended}
        known = {
            key: self._latest.suspended[key] for key in map(_key, predictors) if key in self._latest.suspended
        }
        gauges = (
            list(self._audits.collect())
            if self._audits and (with_gauges or own != known)
            else self._latest.gauges
        )
        if own == known and gauges == self._latest.gauges:
            return None
        self._latest = Findings(own, gauges)
        return self._latest

    def adopt(self, findings: Findings, predictors: list[Predictor]) -> None:
        self._latest = findings
        for predictor in predictors:
            if predictor.suspended != (suspended := findings.suspended.get(_key(predictor), ())):
                predictor.suspended = suspended


def _key(predictor: Predictor) -> tuple[str, str]:
    return predictor.bundle.name, predictor.bundle.version
