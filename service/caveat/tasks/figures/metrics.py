"""The usual measures of a predictor, as pure functions on arrays."""

import numpy as np
import scipy  # Its parts load on first use, and a client never uses them.

from caveat.arrays import Flags, Floats

LEVELS = np.linspace(0.05, 0.95, 19)


def rmse(errors: Floats) -> float:
    return float(np.sqrt(np.square(errors, dtype=np.float64).mean()))


def delta1(predictions: Floats, truths: Floats) -> float:
    """The share of depths within a factor 1.25 of the truth (Eigen, Puhrsch and Fergus, 2014)."""
    return float((np.maximum(predictions / truths, truths / predictions) < 1.25).mean())


def abs_rel(predictions: Floats, truths: Floats) -> float:
    return float((np.abs(predictions - truths) / truths).mean(dtype=np.float64))


def student_nll(errors: Floats, scales: Floats, freedom: Floats) -> Floats:
    """−log of a Student-t's density, element by element."""
    return _student_nll(np.square(errors / scales), np.log(scales), freedom, 1)


def joint_student_nll(errors: Floats, scale_matrices: Floats, freedom: Floats) -> Floats:
    """The same for (N, n) errors and (N, n, n) matrices. An error that is NaN is marginalised out."""
    known = ~np.isnan(errors)
    both = known[:, :, None] & known[:, None, :]
    variances, axes = np.linalg.eigh(np.where(both, scale_matrices, np.eye(errors.shape[1])))
    # Far from the data a matrix can be singular to rounding.
    variances = np.maximum(variances, 1e-15 * variances[:, -1:])
    squares = np.square(np.einsum("ni,nij->nj", np.where(known, errors, 0), axes)) / variances
    return _student_nll(squares.sum(axis=1), np.log(variances).sum(axis=1) / 2, freedom, known.sum(axis=1))


def _student_nll(squares: Floats, log_scales: Floats, freedom: Floats, n: Floats | int) -> Floats:
    gammaln = scipy.special.gammaln
    constant = gammaln(freedom / 2) - gammaln((freedom + n) / 2) + n / 2 * np.log(np.pi * freedom)
    nll: Floats = constant + log_scales + (freedom + n) / 2 * np.log1p(squares / freedom)
    return nll


def student_calibration(errors: Floats, scales: Floats, freedom: Floats) -> tuple[Floats, float]:
    """How often the Student-t's own central interval holds the truth at each of `LEVELS`, and the mean gap."""
    reached = np.sort(2 * scipy.special.stdtr(freedom, np.abs(errors) / scales) - 1, axis=None)
    observed = np.searchsorted(reached, LEVELS, side="right") / reached.size
    return observed, float(np.abs(observed - LEVELS).mean())


def reliability(stated: Floats, correct: Flags, bins: int = 15) -> tuple[Floats, Floats, float]:
    """The mean stated probability and the accuracy in each occupied bin, and the expected calibration error."""
    places = np.minimum((stated * bins).astype(int), bins - 1)
    counts, claimed, observed = (np.bincount(places, weights) for weights in (None, stated, correct))
    used = counts > 0
    error = float(np.abs(claimed - observed).sum() / len(stated))
    return claimed[used] / counts[used], observed[used] / counts[used], error


def kept_means(losses: Floats, uncertainties: Floats, shares: Floats) -> Floats:
    """The mean loss over each of `shares` of the examples, the surest first. Ties share their losses."""
    _, places, counts = np.unique(uncertainties, return_inverse=True, return_counts=True)
    kept = np.maximum(shares * len(losses), 1)
    totals = np.interp(kept, np.r_[0, counts.cumsum()], np.r_[0, np.bincount(places, losses).cumsum()])
    means: Floats = totals / kept
    return means


def roc_curve(familiar: Floats, unfamiliar: Floats) -> tuple[Floats, Floats]:
    """The shares of each that are flagged as the threshold falls, from (0, 0) to (1, 1)."""
    thresholds = np.unique(np.r_[familiar, unfamiliar])[::-1]
    false, true = (
        np.r_[0, 1 - np.searchsorted(np.sort(scores), thresholds) / len(scores)]
        for scores in (familiar, unfamiliar)
    )
    return false, true


def auroc(familiar: Floats, unfamiliar: Floats) -> float:
    """The chance that an unfamiliar input scores higher than a familiar one, with a tie as a half."""
    false, true = roc_curve(familiar, unfamiliar)
    return float(np.trapezoid(true, false))
