"""The live promises of each model in service, kept fresh for the metrics. Imported only where there is a record."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily

from caveat.engine.predictor import Predictor
from caveat.errors import BundleError, RecordError
from caveat.record.database import Record
from caveat.record.promises import Auditor, LivePromises
from caveat.versions.history import read_history

log = logging.getLogger(__name__)


class Audits:
    """A scrape never waits for the record: it reads what a thread last found."""

    def __init__(self, record: Record, in_service: Callable[[], list[Predictor]], seconds: float) -> None:
        self._record, self._in_service = record, in_service
        self._auditors: dict[Predictor, Auditor] = {}
        self._held: dict[str, int] = {}
        self._closed = threading.Event()
        threading.Thread(target=self._follow, args=[seconds], name="audit", daemon=True).start()

    def look(self, predictor: Predictor) -> LivePromises:
        return self._auditors.setdefault(predictor, Auditor(self._record, predictor)).look()

    def close(self) -> None:
        self._closed.set()

    def collect(self) -> Iterator[Metric]:
        observed, promised, broken = (
            GaugeMetricFamily(f"caveat_promise_{name}", meaning, labels=["model", "promise"])
            for name, meaning in [
                ("observed", "The share that the audited truths show, for the version in service"),
                ("promised", "The share that their requests were promised"),
                ("broken", "1 where the audited truths contradict the promise"),
            ]
        )
        for predictor in self._in_service():
            live = auditor.latest if (auditor := self._auditors.get(predictor)) else None
            for promise, standing in live.standings().items() if live else ():
                labels = [predictor.bundle.name, promise]
                broken.add_metric(labels, standing.status == "broken")
                if standing.observed is not None and standing.promised is not None:
                    observed.add_metric(labels, standing.observed)
                    promised.add_metric(labels, standing.promised)
        yield from (observed, promised, broken)
        held = GaugeMetricFamily(
            "caveat_held_candidates", "Candidates that the gate has left to a person", labels=["model"]
        )
        for name, count in self._held.items():
            held.add_metric([name], count)
        yield held

    def _follow(self, seconds: float) -> None:
        while not self._closed.wait(seconds):
            try:
                self._refresh()
            except Exception:
                log.exception("the live promises could not be checked")

    def _refresh(self) -> None:
        for retired in set(self._auditors) - set(predictors := self._in_service()):
            del self._auditors[retired]
        self._held = {each.bundle.name: _held(each.bundle.folder) for each in predictors}
        with suppress(RecordError):  # The record's own writer reports that it is away.
            for predictor in predictors:
                self.look(predictor)


def _held(folder: Path | None) -> int:
    with suppress(BundleError, OSError):  # A folder that is being replaced, or is damaged, has its own alert.
        return len(read_history(folder).held) if folder else 0
    return 0
