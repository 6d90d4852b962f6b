"""Each promise, held to what was measured."""

from dataclasses import dataclass

import numpy as np

from caveat.arrays import Integers
from caveat.bundle.manifest import Segments
from caveat.promises import Promises
from caveat.promises.base import NO_PART, OTHER_VALUES, TOTAL, Outcomes, Part
from caveat.promises.checks import Check, Share, check_outcomes, check_rows, measure_share
from caveat.tasks.figures.base import Evaluated


@dataclass(frozen=True)
class Checks:
    """Each is of the share that is not missed. The first three are by the promise's name."""

    promised: dict[str, dict[Part, Check]]
    labels: dict[str, dict[str, Check]]
    """Those of `promised` that are for a label."""
    values: dict[str, dict[str, Check]]
    """For each value of the feature that is looked at."""
    own_values: tuple[str, ...]
    """The values for which the bundle was calibrated by themselves."""
    at_levels: dict[float, Check]
    """Of the accepted answers, at each `max_error` at which any was."""
    flagged_by_class: dict[str, Share]

    def hold(self, promise: str) -> bool:
        return all(check.holds for check in self.promised[promise].values())


def check_all(
    promises: Promises, found: Evaluated, outcomes: dict[str, Outcomes], by: Segments | None
) -> Checks:
    """`outcomes` may go on past `found`, with independent examples. `found` has each one's `value` of `by`."""
    manifest, groups, calibrated = promises.manifest, found.answers.groups, promises.manifest.calibration.by
    own_values = calibrated.values if by and calibrated and calibrated.feature == by.feature else ()
    promised, values = {}, {}
    for name, promise in promises.each.items():
        further = groups.max() + 1 + np.arange(len(outcomes[name].misses) - len(groups))
        promised[name] = check_outcomes(promise, outcomes[name], np.r_[groups, further])
        if by and promise.by_segment:
            rows = _rows_by_value(found.outcomes[name], found.columns["value"], by)
            values[name] = {
                value: check_rows(found.outcomes[name][own], groups[own], promise.calibrated(part), len(rows))
                for value, own in rows.items()
                for part in [Part(segment=own_values.index(value)) if value in own_values else TOTAL]
            }
    return Checks(
        promised,
        {
            name: {
                str(part.names(manifest)[0]): check for part, check in own.items() if part.label != NO_PART
            }
            for name, own in promised.items()
        },
        values,
        own_values,
        {
            level: check_rows(own[counted], groups[counted], 0)
            for level, own in found.at_levels.items()
            if (counted := ~np.isnan(own.misses)).any()
        },
        {
            label: measure_share(1.0 * found.decisions.flagged[cases], groups[cases])
            for at, label in enumerate(manifest.labels)
            if (cases := found.answers.truths == at).any()
        },
    )


def _rows_by_value(outcomes: Outcomes, values: Integers, by: Segments) -> dict[str, Integers]:
    rows = np.flatnonzero(outcomes.checked)
    return {(*by.values, OTHER_VALUES)[at]: rows[values[rows] == at] for at in np.unique(values[rows])}
