"""Single examples for the report: the worst answers, and a depth model's maps as pictures."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pybase64
from matplotlib import colormaps
from matplotlib.colors import to_hex
from PIL import Image

from caveat.arrays import Floats, Integers, Pixels
from caveat.bundle.manifest import Target
from caveat.bundle.schema import ImageInput
from caveat.evaluation import Assessment
from caveat.inputs import ImageEncoder
from caveat.kinds import kind_of
from caveat.tasks.depth import resample
from caveat.tasks.results import ClassificationResult, JudgeResult
from caveat.wording import MOST_ROWS, amount, number, percent

_WORST_CASES, _WORST_MAPS = 12, 4
_THUMBNAIL_SIDE, _MAP_SIDE = 96, 280
_LONGEST_TEXT = 300


@dataclass(frozen=True)
class Case:
    name: str
    picture: str | None
    text: str | None
    cells: dict[str, str]


@dataclass(frozen=True)
class Panel:
    title: str
    picture: str
    colours: tuple[str, ...] = ()
    """Of its scale, which runs from `low` to `high` metres."""
    low: str = ""
    high: str = ""


@dataclass(frozen=True)
class Scene:
    name: str
    caption: str
    panels: list[Panel]


def worst_cases(assessment: Assessment) -> list[Case]:
    """The least probable truths; for numbers, the largest errors relative to the interval."""
    predictor, examples = (
        assessment.predictor,
        assessment.examples.take(_ranked(assessment)[:_WORST_CASES]),
    )
    results = predictor.predict(examples.inputs, assessment.options)
    span = getattr(predictor.manifest.input, "sixteen_bit_range", None)
    kind, targets = kind_of(predictor.manifest.input), predictor.manifest.targets
    return [
        Case(
            name,
            _uri(_photo(given, _THUMBNAIL_SIDE, span)) if kind.in_own_files else None,
            _opening(" | ".join(given[name] or "" for name in kind.text_fields))
            if kind.text_fields
            else None,
            _cells(truth, result, targets),
        )
        for name, given, truth, result in zip(
            examples.names, examples.inputs, examples.truths, results, strict=True
        )
    ]


def scenes(assessment: Assessment) -> list[Scene]:
    """The photos with the highest AbsRel, then the median one and the best."""
    ranked = _ranked(assessment).tolist()
    ranks = {ranked[-1]: "The best", ranked[len(ranked) // 2]: "The median"}
    ranks |= dict.fromkeys(ranked[:_WORST_MAPS], "Among the worst")
    return [_scene(assessment, row, ranks[row]) for row in ranked if row in ranks]


def _ranked(assessment: Assessment) -> Integers:
    badness = assessment.columns["badness"]
    return np.argsort(-badness, kind="stable")[: np.count_nonzero(~np.isnan(badness))]


def _cells(truth: Any, result: Any, targets: Sequence[Target]) -> dict[str, str]:
    if isinstance(result, ClassificationResult):
        chosen = result.prediction_set
        cells = {
            "truth": f"{truth} ({percent(result.probabilities[truth])})",
            "prediction": f"{result.prediction} ({percent(result.probabilities[result.prediction])})",
            "set": ", ".join(chosen) if len(chosen) <= MOST_ROWS else f"{len(chosen)} labels",
        }
    elif isinstance(result, JudgeResult):
        cells = {
            "truth": _opening(truth),
            "answer": f"{_opening(result.prediction)} ({percent(result.probability_right)})",
        }
    else:
        cells = {}
        answer = (result.prediction, result.interval.lower, result.interval.upper)
        for target, value in zip(targets, np.atleast_1d(truth), strict=True):
            middle, lower, upper = (part[target.name] if targets[1:] else part for part in answer)
            name = f"{target.name} " if targets[1:] else ""
            # Enough digits to tell the interval's ends apart.
            digits = int(np.clip(3 + np.log10(1 + abs(middle) / max(upper - lower, 1e-300)), 4, 12))
            cells[f"{name}truth"] = amount(value, target.unit, max(digits, 6))
            cells[f"{name}prediction (interval)"] = (
                f"{amount(middle, target.unit, digits)} ({number(lower, digits)} to {number(upper, digits)})"
            )
    vacuity = f"{result.vacuity:.3f}" if result.vacuity >= 0.001 else "<0.001"
    verdict = result.verdict + " (truncated)" * getattr(result, "truncated", False)
    return cells | {"vacuity": vacuity, "verdict": verdict}


def _opening(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= _LONGEST_TEXT else f"{line[:_LONGEST_TEXT]}…"


def _scene(assessment: Assessment, row: int, rank: str) -> Scene:
    examples, columns, predictor = assessment.examples, assessment.columns, assessment.predictor
    options = replace(
        assessment.options, field_of_view=examples.sizes[row].field_of_view if examples.sizes else None
    )
    result: Any = predictor.predict([examples.inputs[row]], options)[0]
    photo = _photo(examples.inputs[row], _MAP_SIDE)
    height, width = photo.shape[:2]
    # Nearest neighbours, so that a hole is not blended with a reading.
    truth = np.array(Image.fromarray(examples.truths[row]).resize((width, height), Image.Resampling.NEAREST))
    truth = np.where(truth > 0, truth, np.nan)
    prediction = resample(result.prediction, (height, width))
    reach = resample((result.interval.upper - result.interval.lower) / 2, (height, width))
    error = np.abs(prediction - truth)
    near, far = np.nanquantile([truth, prediction], [0.01, 0.99])
    largest = np.nanquantile([error, reach], 0.98)
    caption = (
        f"{rank}: AbsRel {columns['badness'][row]:.3f}, {percent(columns['covered'][row])} of pixels covered, "
        f"verdict {result.verdict}."
    )
    if predictor.manifest.camera:
        caption += f" Field of view {result.field_of_view:.3g}°."
    panels = [
        Panel("photo", _uri(photo)),
        _panel("true depth", truth, "viridis_r", near, far),
        _panel("predicted depth", prediction, "viridis_r", near, far),
        _panel("error", error, "magma", 0, largest),
        _panel("uncertainty: half the interval", reach, "magma", 0, largest),
    ]
    return Scene(examples.names[row], caption, panels)


def _panel(title: str, values: Floats, palette: str, low: float, high: float) -> Panel:
    colours = colormaps[palette].with_extremes(bad="#c8c8c8")
    pixels = np.asarray(colours((values - low) / max(high - low, 1e-9), bytes=True))[:, :, :3]
    stops = tuple(to_hex(colours(float(at))) for at in np.linspace(0, 1, 9))
    return Panel(title, _uri(pixels), stops, number(low, 2), number(high, 2))


def _photo(given: Any, side: int, span: tuple[int, int] | None = None) -> Pixels:
    """Upright and in its own proportions, `side` pixels long."""
    schema = ImageInput(height=side, width=side, channels=3, sixteen_bit_range=span)
    square, size = ImageEncoder(schema).read(given)
    height, width = (max(1, round(side * length / max(size))) for length in size)
    return np.asarray(Image.fromarray(square).resize((width, height)))


def _uri(pixels: Pixels) -> str:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=88)
    return f"data:image/jpeg;base64,{pybase64.b64encode_as_string(file.getvalue())}"
