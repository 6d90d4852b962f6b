"""The promises of one version, held to the audited truths as they arrive."""

import threading
from dataclasses import dataclass
from typing import Any

import numpy as np

from caveat.arrays import Array, Floats, Integers
from caveat.engine.predictor import Predictor
from caveat.heads.rows import Rows
from caveat.promises import Suspension
from caveat.promises.base import Outcomes, TruthArrays
from caveat.record.cases import case_key, fair_sample, first_of_each_case, labelled_shares, labelling_bias
from caveat.record.database import Record
from caveat.record.entries import Audit
from caveat.record.outcomes import judgeable, recorded_outcomes
from caveat.record.reading import audit_of, audited_truths
from caveat.record.standings import FEWEST_TO_HOLD, LivePromises, standing_of

# How many of the latest truths count, which bounds memory and a replica's start. A photo must be answered again.
_MOST_TRUTHS, _MOST_PHOTOS = 10_000, 300
_POINTS = 24


@dataclass
class _Audited(Rows):
    ids: Array
    arrivals: Integers
    times: Floats
    cases: Integers
    verdicts: Array
    outcomes: dict[str, Outcomes]


class Auditor:
    """Each look reads only the truths that are new. Safe to share between threads."""

    def __init__(
        self, record: Record, predictor: Predictor, model: str | None = None, version: str | None = None
    ) -> None:
        """With `version`, it follows the answers of an earlier version of the predictor's model."""
        self._record, self._predictor = record, predictor
        self._model, self._version = model or predictor.bundle.name, version or predictor.bundle.version
        promises, usual = predictor.promises, predictor.default_options
        answers = promises.answers[promises.answers.complete][:200]
        truths = TruthArrays(answers.truths, np.zeros(len(answers), bool))
        self._usual = promises.outcomes(
            usual.limits, promises.decide(usual.limits, usual.fitted, answers), truths
        )
        """They show what a request with no options is promised."""
        none = np.zeros(0, int)
        empty = {name: outcomes[none] for name, outcomes in self._usual.items()}
        self._audited = _Audited(none.astype(str), none, none.astype(float), none, none.astype(str), empty)
        """In order of the answers' times. Truths arrive in an order of people's choosing, such as the worst first."""
        self._samples: dict[str, tuple[_Audited, int]] = {}
        self._audit: Audit | None = None
        self._arrival, self._lock = 0, threading.Lock()
        self.latest: LivePromises | None = None
        self.suspensions: tuple[Suspension, ...] = ()
        """At the last look: the broken parts of the promises about accepted answers."""
        self.truths_read = 0
        """Corrections too. It never falls, as the record's own counts do when old answers leave."""

    def look(self) -> LivePromises:
        with self._lock:
            audit, before = audit_of(self._record, self._model, self._version), self._audit
            if self.latest is None or before is None or audit != before:
                changed = self._read(again=before is None or audit.corrections != before.corrections)
                # Every audited answer changes the counts, but seldom what the truths show.
                same = (
                    before is not None
                    and not changed
                    and not labelling_bias(audit)
                    and not labelling_bias(before)
                )
                standings = self.latest.standings() if same and self.latest else self._standings(audit)
                self._audit, self.latest = audit, self._summary(audit, standings)
            return self.latest

    def outcomes(self, promise: str) -> Outcomes:
        """At the last look, oldest first: those that count, of distinct cases. None of an unfair sample."""
        with self._lock:
            sample, bias = self._samples[promise]
        found = sample.outcomes[promise]
        return found[found.checked & (bias == 0)]

    def timeline(self) -> dict[str, list[dict[str, Any]]]:
        """At the last look: for each promise a few points, each of some truths in a row."""
        found: dict[str, list[dict[str, Any]]] = {}
        for name, (sample, _) in self._samples.items():
            outcomes, shown = sample.outcomes[name], self._predictor.promises.each[name].shown
            promised = outcomes.checked
            rows = np.flatnonzero(promised if promised.any() else ~np.isnan(outcomes.misses))
            found[name] = [
                {
                    "time": float(sample.times[own[-1]]),
                    "version": self._version,
                    "observed": shown(float(outcomes.misses[own].mean())),
                    "promised": shown(float(outcomes.promised[own].mean())) if promised.any() else None,
                    "examples": len(own),
                }
                for own in np.array_split(rows, int(np.clip(len(rows) // (2 * FEWEST_TO_HOLD), 1, _POINTS)))
                if len(own)
            ]
        return found

    def _read(self, again: bool) -> bool:
        """Returns whether anything has changed."""
        most, known = _MOST_PHOTOS if self._predictor.manifest.has_maps else _MOST_TRUTHS, self._audited
        found = list(
            audited_truths(self._record, self._model, self._version, 0 if again else self._arrival, last=most)
        )
        arrivals = np.array([answer.arrival for answer in found], int)
        unread = [
            answer for answer, old in zip(found, np.isin(arrivals, known.arrivals), strict=True) if not old
        ]
        parts = [known[np.isin(known.arrivals, arrivals)] if again else known]
        if new := [answer for answer in unread if judgeable(self._predictor, answer)]:
            columns = zip(*((a.id, a.arrival, a.time, case_key(a), a.decided) for a in new), strict=True)
            ids, own, times, cases, verdicts = map(np.array, columns)
            parts.append(
                _Audited(
                    ids, own, times, cases, verdicts, recorded_outcomes(self._record, self._predictor, new)
                )
            )
        every = _Audited.join(parts)
        latest = np.argsort(every.arrivals)[-most:]
        self._audited = every[latest[np.argsort(every.ids[latest])]]
        self._arrival = int(arrivals.max(initial=self._arrival))
        self.truths_read += len(new)
        return again or bool(new)

    def _standings(self, audit: Audit) -> dict[str, Any]:
        promises = self._predictor.promises
        cases = self._audited[first_of_each_case(self._audited.cases, promises.answers)]
        fair, bias = (
            cases[fair_sample(audit, cases.ids.tolist(), cases.verdicts.tolist())],
            labelling_bias(audit),
        )
        standings, samples, suspensions = {}, {}, list[Suspension]()
        for name, promise in promises.each.items():
            # Where too few are left of a fair sample, the unfair one can still show what its bias works against.
            enough = promise.misses_accepted and len(fair.ids) >= FEWEST_TO_HOLD
            samples[name] = sample, own_bias = (
                (fair, 0) if enough else (cases, bias * promise.misses_accepted)
            )
            standings[name], broken = standing_of(
                promise, sample.outcomes[name], _usual(self._usual[name]), own_bias
            )
            suspensions += [(name, part) for part in broken if promise.suspends]
        self._samples, self.suspensions = samples, tuple(suspensions)
        return standings

    def _summary(self, audit: Audit, standings: dict[str, Any]) -> LivePromises:
        lacking, warnings = sum(audit.unlabelled.values()), []
        if lacking > 0.2 * (audited := lacking + sum(audit.labelled.values())):
            warnings.append(
                f"{lacking:,} of the {audited:,} audited answers have no truth yet, and may differ from the rest"
            )
        if labelling_bias(audit):
            shares = ", ".join(
                f"{share:.0%} of `{verdict}`" for verdict, share in labelled_shares(audit).items()
            )
            warnings.append(f"the audited answers with a truth are not a fair sample: {shares} have one")
        if (
            self._predictor.manifest.has_maps
            and standings["coverage"].examples < standings["false_alarms"].examples
        ):
            warnings.append("coverage cannot be judged for photos that the record did not keep")
        if audit.doubtful:
            warnings.append(
                f"{audit.doubtful:,} doubtful truth(s) wait for a person on the review page, and do not count yet"
            )
        return LivePromises(
            model=self._model,
            version=self._version,
            audited=audited,
            unlabelled=lacking,
            doubtful=audit.doubtful,
            warnings=warnings,
            **standings,
        )


def _usual(outcomes: Outcomes) -> float | None:
    promised = outcomes.promised[~np.isnan(outcomes.promised)]
    return float(promised.mean()) if len(promised) else None
