"""What is predicted, how much the model doubts it, and when it is wrong."""

from dataclasses import dataclass

import numpy as np

from caveat.arrays import Array, Floats, Integers
from caveat.heads.forecast import Forecast, Labels, Numbers, Pixels
from caveat.heads.regions import mean_over_readings


@dataclass(frozen=True, eq=False)
class LabelRule:
    costs: Floats | None = None
    """(K,): the cost of missing each label."""

    def predictions(self, forecast: Forecast) -> Array:
        """Naming a label costs Σ p·cost over the others, which is least where its own p·cost is largest."""
        if self.costs is None:
            return forecast.prediction
        assert isinstance(forecast, Labels)
        saved, likeliest = forecast.probabilities * self.costs, forecast.prediction
        own = saved[np.arange(len(saved)), likeliest]
        chosen: Integers = np.where(own >= saved.max(axis=1), likeliest, saved.argmax(axis=1))
        return chosen

    def doubts(self, forecast: Forecast, predictions: Array) -> Floats:
        """Infinite for a label that is predicted only for its cost: that is probably wrong, and never accepted."""
        return np.where(predictions == forecast.prediction, forecast.scores(predictions), np.inf)

    def wrong(self, predictions: Array, truths: Array) -> Floats:
        """1 or 0 for each answer, and NaN where its truth cannot tell."""
        return np.asarray(predictions != truths, float)


@dataclass(frozen=True)
class NumberRule:
    """One number is wrong when it misses by more than `tolerance`."""

    tolerance: float
    relative: bool
    """Whether the tolerance is a share of the truth."""

    def predictions(self, forecast: Forecast) -> Array:
        return forecast.prediction

    def doubts(self, forecast: Forecast, predictions: Array) -> Floats:
        """The model's own reach, beside the size of the prediction where that sets the tolerance."""
        assert isinstance(forecast, Numbers)
        lower, upper = forecast.bounds(np.ones((1, 1)))
        reach: Floats = np.maximum(upper - predictions, predictions - lower)[:, 0]
        return reach / np.maximum(reach + np.abs(predictions[:, 0]), 1e-300) if self.relative else reach

    def wrong(self, predictions: Array, truths: Array) -> Floats:
        beyond = abs(predictions - truths) > self.tolerance * (abs(truths) if self.relative else 1)
        return np.where(np.isnan(truths), np.nan, beyond)[:, 0]


class PhotoRule(NumberRule):
    """A depth map is wrong when its mean error is over `tolerance`."""

    def doubts(self, forecast: Forecast, predictions: Array) -> Floats:
        assert isinstance(forecast, Pixels)
        # Bundles before format 3 keep only a sample of each calibration photo's pixels.
        sampled = forecast.reaches is None
        reaches = Pixels.reaches_of(forecast.location, forecast.scale) if sampled else forecast.reaches
        assert reaches is not None
        return reaches[:, 0 if self.relative else 1]

    def wrong(self, predictions: Array, truths: Array) -> Floats:
        errors = np.abs(np.expm1(predictions - truths)) * (1 if self.relative else np.exp(truths))
        means = mean_over_readings(errors, truths)
        return np.where(np.isnan(means), np.nan, means > self.tolerance)


Rule = LabelRule | NumberRule
