"""What `caveat demo` sends, and what it shows of the answers."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from caveat import wording
from caveat.arrays import Floats
from caveat.bundle.schema import NumberFeature, TableInput
from caveat.datasets.examples import Examples
from caveat.demo.replay import Replay
from caveat.engine.predictor import Predictor
from caveat.evaluation.report.plots import BLUE, GREY, RED
from caveat.files.writing import replacing
from caveat.tasks.depth import resample

INPUTS, CHANGE_AT, MISTAKE_AT, WEAKER_BY = 4000, 1200, 3500, 12.0
LIMIT = {"max_error": 0.2, "tolerance": 8}
STORY = (
    f"Made-up mixes of concrete. At most {LIMIT['max_error']:.0%} of the accepted answers may miss by over "
    f"{LIMIT['tolerance']} MPa.\nAfter {CHANGE_AT:,} mixes a new cement makes each {WEAKER_BY:g} MPa weaker. "
    f"After {MISTAKE_AT:,} the laboratory starts\nto report in kgf/cm² by mistake.\n"
)
_KGF_IN_AN_MPA = 10.197
_WINDOW = 200


def weaker_cement(concrete: Predictor) -> Examples:
    """Made up: familiar mixes whose strength is as the model expects, until a new cement makes them all weaker."""
    schema, usual, random = concrete.manifest.input, concrete.manifest.example, np.random.default_rng(0)
    assert isinstance(schema, TableInput) and usual is not None
    features = [feature for feature in schema.features if isinstance(feature, NumberFeature)]
    middle, spread, low, high = np.array(
        [(usual[f.name], f.scale, f.minimum, f.maximum) for f in features], float
    ).T
    drawn = random.normal(middle, 0.25 * spread, (3 * INPUTS, len(features))).clip(low, high).round(1)
    rows = [dict(zip((feature.name for feature in features), mix, strict=True)) for mix in drawn.tolist()]
    familiar: list[Any] = [
        pair for pair in zip(rows, concrete.predict(rows), strict=True) if not pair[1].ood
    ][:INPUTS]
    lower, upper = np.array([(result.interval.lower, result.interval.upper) for _, result in familiar]).T
    # A normal distribution with 90% of it inside the interval.
    truths = random.normal((lower + upper) / 2, (upper - lower) / 3.29) - WEAKER_BY * (
        np.arange(len(lower)) >= CHANGE_AT
    )
    return Examples([row for row, _ in familiar], truths.tolist(), [""] * len(truths))


def as_reported(stream: Examples) -> Examples:
    factors = np.where(np.arange(len(stream)) < MISTAKE_AT, 1, _KGF_IN_AN_MPA)
    return replace(stream, truths=(factors * stream.truths).tolist())


def _outcome(result: Any, truth: Any, confidence: float) -> dict[str, float]:
    if isinstance(truth, str):
        labels = result.prediction_set
        return {"coverage": truth in labels, "flagged": result.ood, "mean set size": len(labels)}
    lower, upper = result.interval.lower, result.interval.upper
    if isinstance(lower, np.ndarray):
        lower, upper = (resample(end, truth.shape)[truth > 0] for end in (lower, upper))
        truth = truth[truth > 0]
    miss = np.maximum(lower - truth, truth - upper).clip(0)
    score = np.mean(upper - lower + 2 / (1 - confidence) * miss)
    return {"coverage": np.mean(miss == 0), "flagged": result.ood, "interval score": score}


def _outcomes(results: list[Any], truths: Any, confidence: float) -> dict[str, Floats]:
    each = [_outcome(result, truth, confidence) for result, truth in zip(results, truths, strict=True)]
    return {name: np.array([own[name] for own in each], float) for name in each[0]}


def show(found: Replay, alone: list[Any], stream: Examples, confidence: float, plot: Path) -> str:
    """Writes the plot, and returns the figures. `alone` are the results of the bundle as it was."""
    left, repaired = (_outcomes(results, stream.truths, confidence) for results in (alone, found.results))
    figure, window = Figure((8, 3.2), layout="constrained"), min(_WINDOW, 1 + len(stream) // 10)
    axes, counts = figure.subplots(), np.arange(window, len(stream) + 1)
    for label, outcomes, colour in [("left alone", left, GREY), ("with caveat repair", repaired, BLUE)]:
        axes.plot(
            counts,
            np.convolve(outcomes["coverage"], np.ones(window) / window, "valid"),
            color=colour,
            label=label,
        )
    axes.axhline(confidence, color="black", linestyle="--", linewidth=0.8, label="promised")
    axes.plot(found.broken, [1.04] * len(found.broken), "v", color=RED, label="broken")
    axes.plot(found.repaired, [0.03] * len(found.repaired), "^", color=BLUE, label="repaired")
    axes.plot(found.held, [0.03] * len(found.held), "s", color=GREY, label="held")
    axes.set(xlabel="inputs", ylabel=f"coverage of the last {window}", ylim=(0, 1.08))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=6, frameon=False)
    with replacing(plot) as file:
        figure.savefig(file, format="png", dpi=110, metadata={"Software": None})
    rows = [(name, _mean(name, left[name]), _mean(name, repaired[name])) for name in left]
    if found.repaired and (first := found.repaired[0]) < len(stream):
        since = (_mean("coverage", each["coverage"][first:]) for each in (left, repaired))
        rows.append(("coverage since the first repair", next(since), next(since)))
    return wording.page(
        [f"Over all {len(stream):,} inputs, plotted in {plot}:"], [("", "left alone", "repaired"), *rows]
    )


def _mean(name: str, values: Floats) -> str:
    return (wording.percent if name in ("coverage", "flagged") else wording.number)(values.mean())
