"""Of the inputs whose truth is a label, at most `max_missed` are accepted as another.

A label that is still plausible blocks the acceptance of any other. With no limits, plausible means in the prediction
set, so per-class coverage keeps this promise at 1 − `confidence`, on average. That stays its default beside a
`max_error`. A limit that is asked for holds for nine calibration draws in ten.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import scipy

from caveat.arrays import Flags, Floats, Integers
from caveat.heads.forecast import Labels
from caveat.heads.judged import Judged
from caveat.heads.regions import NO_LABEL, Sets
from caveat.promises.accepted_error import RISK, AcceptedError
from caveat.promises.base import NO_PART, Answers, Decisions, Limits, Outcomes, Part, Promise, TruthArrays
from caveat.promises.conformal import exact

SHARES = ("passed", "stopped", "missed", "to_person")
# An input that equals a calibration example must be blocked as that is, however the graph rounded it.
_ROUNDING = 1e-5
# Where more of a judge's truths do not name the label, a label's own cases cannot be counted.
_MOST_UNKNOWN = 0.02


class Missed(Promise[Floats | None]):
    """Its thresholds are (K,): the least probability at which each label blocks the others. Infinite for never."""

    name, title = "missed", "missed-case"
    finding = (
        "{observed} of {count} cases were accepted as another label, where at most {promised} is promised"
    )
    suspends, misses_accepted = True, 1

    def levels(self, limits: Limits) -> tuple[Floats, Flags]:
        """For each label and then for a new one: the share that is promised or NaN, and whether it was asked for."""
        usual = 1 - limits.confidence if self.manifest.calibration.coverage == "per-class" else np.nan
        given = np.full(len(self.manifest.labels), np.nan) if limits.max_missed is None else limits.max_missed
        levels = np.where(np.isnan(given), usual, np.where(given < 1, given, np.nan))
        # A new label is held to the loosest of the limits, where every known label has one.
        return np.r_[levels, levels.max(initial=0) or np.nan], np.r_[given < 1, False]

    def fit(self, limits: Limits, so_far: Callable[[], Decisions]) -> Floats | None:
        if not self.manifest.labels or (limits.max_missed is None and limits.max_error is None):
            return None
        (levels, asked), answers, before = self.levels(limits), self.answers, so_far()
        fitted = np.full(len(self.manifest.labels), np.inf)
        allowed = {
            at: self._allowed(at, levels[at], asked[at])
            for at in np.flatnonzero(~np.isnan(levels[:-1])).tolist()
        }
        # A default blocks only where `max_error` would let its label lose more.
        losing, error = np.flatnonzero(asked).tolist(), AcceptedError(self.manifest, answers)
        while True:
            for label in losing:
                fitted[label] = self._least_probability(
                    label, allowed.pop(label), before if asked[label] else None
                )
            if limits.max_error is None or not allowed:
                return fitted
            trial = replace(before, accepted=before.accepted.copy())
            self.apply(fitted, limits, answers, trial)
            error.apply(error.fit(limits, lambda trial=trial: trial), limits, answers, trial)  # type: ignore[misc]
            lost = np.bincount(
                answers.truths, trial.accepted & (trial.prediction != answers.truths), len(fitted)
            )
            if not (losing := [label for label, most in allowed.items() if lost[label] > most]):
                return fitted

    def apply(self, fitted: Floats | None, limits: Limits, answers: Answers, decisions: Decisions) -> None:
        if isinstance(forecast := answers.forecast, Judged):
            decisions.accepted &= _unrivalled(forecast, fitted, limits)
        if not isinstance(forecast, Labels) or not isinstance(decisions.region, Sets):
            return
        rivals = decisions.region.members
        if fitted is None:
            decisions.accepted &= rivals.sum(axis=1) == 1
            return
        if limits.max_missed is not None:  # A label's own limit takes the place of its set's threshold.
            rivals = np.where(limits.max_missed < 1, forecast.near_ties(), rivals)
        # Where `max_error` decides, the set does not.
        rivals = rivals & np.isnan(limits.error_limits(decisions.prediction))[:, None]
        rivals |= forecast.probabilities >= fitted
        rivals[np.arange(len(rivals)), decisions.prediction] = False
        decisions.accepted &= ~rivals.any(axis=1)

    def outcomes(self, limits: Limits, decisions: Decisions, truths: TruthArrays) -> Outcomes:
        if not self.manifest.labels:
            return Outcomes.of(decisions.accepted, np.zeros_like(truths.foreign), np.nan, True)
        (levels, asked), labels = self.levels(limits), truths.values
        misses = decisions.accepted & (decisions.prediction != labels)
        # A judge's truth may be no label, or only say that the answer was wrong. It counts in the total alone.
        other = labels >= len(self.manifest.labels)
        own = np.where(other, NO_LABEL, labels)
        return Outcomes.of(
            misses, ~truths.foreign, levels[own], ~asked[own], np.where(other, NO_PART, labels)
        )

    def guards(self, limits: Limits, decisions: Decisions, part: Part) -> Flags:
        """Any answer that names another label could be a missed case."""
        promised = ~np.isnan(self.levels(limits)[0])
        if part.label == NO_PART:
            return np.full(len(decisions.accepted), promised.any())
        return np.asarray((decisions.prediction != part.label) & promised[part.label])

    def unplaced(self, outcomes: Outcomes) -> Integers:
        return np.flatnonzero((outcomes.labels == NO_PART) & (outcomes.misses > 0))

    def least_levels(self) -> Floats:
        """For each label, the lowest limit that its examples can show to hold: that at which none may be missed."""
        counts = [self._independent(at) for at in range(len(self.manifest.labels))]
        return np.array(
            [math.ceil(1e4 * (1 - RISK ** (1 / count))) / 1e4 if count else 1 for count in counts]
        )

    def _independent(self, label: int) -> int:
        return len(np.unique(self.answers.groups[self.answers.truths == label]))

    def _allowed(self, label: int, level: float, asked: bool) -> int:
        """How many of a label's calibration examples may be missed. -1 where they are too few even for none."""
        examples = self.calibrated(Part(label))
        if not asked:
            return math.floor(exact(level) * (examples + 1)) - 1
        groups = self._independent(label)
        most = int((scipy.special.bdtr(np.arange(groups), groups, level) <= RISK).sum()) - 1
        return most * examples // groups if most > 0 else most

    def _least_probability(self, label: int, allowed: int, before: Decisions | None) -> float:
        """With `before`, a case that is flagged or predicted rightly uses none of the allowance: it cannot be missed.

        Without, this is the threshold of the prediction set.
        """
        if allowed < 0:
            return 0.0
        assert isinstance(self.answers.forecast, Labels | Judged)
        # Where a judge's truth only says that the answer was wrong, it may be a case of any label.
        at_risk = (self.answers.truths == label) | (self.answers.truths > len(self.manifest.labels))
        if before is not None:
            at_risk &= before.accepted & (before.prediction != label)
        ranked = np.sort(self.answers.forecast.probability_of(label)[at_risk])
        return float(ranked[allowed]) * (1 - _ROUNDING) if allowed < len(ranked) else np.inf


