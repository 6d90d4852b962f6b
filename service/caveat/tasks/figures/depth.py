"""The figures of a depth model. Errors count every pixel; whatever ranks pixels rests on a sample of them."""

from typing import Any

import numpy as np

from caveat.arrays import Floats, Integers
from caveat.bundle.answers import LabelledAnswers
from caveat.heads.forecast import BANDS, DISTANCES, Pixels, band_of
from caveat.heads.regions import mean_over_readings
from caveat.promises.base import Decisions, Limits
from caveat.promises.checks import Share, measure_share
from caveat.tasks.figures import metrics
from caveat.tasks.figures.base import KEPT, Columns, Evaluated, Figures, Findings
from caveat.tasks.figures.numbers import bounds, central_width, interval_scores, surest_half_ratio


class DepthFigures(Figures):
    examples = "the pixels of {count} photos"

    def measure(self, answers: LabelledAnswers, decisions: Decisions, limits: Limits) -> Columns:
        misses = decisions.prediction - answers.truths
        pixels = {
            "badness": np.abs(np.expm1(misses)),
            "delta1": np.abs(misses) < np.log(1.25),
            "square": np.square(np.exp(decisions.prediction) - np.exp(answers.truths), dtype=float),
        }
        return {name: mean_over_readings(values, answers.truths) for name, values in pixels.items()}

    def width(self, answers: LabelledAnswers, decisions: Decisions) -> float:
        lower, upper = bounds(decisions)
        return float(np.exp(min(np.median((upper - lower)[answers.complete]), 60)))

    def headline(self, found: Evaluated) -> dict[str, Any]:
        return {
            "delta1": np.nanmean(found.columns["delta1"]),
            "abs_rel": np.nanmean(found.columns["badness"]),
            "rmse": np.sqrt(np.nanmean(found.columns["square"])),
            "median_upper_over_lower": self.width(found.answers, found.decisions),
        }

    def findings(self, found: Evaluated) -> Findings:
        found = found[found.answers.complete]
        read, forecast, ends = found.answers, found.answers.forecast, bounds(found.decisions)
        assert isinstance(forecast, Pixels)
        logs, location, scale, freedom, lower, upper = (
            values.ravel().astype(float)
            for values in (read.truths, forecast.location, forecast.scale, forecast.freedom, *ends)
        )
        observed, calibration_error = metrics.student_calibration(logs - location, scale, freedom)
        squares = np.square(np.exp(logs) - np.exp(location))
        rankings = {"interval width": np.exp(upper.clip(max=60)) - np.exp(lower), "best possible": squares}
        kept = {name: np.sqrt(metrics.kept_means(squares, rank, KEPT)) for name, rank in rankings.items()}
        photos = np.arange(len(read)).repeat(read.truths.shape[1])
        slices = _by_distance(logs, (lower <= logs) & (logs <= upper), photos, read.groups)
        figures = {
            "surest_half_rmse_ratio": surest_half_ratio(kept["interval width"]),
            # The density of metres is that of log metres over the depth.
            "nll": (metrics.student_nll(logs - location, scale, freedom) + logs).mean(),
            "calibration_error": calibration_error,
            "coverage_by_distance": {span: share.value for span, share in slices.items()},
        }
        return Findings(
            figures, slices, metrics.LEVELS, observed, kept, "distance", "median upper/lower", "RMSE (m)"
        )

    def losses(self, found: Evaluated, confidence: float) -> dict[str, Floats]:
        scores = interval_scores(found, confidence).mean(axis=1)
        return {"interval score of log depth": scores, "AbsRel": found.columns["badness"]}

    def series(self, answers: LabelledAnswers) -> Floats:
        pixels = answers.forecast.scores(answers.truths), answers.truths - answers.forecast.prediction
        return np.asarray(np.median(pixels, axis=2).T, float)

    def vagueness(self, found: Evaluated, confidence: float) -> float:
        alone = central_width(found.answers.truths.ravel(), confidence)
        return float(np.log(self.width(found.answers, found.decisions)) / alone)

    def amounts(self, answers: LabelledAnswers) -> list[tuple[Floats, Floats]]:
        """A photo's is its median depth."""
        truths, predictions = np.exp(np.median([answers.truths, answers.forecast.prediction], axis=2))
        return [(truths, predictions)]


def _by_distance(logs: Floats, covered: Any, photos: Integers, groups: Integers) -> dict[str, Share]:
    """Coverage between round true distances, leaving out a span with under a thousandth of the pixels."""
    spans = band_of(logs).clip(1, BANDS - 2)
    return {
        f"{DISTANCES[span - 1]:g}-{DISTANCES[span]:g} m": measure_share(
            covered[own], groups[photos[own]], photos[own]
        )
        for span in np.unique(spans)
        if (own := spans == span).mean() >= 1e-3
    }
