"""The report's plots, as SVG whose text stays text."""

import io
import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import cycle
from typing import Any
from unicodedata import east_asian_width

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from caveat.evaluation import Assessment
from caveat.tasks.figures.base import KEPT
from caveat.tasks.figures.metrics import roc_curve
from caveat.wording import asked, number, printable

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
BLUE, RED, GREY = "#0072b2", "#d55e00", "#888888"
OTHERS = ("#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_MOST_POINTS = 500
_SIZE = (4.6, 3.4)
_STYLE = {
    # Otherwise a label with two dollar signs is set as mathematics, or fails to parse.
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "caveat",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#eeeeee",
    "legend.fontsize": 8,
}
_REFERENCE: dict[str, Any] = {"color": GREY, "linestyle": "--", "linewidth": 1}


@dataclass(frozen=True)
class Plot:
    title: str
    reading: str
    """How to read it."""
    svg: str


def plots(assessment: Assessment) -> list[Plot]:
    return [Plot(title, reading, _svg(draw, assessment)) for title, reading, draw in _contents(assessment)]


def _contents(assessment: Assessment) -> Iterator[tuple[str, str, Callable[[Axes, Assessment], None]]]:
    region, labelled = assessment.evaluator.figures.region, "dissonance" in assessment.columns
    if region:
        yield "Coverage at each confidence", "On or above the dashed line, the promise is kept.", _coverage
        yield "Width at each confidence", f"What a higher confidence costs: a larger {region}.", _width
    yield (
        "Calibration curve",
        f"The network's own {'probability for its answer' if labelled or not region else 'intervals'}, before "
        "conformal calibration. Below the dashed line it is overconfident; the promises do not depend on it.",
        _calibration,
    )
    yield (
        "Error against the share kept",
        "The error that is left if only the surest answers are used, and a person takes the rest.",
        _kept,
    )
    yield (
        "OOD p-values",
        "Flat on familiar data. Inputs to the left of the dashed line are flagged.",
        _p_values,
    )
    if assessment.unfamiliar:
        yield "OOD ROC", "Solid: the score that is served. Dotted: vacuity alone.", _roc
    if labelled:
        reading = "High vacuity: little evidence for any label. High dissonance: evidence for several."
        yield "Vacuity against dissonance", reading, _vacuity_and_dissonance


def _svg(draw: Callable[[Axes, Assessment], None], assessment: Assessment) -> str:
    file = io.StringIO()
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        # The browser draws the text, with fonts of its own.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = Figure(_SIZE, layout="constrained")
        axes = figure.subplots()
        axes.locator_params(nbins=6, steps=[1, 2, 5, 10])
        draw(axes, assessment)
        figure.savefig(file, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return file.getvalue()[file.getvalue().index("<svg") :]


def _width_of(text: str) -> int:
    """In Latin letters, of which a Chinese character takes two."""
    return sum(1 + (east_asian_width(letter) in "WF") for letter in text)


def _short(text: str, most: int = 24) -> str:
    shown = printable(text)
    most = most * len(shown) // max(_width_of(shown), 1)
    return shown if len(shown) <= most else f"{shown[: most // 2]}…{shown[1 - most // 2 :]}"


def _shares(*axes: Any) -> None:
    for axis in axes:
        axis.set_major_formatter(lambda share, _: asked(round(share, 12)))


def _amounts(axis: Any) -> None:
    """In full: an exponent or an offset would be written above the axis, and be missed."""
    axis.set_major_formatter(lambda value, _: number(value, 6))


def _legend(axes: Axes) -> None:
    """Above the plot, where it covers nothing. Two long names do not fit side by side."""
    names = axes.get_legend_handles_labels()[1]
    columns = max(1, 42 // (max(map(_width_of, names)) + 6))
    axes.figure.legend(loc="outside upper left", ncols=columns, markerscale=2, frameon=False)
    assert isinstance(axes.figure, Figure)
    axes.figure.set_figheight(_SIZE[1] + 0.17 * (math.ceil(len(names) / columns) - 1))


def _coverage(axes: Axes, assessment: Assessment) -> None:
    levels, coverages, _ = assessment.curves
    axes.plot([levels[0], 1], [levels[0], 1], **_REFERENCE)
    axes.plot(levels, coverages, "o-", color=BLUE, markersize=4)
    axes.set(xlabel="confidence asked for", ylabel="coverage")
    _shares(axes.xaxis, axes.yaxis)


def _width(axes: Axes, assessment: Assessment) -> None:
    levels, _, widths = assessment.curves
    axes.plot(levels, widths, "o-", color=BLUE, markersize=4)
    axes.set(xlabel="confidence asked for", ylabel=_short(assessment.findings.width, 40))
    _amounts(axes.yaxis)
    _shares(axes.xaxis)


def _calibration(axes: Axes, assessment: Assessment) -> None:
    axes.plot([0, 1], [0, 1], **_REFERENCE)
    axes.plot(assessment.findings.stated, assessment.findings.observed, "o-", color=BLUE, markersize=4)
    axes.set(xlabel="stated", ylabel="observed")
    _shares(axes.xaxis, axes.yaxis)


def _kept(axes: Axes, assessment: Assessment) -> None:
    *rankings, (best, floor) = assessment.findings.kept.items()
    for (name, errors), colour in zip(rankings, (BLUE, *OTHERS), strict=False):
        axes.plot(KEPT, errors, color=colour, label=f"by {name}")
    axes.plot(KEPT, floor, label=best, **_REFERENCE)
    axes.set(xlabel="share kept", ylabel=_short(assessment.findings.error, 40))
    _legend(axes)
    (_amounts if assessment.predictor.manifest.targets else _shares)(axes.yaxis)
    _shares(axes.xaxis)


def _unfamiliar(assessment: Assessment) -> Iterator[tuple[str, Any, str]]:
    """In quotes, since a legend leaves out a name that starts with an underscore."""
    for (name, found), colour in zip(assessment.unfamiliar.items(), cycle(OTHERS)):
        yield f'"{_short(name)}"', found, colour


def _p_values(axes: Axes, assessment: Assessment) -> None:
    edges = np.linspace(0, 1, 21)
    for name, found, colour in [("labelled data", assessment.columns, BLUE), *_unfamiliar(assessment)]:
        # A bin holds its upper edge, as the flag does.
        counts = np.histogram(found["p_value"] - 1e-12, edges)[0]
        axes.stairs(counts / counts.sum(), edges, color=colour, label=name, linewidth=1.5)
    axes.axvline(assessment.options.false_alarm_rate, **_REFERENCE)
    axes.set(xlabel="ood_p_value", ylabel="share of inputs")
    _legend(axes)
    _shares(axes.yaxis)


def _roc(axes: Axes, assessment: Assessment) -> None:
    for name, found, colour in _unfamiliar(assessment):
        axes.plot(*roc_curve(assessment.columns["ood_score"], found["ood_score"]), color=colour, label=name)
        axes.plot(*roc_curve(assessment.columns["vacuity"], found["vacuity"]), ":", color=colour)
    axes.plot([0, 1], [0, 1], **_REFERENCE)
    axes.set(xlabel="familiar inputs flagged", ylabel="unfamiliar inputs flagged")
    _legend(axes)
    _shares(axes.xaxis, axes.yaxis)


def _vacuity_and_dissonance(axes: Axes, assessment: Assessment) -> None:
    columns, random = assessment.columns, np.random.default_rng(0)
    right, wrong = (
        {name: columns[name][own] for name in ("vacuity", "dissonance")}
        for own in (columns["correct"], ~columns["correct"])
    )
    for name, found, colour in [("right", right, BLUE), ("wrong", wrong, RED), *_unfamiliar(assessment)]:
        drawn = random.permutation(len(found["vacuity"]))[:_MOST_POINTS]
        vacuity, dissonance = found["vacuity"][drawn], found["dissonance"][drawn]
        axes.plot(vacuity, dissonance, ".", color=colour, markersize=6, alpha=0.55, mew=0, label=name)
    if columns["vacuity"].min() < 0.01 * columns["vacuity"].max():
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(numticks=6))
        # The logarithmic axis's own labels are written as mathematics.
        axes.xaxis.set(major_formatter="{x:g}", minor_formatter=NullFormatter())
    axes.set(xlabel="vacuity", ylabel="dissonance")
    _legend(axes)
