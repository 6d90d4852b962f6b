"""A closer look at a depth model, on a sample of each photo's pixels."""

from typing import Any

import numpy as np

from caveat.arrays import Floats, Integers
from caveat.bundle.answers import LabelledAnswers
from caveat.bundle.manifest import ModelSpec
from caveat.evaluation import metrics
from caveat.evaluation.findings import KEPT, Columns, Findings
from caveat.evaluation.numbers import surest_half_ratio
from caveat.heads.forecast import BANDS, DISTANCES, Pixels, band_of
from caveat.promises.checks import Share, measure_share


def findings(spec: ModelSpec, answers: LabelledAnswers, thresholds: Floats, columns: Columns) -> Findings:
    read = answers[answers.complete]
    forecast = read.forecast
    assert isinstance(forecast, Pixels)
    bounds = forecast.bounds(thresholds[answers.complete] if len(thresholds) > 1 else thresholds)
    logs, location, scale, freedom, lower, upper = (
        values.ravel().astype(float)
        for values in (read.truths, forecast.location, forecast.scale, forecast.freedom, *bounds)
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