def _unrivalled(forecast: Judged, fitted: Floats | None, limits: Limits) -> Flags:
    """A judge has no set. Where no `max_error` decides, an answer must be as likely to be right as `confidence`."""
    passing: Flags = ~np.isnan(limits.error_limits(forecast.prediction)) | (
        forecast.doubts <= 1 - limits.confidence
    )
    if fitted is not None:
        first, second = np.argsort(fitted)[:2]
        passing &= forecast.doubts < np.where(forecast.prediction == first, fitted[second], fitted[first])
    return passing


def label_shares(
    labels: Sequence[str], decisions: Decisions, truths: Integers
) -> dict[str, dict[str, float]]:
    """For each label that has a case, its `SHARES`.

    Of all inputs, those that pass unreviewed as another label. Of the label's own cases, those that are stopped
    (accepted as that label), missed (accepted as another) and sent to a person.
    """
    if not (count := len(labels)) or np.mean(truths > count) > _MOST_UNKNOWN:
        return {}
    accepted, right = decisions.accepted, decisions.accepted & (decisions.prediction == truths)
    cases, stopped, missed = (
        np.bincount(truths, own, count)[:count] for own in (None, right, accepted & ~right)
    )
    passed = (accepted.sum() - np.bincount(decisions.prediction, accepted, count)[:count]) / len(truths)
    shares = np.c_[passed, np.c_[stopped, missed, cases - stopped - missed] / cases.clip(1)[:, None]].round(6)
    return {
        labels[at]: dict(zip(SHARES, shares[at].tolist(), strict=True))
        for at in np.flatnonzero(cases).tolist()
    }
