"""A model's answers beside their truths: what the promises are fitted to, and what they are checked against."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from caveat.arrays import Array, Flags, Floats, Integers
from caveat.heads.forecast import Forecast, Pixels
from caveat.heads.rows import Rows


@dataclass
class LabelledAnswers(Rows):
    forecast: Forecast
    truths: Array
    ood_scores: Floats
    """NaN for an example that the score was fitted to, which would look more familiar than a new one."""
    segments: Integers
    groups: Integers
    """Examples with one number are near copies."""

    def __len__(self) -> int:
        return len(self.truths)

    @property
    def complete(self) -> Flags:
        """Which can be covered: a row needs the truth of every target, and a photo that of any pixel."""
        gaps = np.isnan(self.truths if self.truths.ndim > 1 else self.truths[:, None])
        return ~np.asarray(gaps.all(axis=1) if isinstance(self.forecast, Pixels) else gaps.any(axis=1))

    def sampled(self, pixels: int) -> Self:
        """With that many of each photo's readings, drawn at random, so that each photo weighs the same."""
        if not isinstance(forecast := self.forecast, Pixels):
            return self
        drawn = np.zeros((len(self), pixels), int)
        for places, truths in zip(drawn, self.truths, strict=True):
            if len(read := np.flatnonzero(~np.isnan(truths))):
                seed = np.abs(truths[read]).sum(dtype=float).view(np.uint64)
                places[:] = np.resize(np.random.default_rng(seed).permutation(read), pixels)
        truths, location, scale, freedom = (
            np.take_along_axis(values, drawn, axis=1)
            for values in (self.truths, forecast.location, forecast.scale, forecast.freedom)
        )
        return replace(
            self, forecast=replace(forecast, location=location, scale=scale, freedom=freedom), truths=truths
        )
