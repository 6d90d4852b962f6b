"""What is found of labels, of numbers and of depth alike."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from caveat.arrays import Array, Floats
from caveat.promises.checks import Check, Share

Columns = dict[str, Array]
"""Arrays by name, each with a row for each example."""

KEPT = np.arange(1, 21) / 20
HALF = 9
"""Where one half stands in `KEPT`."""


@dataclass(frozen=True)
class Findings:
    figures: dict[str, Any]
    """Beyond the headline ones, by their names in `metrics.json`."""
    slices: dict[str, Share]
    """Coverage by class, by distance or by predicted value."""
    stated: Floats
    observed: Floats
    """The calibration curve of the network's own distribution, before conformal calibration."""
    kept: dict[str, Floats]
    """The error over each share in `KEPT`, by what the examples were ranked on."""
    # For a reader: what is on the plots' axes.
    sliced_by: str
    width: str
    error: str


@dataclass(frozen=True)
class SegmentChecks:
    coverage: Check
    unflagged: Check
    accepted: Check | None
    """At `max_error`, where there is one and anything was accepted."""
    promised: bool
    """Whether the bundle was calibrated for this value by itself."""


@dataclass(frozen=True)
class Checks:
    coverage: Check
    classes: dict[str, Check]
    """Empty unless each class has a promise of its own."""
    unflagged: Check
    flagged_by_class: dict[str, Share]
    accepted: dict[float, Check]
    """Of the share that is right, at each `max_error` at which anything was accepted."""
    segments: dict[str, SegmentChecks]

    @property
    def coverage_holds(self) -> bool:
        own = [*self.classes.values(), *(each.coverage for each in self.segments.values() if each.promised)]
        return self.coverage.holds and all(check.holds for check in own)

    @property
    def false_alarms_hold(self) -> bool:
        return self.unflagged.holds and all(
            each.unflagged.holds for each in self.segments.values() if each.promised
        )

    def accepted_error_holds(self, max_error: float) -> bool:
        own = [
            self.accepted.get(max_error),
            *(each.accepted for each in self.segments.values() if each.promised),
        ]
        return all(check.holds for check in own if check)
