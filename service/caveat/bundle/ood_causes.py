"""What makes an input unfamiliar by itself, and how that shows in its OOD score.

An ordinary score is below 1e50. That of an input with an unseen value is near 1e100, and that of an input
which is out of range is above 1e200. So one number orders all inputs, and also tells the cause.
"""

from collections.abc import Iterable

import numpy as np

from caveat.arrays import Floats, Integers
from caveat.bundle.schema import Feature

HIGHEST_SCORE = float(np.finfo(np.float64).max)
ORDINARY, UNSEEN, OUT_OF_RANGE = range(3)
_BETWEEN_CAUSES = np.array([1e50, 1e150])


def raised(scores: Floats, unseen: Floats, excess: Floats) -> Floats:
    """For N inputs, with the `surprise` of each one's unseen values and its excess over the `Ranges`, or 0."""
    if not (unseen.any() or excess.any()):
        return scores
    with_unseen = np.maximum(scores, 1e100 * unseen * (1 + scores.clip(max=1e40)))
    highest: Floats = np.maximum(with_unseen, 1e200 * (excess > 0) * (1 + excess.astype(float)))
    return highest


def causes(scores: Floats) -> Integers:
    return _BETWEEN_CAUSES.searchsorted(scores)


def surprise(features: Iterable[Feature]) -> dict[str, float]:
    """Of an unseen value in each feature, up to 1. New categories are to be expected where many are rare."""
    return {
        feature.name: 1 / (1 + len(feature.rare) + len(feature.learned)) if feature.type == "category" else 1
        for feature in features
    }
