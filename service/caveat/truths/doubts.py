"""Which truths are so far outside all that a model has known that they must wait for a person.

The limits are wide, since holding back the truths of a real shift would hide it from the audit. What is nearer
is left to the gate, which sees many truths at once.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from caveat.arrays import Floats
from caveat.bundle.manifest import Target

# Of the training truths a bundle keeps only the mean and the deviation, so this many deviations count as known.
_DEVIATIONS = 3
_SPANS, _FACTOR = 3, 10


@dataclass(frozen=True)
class KnownRange:
    target: Target
    least: float
    most: float
    """Both are of the calibration truths, or else guessed from the target's mean and deviation."""

    @classmethod
    def of(cls, target: Target, truths: Floats) -> Self:
        if len(truths := truths[np.isfinite(truths)]):
            return cls(target, float(truths.min()), float(truths.max()))
        return cls(target, target.mean - _DEVIATIONS * target.scale, target.mean + _DEVIATIONS * target.scale)

    def doubt(self, value: float | None) -> str | None:
        if value is None or not (self._is_far(value) or self._is_tiny(value)):
            return None
        return _reason(self.target, self.least, self.most)

    def _is_far(self, value: float) -> bool:
        mean, reach = self.target.mean, _DEVIATIONS * self.target.scale
        low, high = min(self.least, mean - reach), max(self.most, mean + reach)
        return not low - _SPANS * (high - low) <= value <= high + _SPANS * (high - low)

    def _is_tiny(self, value: float) -> bool:
        """Among amounts of many sizes, such as prices, zero is near on a linear scale and still absurd."""
        if not 0 <= _FACTOR * self.least < self.most or value >= self.least / _FACTOR:
            return False
        # Only a skewed target shows that it cannot be negative. Another may shift below zero.
        return value >= 0 or self.target.mean < 2 * self.target.scale


def depth_doubt(target: Target, depth: Floats) -> str | None:
    """`target` describes the log of metres, and the map's median reading is judged."""
    least, most = (math.exp(min(target.mean + side * _DEVIATIONS * target.scale, 700)) for side in (-1, 1))
    if least / _FACTOR <= np.median(depth[depth > 0]) <= most * _FACTOR:
        return None
    return _reason(target, least, most)


def _reason(target: Target, least: float, most: float) -> str:
    low, high = (np.format_float_positional(end, 3, fractional=False, trim="-") for end in (least, most))
    unit = f" {target.unit}" if target.unit else ""
    return (
        f'it is far outside the values of "{target.name}" that the model knows, about {low} to {high}{unit}'
    )
