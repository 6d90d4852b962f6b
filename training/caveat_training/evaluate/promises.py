"""Whether what was measured contradicts the two promises."""

from dataclasses import dataclass

import numpy as np

from caveat.arrays import Integers
from caveat_training.evaluate.judge import Columns, Findings, Judge
from caveat_training.evaluate.sampling import Share, lowest_plausible, measure_share


@dataclass(frozen=True)
class Check:
    """A share that is promised to be at least `promise`."""

    promise: float
    found: Share
    lowest: float
    """What chance, in the calibration data and in these examples, can bring it down to."""

    @property
    def holds(self) -> bool:
        return self.found.value >= self.lowest - 1e-12


@dataclass(frozen=True)
class Promises:
    coverage: Check
    classes: dict[str, Check]
    """Empty unless each class has a promise of its own."""
    unflagged: Check

    @property
    def coverage_holds(self) -> bool:
        return self.coverage.holds and all(check.holds for check in self.classes.values())


def check_promises(judge: Judge, columns: Columns, findings: Findings, groups: Integers) -> Promises:
    manifest, arrays = judge.predictor.manifest, judge.predictor.bundle.arrays
    confidence, known = judge.options.confidence, ~np.isnan(columns["covered"])
    classes = {}
    if manifest.calibration.coverage == "per-class" and arrays.score_labels is not None:
        counts = dict(
            zip(
                manifest.labels, np.bincount(arrays.score_labels, minlength=len(manifest.labels)), strict=True
            )
        )
        classes = {
            label: _check(confidence, found, counts[label], len(findings.slices))
            for label, found in findings.slices.items()
        }
    return Promises(
        _check(
            confidence, measure_share(columns["covered"][known], groups[known]), manifest.calibration.examples
        ),
        classes,
        _check(
            1 - judge.options.false_alarm_rate,
            measure_share(1.0 - columns["flagged"], groups),
            len(arrays.novelty),
        ),
    )


def _check(promise: float, found: Share, calibrated: int, comparisons: int = 1) -> Check:
    return Check(promise, found, lowest_plausible(promise, found, calibrated, comparisons))
