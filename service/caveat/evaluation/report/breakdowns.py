"""The report's tables: a share in each part of the data, drawn beside what is promised."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from caveat.evaluation import Assessment
from caveat.promises.checks import Check, Share, Status, measure_share
from caveat.wording import MOST_ROWS, amount, asked, percent, wrong_when


@dataclass(frozen=True)
class Row:
    name: str
    share: Share | None
    """None where there is nothing to count."""
    promise: float
    status: Status | None = None
    count: str = ""
    """In place of the number of examples."""

    @classmethod
    def of_hits(cls, name: str, check: Check) -> Self:
        return cls(name, check.found, check.promise, check.status)

    @classmethod
    def of_misses(cls, name: str, check: Check) -> Self:
        missed = replace(check.found, value=1 - check.found.value)
        return cls(name, missed, 1 - check.promise, check.status)


@dataclass(frozen=True)
class Breakdown:
    title: str
    reading: str
    headings: tuple[str, str, str]
    """Of a row's name, count and share."""
    rows: Sequence[Row]

    def along(self, share: float) -> str:
        """Its place on an axis that holds every row's interval and promise, as a CSS length."""
        ends = [end for row in self.rows if row.share for end in (*row.share.bounds, row.promise)]
        return f"{(share - min(ends)) / (max(ends) - min(ends) or 1):.1%}"


def breakdowns(assessment: Assessment) -> list[Breakdown]:
    found = [_accepted(assessment), _slices(assessment), _alarms(assessment), *_segments(assessment)]
    found += [*_labels(assessment), *_periods(assessment)]
    return [breakdown for breakdown in found if breakdown.rows]


def _accepted(assessment: Assessment) -> Breakdown:
    rows, tolerance = [], assessment.options.tolerance
    for level in assessment.evaluator.levels:
        if check := assessment.checks.at_levels.get(level):
            share = check.found.examples / assessment.answers.complete.sum()
            count = f"{percent(share)} ({check.found.examples:,})"
            rows.append(replace(Row.of_misses(asked(level), check), count=count))
        else:
            rows.append(Row(asked(level), None, level, count="none"))
    reading = "The share that needs no person, if at most `max_error` of those answers may be wrong."
    if tolerance is not None:
        unit = assessment.predictor.manifest.targets[0].unit
        miss = f"{tolerance} of the truth" if isinstance(tolerance, str) else amount(tolerance, unit, 6)
        reading += f" {wrong_when(assessment.predictor.manifest)} more than {miss}."
    if not all(row.share for row in rows):
        reading += " A low limit needs a surer model, or more calibration data, to accept any."
    return Breakdown("What can be accepted", reading, ("max_error", "accepted", "wrong"), rows)


def _slices(assessment: Assessment) -> Breakdown:
    findings, checks = assessment.findings, assessment.checks.labels["coverage"]
    rows = [
        Row.of_hits(name, checks[name]) if name in checks else Row(name, share, assessment.options.confidence)
        for name, share in findings.slices.items()
    ]
    reading = "Each has its own promise." if checks else "Only the average is promised."
    if assessment.predictor.manifest.calibration.by_distance:
        reading = "Each distance is calibrated apart, and only roughly where few photos reach it."
    return _by_part("coverage", findings.sliced_by, reading, rows)


def _alarms(assessment: Assessment) -> Breakdown:
    rate, shares = assessment.options.false_alarm_rate, assessment.checks.flagged_by_class
    reading = "Only the average is promised. A class that is often flagged goes to a person more often."
    return _by_part("false alarms", "class", reading, [Row(*each, rate) for each in shares.items()])


def _labels(assessment: Assessment) -> Iterator[Breakdown]:
    for name, promise in assessment.predictor.promises.each.items():
        if not promise.counts_hits:  # Coverage by class is among the slices.
            rows = [Row.of_misses(*each) for each in assessment.checks.labels[name].items()]
            yield _by_part(name.replace("_", " "), "class", "Each has its own promise.", rows)


def _segments(assessment: Assessment) -> Iterator[Breakdown]:
    for name, checks in assessment.checks.values.items():
        assert assessment.by is not None
        row = Row.of_hits if assessment.predictor.promises.each[name].counts_hits else Row.of_misses
        promised = assessment.checks.own_values
        rows = [row(value if value in promised else f"{value} *", check) for value, check in checks.items()]
        reading = "Each has its own promise."
        if checks.keys() - promised:
            reading = "* Not promised: the model was not calibrated for this value by itself, with `--by`."
        yield _by_part(name.replace("_", " "), assessment.by.feature, reading, rows)


def _periods(assessment: Assessment) -> Iterator[Breakdown]:
    options, groups = assessment.options, assessment.answers.groups
    for figure, column, promise in (
        ("coverage", "covered", options.confidence),
        ("false alarms", "flagged", options.false_alarm_rate),
    ):
        outcomes, rows = assessment.columns[column].astype(float), []
        for period, own in assessment.periods.items():
            if len(known := own[~np.isnan(outcomes[own])]):
                rows.append(Row(period, measure_share(outcomes[known], groups[known]), promise))
        yield _by_part(figure, "period", "A trend away from the dashed line says that the model ages.", rows)


def _by_part(figure: str, part: str, reading: str, rows: list[Row]) -> Breakdown:
    if len(rows) > MOST_ROWS:
        better = 1 if figure == "coverage" else -1
        reading += f" These are the {MOST_ROWS} worst of {len(rows):,}."
        # One that the summary names must not make way for a smaller one that was merely unlucky.
        rows = sorted(
            rows,
            key=lambda row: (
                row.status not in ("broken", "in doubt"),
                row.share and better * row.share.value,
            ),
        )[:MOST_ROWS]
    return Breakdown(f"{figure.capitalize()} by {part}", reading, (part, "examples", figure), rows)
