"""A ridge regression on binned columns: quick enough to ask questions of a table before any training."""

from collections.abc import Sequence

import numpy as np
import scipy

from caveat.arrays import Flags, Floats, Integers
from caveat.datasets.examples import codes
from caveat.datasets.tables.columns import Column
from caveat.datasets.tables.timeline import moments
from caveat.datasets.tables.training import TrainingTable

_MOST_LABELS, _BINS, _MOST_CATEGORIES, _RIDGE = 20, 12, 30, 3.0
FOLDS = 5


def is_ordered(column: Column) -> bool:
    return column.type in ("number", "date")


def as_numbers(column: Column) -> Floats:
    """Numbers and dates with NaN for a gap, and a code for each value of any other type."""
    return moments(column.values) if is_ordered(column) else np.array(codes(column.values), float)


def target_matrix(table: TrainingTable) -> Floats:
    """(N, K): each number's rank from 0 to 1, which no outlier moves, or a column for each common label."""
    values = np.array([as_numbers(column) for column in table.targets]).T
    if table.labelled:
        return np.array(values == np.argsort(-np.bincount(values[:, 0].astype(int)))[:_MOST_LABELS], float)
    ranks: Floats = scipy.stats.rankdata(values, axis=0, nan_policy="omit") / np.isfinite(values).sum(axis=0)
    return np.nan_to_num(ranks, nan=0.5)


class PlainModel:
    def __init__(self, features: Sequence[Column], rows: Integers) -> None:
        blocks = [_binned(as_numbers(column)[rows], is_ordered(column)) for column in features]
        self._design = scipy.sparse.hstack([scipy.sparse.csr_array((len(rows), 1)), *blocks]).tocsr()

    def residuals(self, targets: Floats, held: Flags) -> Floats:
        """Of the `held` rows, when fitted to the others."""
        known, mean = self._design[~held], targets[~held].mean(axis=0)
        gram = (known.T @ known).toarray() + _RIDGE * np.eye(known.shape[1])
        weights = np.linalg.solve(gram, known.T @ (targets[~held] - mean))
        found: Floats = targets[held] - mean - self._design[held] @ weights
        return found

    def cross_validated(self, targets: Floats) -> Floats:
        """Each row's residuals, in folds drawn at random."""
        folds, found = np.random.default_rng(0).permutation(len(targets)) % FOLDS, np.zeros_like(targets)
        for fold in range(FOLDS):
            found[folds == fold] = self.residuals(targets, folds == fold)
        return found


def _binned(values: Floats, ordered: bool) -> "scipy.sparse.csr_array[np.float64]":
    if ordered:
        ranks = scipy.stats.rankdata(values, nan_policy="omit")
        values = np.nan_to_num(ranks * _BINS // (len(values) + 1), nan=-1)
    _, kinds, sizes = np.unique(values, return_inverse=True, return_counts=True)
    places = np.minimum(np.argsort(np.argsort(-sizes))[kinds], _MOST_CATEGORIES)
    return scipy.sparse.csr_array((np.ones(len(places)), (np.arange(len(places)), places)))
