"""Where N answers say that their truths lie: in a set of labels, or in intervals."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from caveat.arrays import Array, Flags, Floats
from caveat.heads.rows import Rows

NO_LABEL = -1
"""In place of a label's position, for a truth that is none of the model's labels."""


@dataclass
class Sets(Rows):
    members: Flags
    """(N, K)."""

    def hold(self, truths: Array) -> Floats:
        """For each answer, 1 where its truth is covered and 0 where it is not."""
        return np.asarray(self.members[np.arange(len(truths)), truths] & (truths != NO_LABEL), float)


@dataclass
class Intervals(Rows):
    lower: Floats
    upper: Floats
    """(N, T), for T targets."""

    def hold(self, truths: Array) -> Floats:
        """Every target must be covered. NaN where the truth of one is unknown."""
        return np.where(np.isnan(truths).any(axis=1), np.nan, self._inside(truths).all(axis=1))

    def _inside(self, truths: Array) -> Flags:
        return np.asarray((self.lower <= truths) & (truths <= self.upper))


class PixelIntervals(Intervals):
    def hold(self, truths: Array) -> Floats:
        """The share of each photo's readings that is covered. NaN for a photo that has none."""
        return mean_over_readings(self._inside(truths), truths)


@dataclass
class NoRegion(Rows):
    """A judge does not say where the truth lies, so it has no coverage."""

    unknown: Floats

    @classmethod
    def like(cls, answers: Array) -> "NoRegion":
        return cls(np.full(len(answers), np.nan))

    def hold(self, truths: Array) -> Floats:
        return self.unknown


Region: TypeAlias = Sets | Intervals | NoRegion


def mean_over_readings(values: Array, truths: Array) -> Floats:
    """(N, P) values to (N,), over the pixels whose truth is not NaN."""
    read = ~np.isnan(truths)
    counts = read.sum(axis=1)
    means: Floats = np.sum(values, axis=1, dtype=float, where=read) / np.where(counts, counts, np.nan)
    return means
