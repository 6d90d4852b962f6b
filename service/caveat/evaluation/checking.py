"""Each promise, held to what was measured."""

import numpy as np

from caveat.arrays import Flags, Integers
from caveat.bundle.answers import LabelledAnswers
from caveat.bundle.manifest import Segments
from caveat.engine.predictor import Predictor
from caveat.evaluation.decisions import Decisions
from caveat.evaluation.findings import Checks, Columns, SegmentChecks
from caveat.promises import accepted_error
from caveat.promises.checks import Check, measure_share

OTHER_VALUES = "(other values)"


def check_all(
    predictor: Predictor,
    decisions: Decisions,
    answers: LabelledAnswers,
    columns: Columns,
    by: Segments | None,
) -> Checks:
    """`columns["value"]` is each example's place among the values of `by`."""
    promises, options, groups = predictor.promises, decisions.options, answers.groups
    classes = promises.coverage.check_classes(options.confidence, columns["covered"], answers)
    segments, calibrated = {}, predictor.manifest.calibration.by
    present = np.unique(columns["value"][answers.complete]).tolist() if by else []
    for at in present:
        assert by is not None
        own, name = columns["value"] == at, (*by.values, OTHER_VALUES)[at]
        promised = calibrated is not None and calibrated.feature == by.feature and name in calibrated.values
        served = promises.served[answers.segments[own][0]] if promised else promises
        segments[name] = SegmentChecks(
            served.coverage.check(options.confidence, columns["covered"][own], groups[own], len(present)),
            served.false_alarms.check(
                options.false_alarm_rate, columns["flagged"][own], groups[own], len(present)
            ),
            _accepted(decisions, columns, groups, own, len(present)).get(options.max_error or 0),
            promised,
        )
    return Checks(
        promises.coverage.check(options.confidence, columns["covered"], groups),
        {predictor.manifest.labels[at]: check for at, check in classes.items()},
        promises.false_alarms.check(options.false_alarm_rate, columns["flagged"], groups),
        {
            label: measure_share(1.0 * columns["flagged"][own], groups[own])
            for at, label in enumerate(predictor.manifest.labels)
            if (own := answers.truths == at).any()
        },
        _accepted(decisions, columns, groups, answers.complete, 1),
        segments,
    )


def _accepted(
    decisions: Decisions, columns: Columns, groups: Integers, among: Flags, comparisons: int
) -> dict[float, Check]:
    return {
        level: accepted_error.check(level, columns["wrong"][own], groups[own], comparisons)
        for at, level in enumerate(decisions.levels)
        if (own := among & columns["accepted"][:, at]).any()
    }
