"""The figures of a model of one number or of several."""

from typing import Any

import numpy as np

from caveat.arrays import Floats, Integers
from caveat.bundle.answers import LabelledAnswers
from caveat.heads.forecast import Numbers
from caveat.heads.regions import Intervals
from caveat.promises.base import Decisions, Limits
from caveat.promises.checks import Share, measure_share
from caveat.tasks.figures import metrics
from caveat.tasks.figures.base import HALF, KEPT, Columns, Evaluated, Figures, Findings, beats_baseline
from caveat.wording import number


class NumberFigures(Figures):
    def measure(self, answers: LabelledAnswers, decisions: Decisions, limits: Limits) -> Columns:
        return {"badness": answers.forecast.scores(answers.truths)}

    def width(self, answers: LabelledAnswers, decisions: Decisions) -> float:
        lower, upper = bounds(decisions)
        return float(((upper - lower) / self._plotted_units).mean())

    def headline(self, found: Evaluated) -> dict[str, Any]:
        (lower, upper), errors = bounds(found.decisions), found.answers.truths - found.decisions.prediction
        rmse = np.sqrt(np.nanmean(np.square(errors), axis=0))
        return {"rmse": self._by_target(rmse), "mean_width": self._by_target((upper - lower).mean(axis=0))}

    def findings(self, found: Evaluated) -> Findings:
        answers, columns = found.answers, found.columns
        forecast, first, units = answers.forecast, self.spec.targets[0], self._plotted_units
        assert isinstance(forecast, Numbers)
        error, off_centre = answers.truths - forecast.prediction, answers.truths - forecast.location
        known, complete, (lower, upper) = ~np.isnan(error), answers.complete, bounds(found.decisions)
        observed, calibration_error = metrics.student_calibration(
            off_centre[known], forecast.scale[known], forecast.freedom[known]
        )
        squares = np.square(error / units)[known]
        rankings = {"interval width": ((upper - lower) / units)[known], "best possible": squares}
        kept = {name: np.sqrt(metrics.kept_means(squares, rank, KEPT)) for name, rank in rankings.items()}
        correlation = np.ones((len(error), 1, 1)) if forecast.correlation is None else forecast.correlation
        nll = metrics.joint_student_nll(off_centre / forecast.scale, correlation, forecast.freedom[:, 0])
        figures = {
            "mae": self._by_target(np.nanmean(np.abs(error), axis=0)),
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

    def losses(self, found: Evaluated, confidence: float) -> dict[str, Floats]:
        truths = found.answers.truths
        spread = np.nanstd(truths, axis=0).clip(1e-300) if truths.shape[1] > 1 else 1
        return {
            "interval score": (interval_scores(found, confidence) / spread).mean(axis=1),
            "mean absolute error": (np.abs(truths - found.decisions.prediction) / spread).mean(axis=1),
        }

    def series(self, answers: LabelledAnswers) -> Floats:
        errors = answers.truths - answers.forecast.prediction
        return np.column_stack([answers.forecast.scores(answers.truths), errors])

    def vagueness(self, found: Evaluated, confidence: float) -> float:
        (lower, upper), alone = bounds(found.decisions), central_width(found.answers.truths, confidence)
        return float(((upper - lower).mean(axis=0) / alone).min())

    def amounts(self, answers: LabelledAnswers) -> list[tuple[Floats, Floats]]:
        return list(zip(answers.truths.T, answers.forecast.prediction.T, strict=True))

    def baseline(self, answers: LabelledAnswers) -> dict[str, Any]:
        truths = answers.truths
        own, constant = (
            np.square(truths - answers.forecast.prediction),
            np.square(truths - np.nanmean(truths, axis=0)),
        )
        rmse = self._by_target(np.sqrt(np.nanmean(constant, axis=0)))
        return {"baseline_rmse": rmse, **beats_baseline(own, constant, answers.groups)}

    @property
    def _plotted_units(self) -> Floats:
        """Several targets share a plot in units of their spread in training, and keep their own in the figures."""
        targets = self.spec.targets
        return np.array([target.scale for target in targets] if len(targets) > 1 else [1.0])

    def _by_target(self, values: Floats) -> float | dict[str, float]:
        named = dict(zip([target.name for target in self.spec.targets], values.tolist(), strict=True))
        return named if len(named) > 1 else float(values[0])


def bounds(decisions: Decisions) -> tuple[Floats, Floats]:
    assert isinstance(decisions.region, Intervals)
    return decisions.region.lower, decisions.region.upper


def interval_scores(found: Evaluated, confidence: float) -> Floats:
    """Gneiting and Raftery (2007): the width, and a penalty for the distance of a miss."""
    (lower, upper), truths = bounds(found.decisions), found.answers.truths
    scores: Floats = upper - lower + 2 / (1 - confidence) * np.maximum(lower - truths, truths - upper).clip(0)
    return scores


def central_width(truths: Floats, confidence: float) -> Floats:
    """Of the interval that holds that share of each column, and never 0."""
    low, high = np.nanquantile(truths, [(1 - confidence) / 2, (1 + confidence) / 2], axis=0)
    return np.asarray(np.maximum(high - low, 1e-9))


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
