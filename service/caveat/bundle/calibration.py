"""`calibration.npz`: the examples that the promises are fitted to, and the points of the OOD distances."""

import io
from dataclasses import dataclass
from typing import Self

import numpy as np

from caveat.arrays import Array, Floats
from caveat.bundle.answers import LabelledAnswers
from caveat.bundle.checked import checked_numbers, checked_positions
from caveat.bundle.format_1 import upgraded_arrays
from caveat.bundle.manifest import Manifest, OodPart
from caveat.heads.amounts import Amounts
from caveat.heads.forecast import Forecast, Labels, Numbers, Pixels
from caveat.heads.judged import Judged


@dataclass(frozen=True)
class PartArrays:
    """What one distance of the OOD score measures against: (M, R) points, and an (F, R) whitening.

    A range keeps its three rows as the points.
    """

    references: Floats
    whitening: Floats | None = None


@dataclass(frozen=True)
class CalibrationArrays:
    examples: LabelledAnswers
    parts: dict[int, PartArrays]
    """By the position of the distance among the manifest's `ood_parts`."""

    def to_bytes(self) -> bytes:
        named = vars(self.examples) | vars(self.examples.forecast) | {"forecast": None}
        for at, part in self.parts.items():
            named |= {f"references_{at}": part.references, f"whitening_{at}": part.whitening}
        file = io.BytesIO()
        np.savez(file, allow_pickle=False, **{name: a for name, a in named.items() if a is not None})
        return file.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes, manifest: Manifest) -> Self:
        """Raises ValueError where the arrays do not suit the manifest."""
        with np.load(io.BytesIO(content), allow_pickle=False) as file:
            named = upgraded_arrays(dict(file), manifest)
        parts = {
            at: _part(named, at, part)
            for at, part in enumerate(manifest.calibration.ood_parts)
            if part.kind != "vacuity"
        }
        return cls(_answers(named, manifest), parts)


def _answers(named: dict[str, Array], manifest: Manifest) -> LabelledAnswers:
    ood_scores = checked_numbers(named, "ood_scores", None, gaps=True)
    count, targets = len(ood_scores), len(manifest.targets)
    forecast: Forecast
    if manifest.judges:
        codes = len(manifest.labels) + 1
        truths = checked_positions(named, "truths", count, codes + 1, "a label")
        forecast = Judged(
            checked_positions(named, "prediction", count, codes, "a label"),
            *(checked_numbers(named, name, count) for name in ("doubts", "stated_doubts")),
        )
        if not ((forecast.doubts > 0) & (forecast.doubts < 1)).all():
            raise ValueError('"doubts" must lie between 0 and 1')
    elif manifest.labels:
        truths = checked_positions(named, "truths", count, len(manifest.labels), "a label")
        forecast = Labels(checked_numbers(named, "probabilities", count, len(manifest.labels)))
        if not ((forecast.probabilities >= 0) & (forecast.probabilities <= 1)).all():
            raise ValueError('"probabilities" must lie between 0 and 1')
        if "predicted" in named:
            forecast.predicted = checked_positions(named, "predicted", count, len(manifest.labels), "a label")
    else:
        truths = checked_numbers(named, "truths", count, None if manifest.has_maps else targets, gaps=True)
        forecast = (Pixels if manifest.has_maps else Numbers)(
            *(checked_numbers(named, name, *truths.shape) for name in ("location", "scale", "freedom"))
        )
        if isinstance(forecast, Pixels) and "reaches" in named:
            forecast.reaches = checked_numbers(named, "reaches", count, 2)
        if targets > 1:
            forecast.correlation = checked_numbers(named, "correlation", count, targets, targets)
        if min(forecast.scale.min(), forecast.freedom.min()) <= 0:
            raise ValueError('"scale" and "freedom" must be positive')
        if manifest.interval == "skewed":
            names = ("mean", "below", "above", "least", "most")
            forecast = Amounts(
                **vars(forecast) | {n: checked_numbers(named, n, *truths.shape) for n in names}
            )
            if min(forecast.below.min(), forecast.above.min()) <= 0:
                raise ValueError('"below" and "above" must be positive')
    segments = checked_positions(named, "segments", count, manifest.calibration.segment_count, "a segment")
    answers = LabelledAnswers(forecast, truths, ood_scores, segments, checked_numbers(named, "groups", count))
    if answers.complete.sum() != manifest.calibration.examples:
        raise ValueError("the number of examples with a truth is not the manifest's")
    return answers


def _part(named: dict[str, Array], at: int, part: OodPart) -> PartArrays:
    references = checked_numbers(named, f"references_{at}", None, None)
    whitening = checked_numbers(named, f"whitening_{at}", None, None) if f"whitening_{at}" in named else None
    if part.kind == "range" and (len(references) != 3 or whitening is not None):
        raise ValueError(f'"references_{at}" must hold the least values, the greatest and the zeros')
    if len(references) < part.neighbours:
        raise ValueError(f'"references_{at}" has fewer than {part.neighbours} points')
    if max(part.ignored, default=0) >= references.shape[1]:
        raise ValueError(f'"references_{at}" lacks a column that the manifest ignores')
    if whitening is not None and whitening.shape[1] != references.shape[1]:
        raise ValueError(f'"whitening_{at}" and "references_{at}" differ in width')
    return PartArrays(references, whitening)
