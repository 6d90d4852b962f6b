"""Coverage of depth at each distance: a conformal threshold for each band of true distance."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from caveat.arrays import Array, Floats, Integers
from caveat.bundle.answers import LabelledAnswers
from caveat.heads.forecast import BANDS, band_of

# The fewest independent examples that can back a promise of 90%.
_FEWEST = 9
# A band's own threshold counts in full where its photos times all photos are this many, as with 30 of 100.
_ENOUGH = 3000


@dataclass(frozen=True)
class Bands:
    scores: tuple[Floats, ...]
    """Sorted, for each band that has a threshold of its own, with those of the bands that share it."""
    photos: tuple[float, ...]
    """How many photos each of these is worth."""
    thin: tuple[bool, ...]
    """Whether each comes from a few of the groups: many photos of one hall say little of the next hall."""
    owners: Integers
    """For every band, which of these it takes."""

    @classmethod
    def fit(cls, answers: LabelledAnswers) -> Self:
        """`answers` has as many readings of each photo. A band of few photos shares its nearest's threshold."""
        scores, bands = answers.forecast.scores(answers.truths), band_of(answers.truths)
        counts = np.array([np.bincount(photo, minlength=BANDS) for photo in bands])
        enough = np.flatnonzero([_worth(column) >= _FEWEST for column in counts.T])
        owners = np.abs(np.arange(BANDS)[:, None] - (enough if len(enough) else 0)).argmin(axis=1)
        members = [owners[bands] == at for at in range(owners.max() + 1)]
        pixels = [own.sum(axis=1) for own in members]
        groups = np.unique(answers.groups, return_inverse=True)[1]
        # With few groups in all, such as one site's rooms, the promise is for those groups.
        many = _worth(np.bincount(groups)) >= _FEWEST
        return cls(
            tuple(np.sort(scores[own]) for own in members),
            tuple(map(_worth, pixels)),
            tuple(many and _worth(np.bincount(groups, own)) < _FEWEST for own in pixels),
            owners,
        )

    def leaning(self, confidence: float, examples: int, common: float) -> Floats:
        """(BANDS,). The fewer a band's photos, the nearer its threshold is to the `common` one.

        An interval is the hull over the bands, so one band's unlucky threshold would widen nearly all intervals.
        """
        weights = np.minimum(np.array(self.photos) * examples / _ENOUGH, 1)
        blended: Floats = common + weights[self.owners] * (self.thresholds(confidence, examples) - common)
        return blended

    def thresholds(self, confidence: float, examples: int) -> Floats:
        """(BANDS,). Each band's pixels are covered at the conformal level for the photos that they are worth.

        The very worst pixel's score would widen every interval, so the allowance for chance stops at half the
        misses, which is what a thin band gets. None is below the level for all `examples`, which keeps the
        promise as a whole.
        """
        each, most = [], (1 + confidence) / 2
        for scores, photos, thin in zip(self.scores, self.photos, self.thin, strict=True):
            level = most if thin else min(confidence * (1 + 1 / photos), most)
            level = max(level, confidence * (1 + 1 / examples))
            each.append(scores[min(math.ceil(level * len(scores)), len(scores)) - 1])
        return np.array(each, float)[self.owners]


def _worth(pixels: Array) -> float:
    """Kish's effective number of photos or groups, from each one's pixels: a few may hold most of a band."""
    return float(pixels.sum() ** 2 / max(np.square(pixels).sum(), 1))
