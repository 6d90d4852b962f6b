"""Signs that a change in the truths is a mistake, which a repair would make its own.

Each test takes a model's answers to the cases since the change, and `usual`, its calibration examples. It returns
the reason to hold a candidate, or None.
"""

import math

import numpy as np
import scipy

from caveat.arrays import Array, Floats
from caveat.bundle.answers import LabelledAnswers
from caveat.bundle.ood_causes import ORDINARY, causes
from caveat.calibration.bias import corrected, errors_of
from caveat.tasks.figures.base import Figures
from caveat.wording import number

# Prices do double, so below this factor only pounds and kilograms are taken for a unit.
_LEAST_FACTOR, _POUNDS = 2.5, 2.2046
_FAHRENHEIT = (1.8, 32.0), (1 / 1.8, -32 / 1.8)
_TAIL_GROWTH = 2.5
_LEAST_VARIETY = 0.1


def unrelated(figures: Figures, answers: LabelledAnswers, usual: LabelledAnswers | None) -> str | None:
    """A real shift moves the truths, but a model still tells the high ones from the low ones."""
    found, error = _concordance(figures, answers)
    before = _concordance(figures, usual)[0] if usual else 0.5
    if before < 0.1 or found > max(before / 2, 2 * error):
        return None
    if usual and found > 3 * error and predictions_moved(answers, usual):
        return None
    # A few cases of a rare label cannot show any relation. They are believed while they look as usual.
    if usual and not figures.spec.targets and before - found < 2 * error:
        labels = 1 + max(answers.truths.max(), usual.truths.max())
        counts, earlier = (np.bincount(each.truths, minlength=labels) for each in (answers, usual))
        if (
            scipy.special.bdtrc(counts - 1, len(answers), earlier.clip(0.5) / len(usual)).min()
            > 1e-3 / labels
        ):
            return None
    return (
        "the truths no longer follow the predictions, as if they were mixed up or filled in by default. "
        "If they are right, no repair helps, so retrain"
    )


def predictions_moved(answers: LabelledAnswers, usual: LabelledAnswers) -> bool:
    """Wrong truths cannot move what the model says, so then something has really changed."""
    # Scored against one truth for all, the answers differ only in what the model said.
    new, old = (
        np.sort(each.forecast.scores(np.zeros_like(each.truths)).reshape(len(each), -1)[:, 0].round(4))
        for each in (answers, usual)
    )
    # The Kolmogorov-Smirnov test.
    both = np.r_[new, old]
    gap = np.abs(
        new.searchsorted(both, "right") / len(new) - old.searchsorted(both, "right") / len(old)
    ).max()
    return bool(scipy.special.kolmogorov(gap * math.sqrt(len(new) * len(old) / len(both))) < 1e-4)


def another_unit(figures: Figures, answers: LabelledAnswers, usual: LabelledAnswers | None) -> str | None:
    for target, (truths, predictions) in enumerate(figures.amounts(answers)):
        # The median of a long tail lies below its mean, so the usual ratio need not be 1.
        ratio = _ratio(*figures.amounts(usual)[target]) if usual else 1
        factor = _ratio(truths, predictions) / (ratio if ratio > 0.05 else math.nan)
        shifted = _typical(truths - predictions - _median(truths - predictions))
        if _typical(truths - factor * predictions) < shifted and (said := _in_another_unit(factor)):
            return said
        if any(_typical(truths - a * predictions - b) < 0.8 * shifted for a, b in _FAHRENHEIT):
            return "the truths look like another unit: Fahrenheit in place of Celsius, or the reverse"
    return None


def outliers(answers: LabelledAnswers, usual: LabelledAnswers | None) -> str | None:
    """Where the largest errors have grown far more than the typical one, most cases have not changed at all."""
    if usual is None or not errors_of(answers).size:
        return None
    typical, large = _error_sizes(answers) / _error_sizes(usual).clip(1e-12)
    if large > _TAIL_GROWTH * max(typical, 1):
        return (
            "a minority of the truths are far off while the rest are as before, and covering them would make "
            f"every interval {number(large, 2)} times as wide"
        )
    return None


def near_copies(answers: LabelledAnswers, usual: LabelledAnswers | None) -> str | None:
    """Inputs that are nearly equal have nearly equal OOD scores."""

    def variety(scores: Floats) -> float:
        scores = scores[causes(scores) == ORDINARY]
        return float(np.ptp(np.quantile(scores, [0.25, 0.75]))) if len(scores) > 1 else math.nan

    if usual and variety(answers.ood_scores) < _LEAST_VARIETY * variety(usual.ood_scores):
        return "the cases are nearly all copies of one input, which says nothing of the other inputs"
    return None


def _concordance(figures: Figures, answers: LabelledAnswers) -> tuple[float, float]:
    """Somers' D, and its standard error where there is no relation. For several targets, the least.

    Of the pairs of cases whose truths differ, it is the share that the model orders rightly less the share that it
    orders wrongly. For two labels that is 2·AUROC − 1, which does not depend on how common each label is.
    """
    return min(_somers(*pairs) for pairs in figures.agreements(answers))


def _somers(agreement: Floats, truths: Array) -> tuple[float, float]:
    count, ties = float(len(truths)), np.unique_counts(truths).counts.astype(float)
    if not (pairs := (count**2 - np.square(ties).sum()) / 2):
        return 0, math.inf
    return np.sign(agreement).sum() / 2 / pairs, math.sqrt((count**3 - (ties**3).sum()) / 9) / pairs


def _in_another_unit(factor: float) -> str | None:
    size = max(abs(factor), 1 / max(abs(factor), 1e-300))
    if factor < 0 or size >= _LEAST_FACTOR or abs(size / _POUNDS - 1) < 0.04:
        return f"the truths look like another unit: they are about {number(factor, 2)} times the predictions"
    return None


def _error_sizes(answers: LabelledAnswers) -> Floats:
    """The median and the 92% point of the conformal scores, once a constant bias is taken out."""
    centred = corrected(answers, np.nanmedian(errors_of(answers), axis=0))
    sizes: Floats = np.nanquantile(centred.forecast.scores(centred.truths), [0.5, 0.92], method="higher")
    return sizes


def _ratio(truths: Floats, predictions: Floats) -> float:
    return _median(truths / np.where(predictions == 0, np.nan, predictions))


def _typical(errors: Floats) -> float:
    return _median(np.abs(errors))


def _median(values: Floats) -> float:
    known = values[~np.isnan(values)]
    return float(np.median(known)) if len(known) else math.nan
