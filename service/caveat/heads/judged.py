"""What a judge says of N answers that another model gave.

An answer's code is its label's position, or K, the number of labels, for any other answer. A truth has the code of the
answer if that was right. If not, it has its own label's position, or K + 1 where it is unknown or no label.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from caveat.arrays import Array, Floats, Integers
from caveat.heads.regions import NoRegion
from caveat.heads.rows import Rows

# Rounded so, equal inputs have exactly equal doubts in any batch, and no threshold can fall between them.
_DECIMALS = 4


def doubts_from(log_odds: Floats) -> Floats:
    """The probability that each answer is wrong, from the log odds that it is right."""
    doubts: Floats = scipy.special.expit(-log_odds.astype(float).clip(-30, 30).round(_DECIMALS))
    return doubts


@dataclass
class Judged(Rows):
    prediction: Integers
    """The codes of the answers."""
    doubts: Floats
    stated_doubts: Floats
    """What the outside model's stated confidence alone would give."""

    def scores(self, truths: Array) -> Floats:
        """1 less the probability of what happened: that the answer was right, or that it was wrong."""
        return np.where(truths == self.prediction, self.doubts, 1 - self.doubts)

    def region(self, thresholds: Floats, prediction: Array) -> NoRegion:
        return NoRegion.like(prediction)

    def probability_of(self, label: int) -> Floats:
        """The most that the probability of a label can be."""
        return np.where(self.prediction == label, 1 - self.doubts, self.doubts)
