"""A suspension guards the live answers, whatever the calibration examples happen to hold."""

from dataclasses import replace

import numpy as np

from caveat.promises.base import Part
from tests.promises.made import fitter_of, labelled_cases


def still_accepted(fitter, answers, suspension, **asked):
    options = fitter(asked, (suspension,))
    decisions = fitter.promises.decide(options.limits, options.fitted, answers)
    assert decisions.accepted.any()
    return decisions.accepted & ~fitter.promises.guarded(options.limits, decisions, options.suspensions)


def test_a_segment_with_no_calibration_example_is_suspended():
    random = np.random.default_rng(0)
    answers = labelled_cases(random, 900, [0.5, 0.5], segments=3)
    fitter = fitter_of(replace(answers, segments=np.where(answers.segments == 1, 0, answers.segments)))
    live = labelled_cases(random, 300, [0.5, 0.5], segments=3)
    accepted = still_accepted(fitter, live, ("accepted_error", Part(segment=1)), max_error=0.1)
    assert set(live.segments[accepted]) == {0, 2}


def test_a_label_that_no_calibration_example_was_given_is_suspended():
    random = np.random.default_rng(0)
    answers = labelled_cases(random, 3000, [0.9, 0.1])
    fitter = fitter_of(answers[answers.forecast.prediction == 0], coverage="per-class")
    live = labelled_cases(random, 300, [0.5, 0.5])
    assert set(live.forecast.prediction[still_accepted(fitter, live, ("missed", Part(label=0)))]) == {0}
