"""What a head says of N inputs, in the user's units. It is all that a promise needs to know of a model."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self, TypeAlias

import numpy as np

from caveat.arrays import Array, Flags, Floats, Integers
from caveat.heads.judged import Judged
from caveat.heads.regions import Intervals, PixelIntervals, Sets
from caveat.heads.rows import Rows


@dataclass
class Labels(Rows):
    """Its truths are (N,), each label's position."""

    probabilities: Floats
    """(N, K)."""
    predicted: Integers | None = None
    """Given where the evidence is known, which still orders labels whose probabilities round to the same."""

    @property
    def prediction(self) -> Integers:
        return self.probabilities.argmax(axis=1) if self.predicted is None else self.predicted

    def scores(self, truths: Array) -> Floats:
        """The conformal scores, (N,). A truth is covered where its score is within the threshold."""
        return 1 - self.probabilities[np.arange(len(truths)), truths]

    def probability_of(self, label: int) -> Floats:
        return self.probabilities[:, label]

    def near_ties(self) -> Flags:
        """(N, K): the labels that are at least half as likely as the likeliest."""
        return np.asarray(2 * self.probabilities >= self.probabilities.max(axis=1, keepdims=True))

    def region(self, thresholds: Floats, prediction: Array) -> Sets:
        """`thresholds` bounds the score 1 − p, and broadcasts to (N, K).

        The prediction and every near tie join too. A larger set keeps the promise, and none is empty.
        """
        members = (1 - self.probabilities <= thresholds) | self.near_ties()
        members[np.arange(len(members)), prediction] = True
        return Sets(members)


@dataclass
class Numbers(Rows):
    """A Student-t for each of T targets. Its truths are (N, T) too, with NaN where one is unknown."""

    location: Floats
    scale: Floats
    freedom: Floats
    correlation: Floats | None = None
    """(N, T, T), where there are several targets."""

    @property
    def prediction(self) -> Floats:
        return self.location

    def scores(self, truths: Array) -> Floats:
        """The worst target's, (N,). NaN where a truth is missing, since the worst is then unknown."""
        scores: Floats = (np.abs(truths - self.location) / self.scale).max(axis=1)
        return scores

    def bounds(self, thresholds: Floats) -> tuple[Floats, Floats]:
        """The ends of the values whose score is within (N, 1) `thresholds`."""
        reach = thresholds * self.scale
        return self.location - reach, self.location + reach

    def region(self, thresholds: Floats, prediction: Array) -> Intervals:
        return Intervals(*self.bounds(thresholds))

    def shifted(self, shifts: Floats) -> Self:
        return replace(self, location=(self.location + shifts).astype(self.location.dtype))


DISTANCES = np.outer(10.0 ** np.arange(-4, 5), [1, 2, 3, 5]).ravel()
"""Round metres, which part true depths into bands. The first and the last band are open."""
# A little lower, so that a reading of exactly two metres is in the band above, however its logarithm was rounded.
_BAND_EDGES = np.log(DISTANCES) - 1e-6
BANDS = len(DISTANCES) + 1


def band_of(log_metres: Floats) -> Integers:
    return np.searchsorted(_BAND_EDGES, log_metres, side="right")


@dataclass
class Pixels(Numbers):
    """In log metres, at P pixels of each photo. Each pixel is covered or not by itself."""

    reaches: Floats | None = None
    """(N, 2): what `reaches_of` gives for the whole photo, of which the P pixels may be a sample or none."""

    @staticmethod
    def reaches_of(location: Floats, scale: Floats) -> Floats:
        """The mean scale of each row of pixels: as a share of the depth, and in metres."""
        return np.stack([scale.mean(axis=-1), (scale * np.exp(location)).mean(axis=-1)], axis=-1, dtype=float)

    def region(self, thresholds: Floats, prediction: Array) -> PixelIntervals:
        return PixelIntervals(*self.bounds(thresholds))

    def shifted(self, shifts: Floats) -> Self:
        reaches = None if self.reaches is None else self.reaches * np.exp(shifts * np.array([0, 1]))
        return replace(super().shifted(shifts), reaches=reaches)

    def scores(self, truths: Array) -> Floats:
        """(N, P)."""
        scores: Floats = np.abs(truths - self.location) / self.scale
        return scores

    def bounds(self, thresholds: Floats) -> tuple[Floats, Floats]:
        """`thresholds` is (N, 1), or has one for each band of true distance; one row may stand for all.

        Which band the truth is in is not known. So each band gives the part of itself that its own threshold
        allows, and the bounds are the hull of those parts.
        """
        thresholds = thresholds.astype(self.location.dtype)
        firsts = [0, *(np.flatnonzero((thresholds[:, 1:] != thresholds[:, :-1]).any(axis=0)) + 1)]
        edges = [-np.inf, *_BAND_EDGES[np.array(firsts[1:], int) - 1].tolist(), np.inf]
        lower, upper = self.location.copy(), self.location.copy()
        for first, (near, far) in zip(firsts, pairwise(edges), strict=True):
            reach = thresholds[:, first, None] * self.scale
            end = self.location - reach
            np.minimum(lower, np.maximum(end, near), out=lower, where=end <= far)
            end = np.add(self.location, reach, out=end)
            np.maximum(upper, np.minimum(end, far), out=upper, where=end >= near)
        return lower, upper


Forecast: TypeAlias = Labels | Numbers | Judged
