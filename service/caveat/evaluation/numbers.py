"""A closer look at a model of one number or of several."""

import numpy as np

from caveat.arrays import Floats, Integers
from caveat.bundle.answers import LabelledAnswers
from caveat.bundle.manifest import ModelSpec
from caveat.evaluation import metrics
from caveat.evaluation.figures import by_target
from caveat.evaluation.findings import HALF, KEPT, Columns, Findings
from caveat.evaluation.wording import number
from caveat.heads.forecast import Numbers
from caveat.promises.checks import Share, measure_share


def plotted_units(spec: ModelSpec) -> Floats:
    """Several targets share a plot in units of their spread in training, and keep their own in the figures."""
    return np.array([target.scale for target in spec.targets] if len(spec.targets) > 1 else [1.0])


def findings(spec: ModelSpec, answers: LabelledAnswers, thresholds: Floats, columns: Columns) -> Findings:
    forecast, first, units = answers.forecast, spec.targets[0], plotted_units(spec)
    assert isinstance(forecast, Numbers)
    error, off_centre = answers.truths - forecast.prediction, answers.truths - forecast.location
    known, complete, (lower, upper) = ~np.isnan(error), answers.complete, forecast.bounds(thresholds)
    observed, calibration_error = metrics.student_calibration(
        off_centre[known], forecast.scale[known], forecast.freedom[known]
    )
    squares = np.square(error / units)[known]
    rankings = {"interval width": ((upper - lower) / units)[known], "best possible": squares}
    kept = {name: np.sqrt(metrics.kept_means(squares, rank, KEPT)) for name, rank in rankings.items()}
    correlation = np.ones((len(error), 1, 1)) if forecast.correlation is None else forecast.correlation
    nll = metrics.joint_student_nll(off_centre / forecast.scale, correlation, forecast.freedom[:, 0])
    figures = {
        "mae": by_target(spec, np.nanmean(np.abs(error), axis=0)),
        "surest_half_rmse_ratio": surest_half_ratio(kept["interval width"]),
        "nll": (nll + (known * np.log(forecast.scale)).sum(axis=1))[known.any(axis=1)].mean(),
        "calibration_error": calibration_error,
    }
    slices = _by_prediction(
        forecast.prediction[complete, 0], columns["covered"][complete], answers.groups[complete]
    )
    unit = "standard deviations" if len(units) > 1 else first.unit or first.name
    axes = f"predicted {first.name}", f"mean width ({unit})", f"RMSE ({unit})"
    return Findings(figures, slices, metrics.LEVELS, observed, kept, *axes)


def surest_half_ratio(kept: Floats) -> float:
    return float(kept[HALF] / kept[-1]) if kept[-1] else 1.0


def _by_prediction(predictions: Floats, covered: Floats, groups: Integers) -> dict[str, Share]:
    """Coverage in each fifth of the predictions, the lowest first."""
    fifths = np.array_split(np.argsort(predictions), min(5, len(predictions)))
    return {
        f"{place}: {number(predictions[own[0]], 3)} to {number(predictions[own[-1]], 3)}": measure_share(
            covered[own], groups[own]
        )
        for place, own in enumerate(fifths, 1)
    }
