"""The constant by which a model is off at a new site, and the limits that its targets pass there."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import stdtrit

from caveat.arrays import Floats, Integers
from caveat.bundle.answers import LabelledAnswers
from caveat.bundle.manifest import Target
from caveat.heads.amounts import UNLIMITED, Amounts
from caveat.heads.forecast import Numbers, Pixels


def errors_of(answers: LabelledAnswers) -> Floats:
    """(N, T): each truth less its prediction, or NaN. A photo's is its median, and a classifier has none."""
    if not isinstance(answers.forecast, Numbers):
        return np.zeros((len(answers), 0))
    errors: Floats = answers.truths - answers.forecast.prediction
    return (
        np.median(errors, axis=1, keepdims=True).astype(float)
        if isinstance(answers.forecast, Pixels)
        else errors
    )


def expected_bias(examples: LabelledAnswers) -> Floats | float:
    """What `bias` would find in a bundle's own calibration examples, where its predictions are means.

    A mean lies above most values of a long tail. That is no bias, and correcting it would leave the sum short.
    """
    if not isinstance(examples.forecast, Amounts):
        return 0.0
    return np.array([_winsorised(own[~np.isnan(own)]).mean() for own in errors_of(examples).T])


def with_limits_met(
    targets: Sequence[Target], answers: LabelledAnswers
) -> tuple[tuple[Target, ...], LabelledAnswers]:
    """Drops each limit that a truth lies beyond, since no interval could cover it."""
    if not isinstance(forecast := answers.forecast, Amounts):
        return tuple(targets), answers
    low, high = (answers.truths < forecast.least).any(axis=0), (answers.truths > forecast.most).any(axis=0)
    kept = tuple(
        t.model_copy(update={"minimum": None if under else t.minimum, "maximum": None if over else t.maximum})
        for t, under, over in zip(targets, np.ravel(low), np.ravel(high), strict=True)
    )
    least, most = np.where(low, -UNLIMITED, forecast.least), np.where(high, UNLIMITED, forecast.most)
    return kept, replace(answers, forecast=replace(forecast, least=least, most=most))


def corrected(answers: LabelledAnswers, shifts: Floats) -> LabelledAnswers:
    """With (N, T) `shifts` added to the predictions."""
    return (
        answers
        if not isinstance(answers.forecast, Numbers)
        else replace(answers, forecast=answers.forecast.shifted(shifts))
    )


def bias(errors: Floats, groups: Integers) -> Floats:
    """For (N, T) errors, each the truth less the prediction or NaN, what to add to each of the T targets."""
    return np.array([_bias(own[known], groups[known]) for own in errors.T for known in [~np.isnan(own)]])


def _bias(errors: Floats, groups: Integers) -> float:
    """The mean, with the outer 5% on each side pulled in so that a wrong label cannot move it far.

    While its 95% interval holds zero it may be chance, and correcting it would add error. Beyond that it
    fades in, and does not jump: the folds' corrections must stand for the one that is made.
    """
    _, places = np.unique(groups, return_inverse=True)
    if not len(errors) or (count := places.max() + 1) < 2:
        return 0.0
    winsorised = _winsorised(errors)
    mean = float(winsorised.mean())
    # The spread of what was pulled in understates the error by the share left alone (Tukey and McLaughlin).
    spread = np.linalg.norm(np.bincount(places, winsorised - mean)) * np.sqrt(count / (count - 1))
    noise = stdtrit(count - 1, 0.975) * spread / (0.9 * len(winsorised))
    return mean * float(1 - (noise / mean) ** 4) if abs(mean) > noise else 0.0


def _winsorised(errors: Floats) -> Floats:
    winsorised: Floats = errors.clip(*np.quantile(errors, [0.05, 0.95]))
    return winsorised
