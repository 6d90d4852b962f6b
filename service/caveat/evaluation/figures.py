"""Error, width and coverage of labelled answers, for `caveat evaluate` and `caveat calibrate` alike."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from caveat.arrays import Floats
from caveat.bundle.answers import LabelledAnswers
from caveat.bundle.manifest import ModelSpec
from caveat.evaluation.findings import Columns
from caveat.heads.forecast import Labels, Pixels
from caveat.promises.coverage import covered, label_sets


def measure(answers: LabelledAnswers, decided: Columns) -> Columns:
    """Adds `covered`, and `badness`, which ranks the worst cases. Both are NaN without a truth."""
    forecast, truths = answers.forecast, answers.truths
    columns: Columns = decided | {"covered": covered(answers, decided["threshold"])}
    if isinstance(forecast, Labels):
        return columns | {
            "badness": -np.log(forecast.probabilities[range(len(truths)), truths]),
            "correct": ~columns["wrong"],
        }
    if not isinstance(forecast, Pixels):
        return columns | {"badness": forecast.scores(truths)}
    misses, readings = forecast.location - truths, (~np.isnan(truths)).sum(axis=1)
    pixels = {
        "badness": np.abs(np.expm1(misses)),
        "delta1": np.abs(misses) < np.log(1.25),
        "square": np.square(np.exp(forecast.location) - np.exp(truths), dtype=float),
    }
    counts = np.where(readings, readings, np.nan)
    return columns | {
        name: np.nansum(values, axis=1, dtype=float) / counts for name, values in pixels.items()
    }


def width(answers: LabelledAnswers, thresholds: Floats) -> Floats:
    """The mean size of a set, the mean width for each target, or a depth interval's median upper/lower."""
    if isinstance(forecast := answers.forecast, Labels):
        return np.array([label_sets(forecast.probabilities, thresholds).sum(axis=1).mean()])
    lower, upper = forecast.bounds(thresholds)
    if isinstance(forecast, Pixels):
        return np.array([np.exp(min(np.median((upper - lower)[answers.complete]), 60))])
    widths: Floats = (upper - lower).mean(axis=0)
    return widths


def headline(spec: ModelSpec, answers: LabelledAnswers, columns: Columns) -> dict[str, Any]:
    """By their names in `metrics.json`. `columns` may have been measured on more pixels than `answers` keeps."""
    wide = width(answers, columns["threshold"])
    forecast, truths, held = answers.forecast, answers.truths, columns["covered"]
    figures: dict[str, Any]
    if isinstance(forecast, Labels):
        by_class = {spec.labels[at]: held[truths == at].mean() for at in np.unique(truths)}
        figures = {
            "accuracy": columns["correct"].mean(),
            "mean_set_size": wide[0],
            "coverage_by_class": by_class,
        }
    elif isinstance(forecast, Pixels):
        figures = {
            "delta1": np.nanmean(columns["delta1"]),
            "abs_rel": np.nanmean(columns["badness"]),
            "rmse": np.sqrt(np.nanmean(columns["square"])),
            "median_upper_over_lower": wide[0],
        }
    else:
        rmse = np.sqrt(np.nanmean(np.square(truths - forecast.prediction), axis=0))
        figures = {"rmse": by_target(spec, rmse), "mean_width": by_target(spec, wide)}
    if "cost" in columns:
        figures["mean_cost"] = columns["cost"].mean()
    return figures | {"coverage": np.nanmean(held), "false_alarms": columns["flagged"].mean()}


def accepted(levels: Sequence[float], columns: Columns) -> dict[str, Any]:
    """For each `max_error`, the share of all examples that is accepted, and the error among those."""
    found = {
        f"{level:g}": {"share": own.mean()} | ({"error": columns["wrong"][own].mean()} if own.any() else {})
        for at, level in enumerate(levels)
        for own in [columns["accepted"][:, at]]
    }
    return {"accepted": found} if found else {}


def joined(parts: Sequence[Columns]) -> Columns:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def by_target(spec: ModelSpec, values: Floats) -> float | dict[str, float]:
    named = dict(zip([target.name for target in spec.targets], values.tolist(), strict=True))
    return named if len(named) > 1 else float(values[0])


def rounded(figures: dict[str, Any]) -> dict[str, Any]:
    """Six digits, as plain Python numbers. What overflowed becomes null."""

    def plain(value: Any) -> Any:
        if isinstance(value, float | np.floating):
            return float(f"{value:.6g}") if np.isfinite(value) else None
        return rounded(value) if isinstance(value, dict) else value

    return {name: plain(value) for name, value in figures.items()}
