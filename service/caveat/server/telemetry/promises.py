"""The live promises of each model in service, kept fresh for the metrics. Imported only where there is a record."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily

from caveat.engine.predictor import Predictor
from caveat.errors import BundleError, RecordError
from caveat.record.audit import Auditor
from caveat.record.database import Record
from caveat.record.standings import LivePromises, PartStanding, Standing
from caveat.versions.history import read_history

# Of each promise, the broken parts and then the largest get series of their own.
_MOST_PARTS = 25
_MEANINGS = {
    "observed": "The share that the audited truths show, for the version in service",
    "promised": "The share that the audited requests were promised",
    "broken": "1 where the audited truths contradict the promise",
}

log = logging.getLogger(__name__)


class Audits:
    """A scrape never waits for the record: it reads what a thread last found."""

    def __init__(
        self, record: Record, in_service: Callable[[], list[Predictor]], seconds: float, suspends: bool = True
    ) -> None:
        self._record, self._in_service, self._suspends = record, in_service, suspends
        self._auditors: dict[Predictor, dict[str, Auditor]] = {}
        """By version: the one in service, and any earlier ones that the status page has asked for."""
        self._held: dict[str, int] = {}
        self._closed = threading.Event()
        threading.Thread(target=self._follow, args=[seconds], name="audit", daemon=True).start()

    def look(self, predictor: Predictor) -> LivePromises:
        """It also begins and ends the predictor's suspensions."""
        live = (auditor := self._auditor(predictor, predictor.bundle.version)).look()
        if self._suspends and predictor.suspended != auditor.suspensions:
            predictor.suspended = auditor.suspensions
            what = (
                "answers go to a person while a promise is broken"
                if predictor.suspended
                else "suspension ended"
            )
            log.warning(what, extra={"model": predictor.bundle.name, "suspended": _suspended(predictor)})
        return live.model_copy(update={"suspended": _suspended(predictor)})

    def timeline(self, predictor: Predictor, versions: Sequence[str]) -> dict[str, list[dict[str, Any]]]:
        """Each promise over time, through these versions of the predictor's model."""
        found: dict[str, list[dict[str, Any]]] = {name: [] for name in predictor.promises.each}
        for auditor in [self._auditor(predictor, version) for version in dict.fromkeys(versions)]:
            auditor.look()
            for name, points in auditor.timeline().items():
                found[name] += points
        return {name: sorted(points, key=lambda point: point["time"]) for name, points in found.items()}

    def close(self) -> None:
        self._closed.set()

    def collect(self) -> Iterator[Metric]:
        totals, parts = (
            _families("caveat_promise", "model", "promise"),
            _families("caveat_promise_part", "model", "promise", "label", "segment"),
        )
        suspended = GaugeMetricFamily(
            "caveat_promise_suspended",
            "1 while the answers that the promise guards go to a person",
            labels=["model", "promise"],
        )
        doubtful = GaugeMetricFamily(
            "caveat_doubtful_truths", "Truths that wait for a person", labels=["model"]
        )
        for predictor in self._in_service():
            auditor = self._auditors.get(predictor, {}).get(predictor.bundle.version)
            if auditor and auditor.latest:
                doubtful.add_metric([predictor.bundle.name], auditor.latest.doubtful)
            for promise, standing in auditor.latest.standings().items() if auditor and auditor.latest else ():
                _add(totals, labels := [predictor.bundle.name, promise], standing)
                suspended.add_metric(labels, promise in _suspended(predictor))
                ranked = sorted(standing.parts, key=lambda part: (part.status != "broken", -part.examples))
                for part in ranked[:_MOST_PARTS]:
                    _add(parts, [*labels, part.label or "", part.segment or ""], part)
        yield from (*totals, *parts, suspended, doubtful)
        held = GaugeMetricFamily(
            "caveat_held_candidates", "Candidates that the gate has left to a person", labels=["model"]
        )
        for name, count in self._held.items():
            held.add_metric([name], count)
        yield held

    def _auditor(self, predictor: Predictor, version: str) -> Auditor:
        if predictor not in self._auditors:  # A worker that audits only when it is asked never refreshes.
            self._forget_retired()
        own = self._auditors.setdefault(predictor, {})
        return own.get(version) or own.setdefault(version, Auditor(self._record, predictor, version=version))

    def _forget_retired(self) -> None:
        for retired in set(self._auditors) - set(self._in_service()):
            self._auditors.pop(retired, None)

    def _follow(self, seconds: float) -> None:
        while not self._closed.wait(seconds):
            try:
                self._refresh()
            except Exception:
                log.exception("the live promises could not be checked")

    def _refresh(self) -> None:
        self._forget_retired()
        predictors = self._in_service()
        self._held = {each.bundle.name: _held(each.bundle.folder) for each in predictors}
        for predictor in predictors:
            try:
                self.look(predictor)
            except RecordError:  # The record's own writer reports that it is away.
                return
            except Exception:  # One model's trouble must not stop the others' audits.
                log.exception(
                    "the live promises could not be checked", extra={"model": predictor.bundle.name}
                )


def _suspended(predictor: Predictor) -> list[str]:
    return sorted({name for name, _ in predictor.suspended})


def _families(prefix: str, *labels: str) -> list[GaugeMetricFamily]:
    return [
        GaugeMetricFamily(f"{prefix}_{name}", meaning, labels=labels) for name, meaning in _MEANINGS.items()
    ]


def _add(families: list[GaugeMetricFamily], labels: list[str], standing: Standing | PartStanding) -> None:
    for family, value in zip(
        families, (standing.observed, standing.promised, standing.status == "broken"), strict=True
    ):
        if value is not None and (standing.examples or isinstance(value, bool)):
            family.add_metric(labels, value)


def _held(folder: Path | None) -> int:
    with suppress(BundleError, OSError):  # A folder that is being replaced, or is damaged, has its own alert.
        return len(read_history(folder).held) if folder else 0
    return 0
