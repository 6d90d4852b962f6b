"""How far a row's numbers lie beyond all that a model has seen of them."""

from typing import Self

import numpy as np

from caveat.arrays import Array, Floats, Integers
from caveat.bundle.schema import TableInput
from caveat.inputs.columns import feature_columns
from caveat.inputs.features import FURTHEST

# In standard deviations: how far a familiar number may lie beyond the range that was seen.
_LEAST_MARGIN, _MARGIN = 0.1, 0.5
_UNLIMITED = np.array([[-FURTHEST], [FURTHEST], [0]])


class Ranges:
    """Of encoded rows. `least`, `most` and `zero` are (D,), and `zero` is how each column encodes the number 0."""

    def __init__(self, least: Floats, most: Floats, zero: Floats) -> None:
        self.least, self.most, self.zero = least, most, zero
        self._low, self._sign_low = _lower_limits(least, zero)
        self._high, self._sign_high = (-limit for limit in _lower_limits(-most, -zero))

    @classmethod
    def of(cls, schema: TableInput) -> Self:
        """A column that holds no number has no limit."""
        columns = feature_columns(schema)
        ends = np.tile(_UNLIMITED, columns[-1].stop)
        for feature, own in zip(schema.features, columns, strict=True):
            if feature.type == "number":
                ends[:, own.start] = [
                    (value - feature.mean) / feature.scale for value in (feature.minimum, feature.maximum, 0)
                ]
        return cls(*ends.clip(-FURTHEST, FURTHEST).astype(np.float32))

    @property
    def stored(self) -> Floats:
        """(3, D), the arguments that make these ranges again."""
        return np.array([self.least, self.most, self.zero], np.float32)

    def ignoring(self, columns: tuple[int, ...]) -> Self:
        ends = self.stored
        ends[:, list(columns)] = _UNLIMITED
        return type(self)(*ends)

    def __call__(self, rows: Array) -> Floats:
        """(N,), in standard deviations past the margin. A sign that was never seen counts as furthest."""
        rows = rows.astype(np.float32, copy=False)
        if not ((rows < self._low) | (rows > self._high)).any():
            return np.zeros(len(rows))
        past = np.maximum(self._low - rows, rows - self._high).clip(0)
        excess: Floats = (past + FURTHEST * ((rows < self._sign_low) | (rows > self._sign_high))).sum(axis=1)
        return excess

    def held_out(self, rows: Array, groups: Integers) -> Floats:
        """For the very rows that gave these ranges: how far each lies beyond the rows of the other groups."""
        rows = rows.astype(np.float32, copy=False)
        excess, columns = (
            np.zeros(len(rows)),
            np.flatnonzero((self.least > -FURTHEST) | (self.most < FURTHEST)),
        )
        numbers = rows[:, columns]
        for group in np.unique(groups[np.r_[numbers.argmin(axis=0), numbers.argmax(axis=0)]]):
            if len(others := numbers[groups != group]):
                ranges = type(self)(others.min(axis=0), others.max(axis=0), self.zero[columns])
                excess[groups == group] = ranges(numbers[groups == group])
        return excess

    def widened(self, rows: Array, groups: Integers) -> Self:
        """To the values that two groups of the rows reach, so that one faulty case widens nothing."""
        least, most = -_second_highest(-rows, groups), _second_highest(rows, groups)
        return type(self)(np.minimum(self.least, least), np.maximum(self.most, most), self.zero)


def _lower_limits(least: Floats, zero: Floats) -> tuple[Floats, Floats]:
    """The least familiar value of each column, and the value below which its sign was never seen.

    In a positive column the margin is at most a third of the least value, and zero itself is a new sign.
    """
    size = least.astype(float) - zero
    margin = np.where(size > 0, (size / 3).clip(_LEAST_MARGIN, _MARGIN), _MARGIN)
    sign = np.where(size >= 0, zero + size / 100, -np.inf)
    return np.maximum(least - margin, sign), sign


def _second_highest(rows: Array, groups: Integers) -> Floats:
    """Each column's highest value outside the group that holds its very highest."""
    highest: Floats = np.where(groups[:, None] == groups[rows.argmax(axis=0)], -np.inf, rows).max(axis=0)
    return highest
