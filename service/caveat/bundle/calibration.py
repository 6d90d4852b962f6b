"""`calibration.npz`: the arrays behind the two promises."""

import io
from dataclasses import dataclass
from typing import Self

import numpy as np

from caveat.arrays import Array, Floats, Integers
from caveat.bundle.manifest import Manifest


@dataclass(frozen=True)
class PartArrays:
    """What one distance of the OOD score measures against: (M, R) points, and an (F, R) whitening."""

    references: Floats
    whitening: Floats | None = None


@dataclass(frozen=True)
class CalibrationArrays:
    scores: Floats
    """Conformal scores, sorted. For depth, their quantile curve."""
    score_labels: Integers | None
    """For a classifier, the true label behind each score."""
    novelty: Floats
    """OOD scores of familiar inputs, sorted."""
    parts: dict[int, PartArrays]
    """By the position of the distance among the manifest's `novelty_parts`."""

    def to_bytes(self) -> bytes:
        named = {"scores": self.scores, "score_labels": self.score_labels, "novelty": self.novelty}
        for at, part in self.parts.items():
            named |= {f"references_{at}": part.references, f"whitening_{at}": part.whitening}
        file = io.BytesIO()
        np.savez(file, allow_pickle=False, **{name: a for name, a in named.items() if a is not None})
        return file.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes, manifest: Manifest) -> Self:
        """Raises ValueError where the arrays do not suit the manifest."""
        with np.load(io.BytesIO(content), allow_pickle=False) as file:
            named = dict(file)
        scores, labels = _sorted(named, "scores"), None
        if manifest.task != "depth" and len(scores) != manifest.calibration.examples:
            raise ValueError("the number of scores is not the manifest's")
        if manifest.labels:
            labels = _numbers(named, "score_labels", 1)
            if labels.shape != scores.shape or not np.isin(labels, range(len(manifest.labels))).all():
                raise ValueError('"score_labels" must name a label for each score')
        parts = {
            at: _part(named, at, part.neighbours)
            for at, part in enumerate(manifest.calibration.novelty_parts)
            if part.kind == "distance"
        }
        return cls(scores, labels, _sorted(named, "novelty"), parts)


def _numbers(named: dict[str, Array], name: str, axes: int) -> Array:
    if name not in named:
        raise ValueError(f'the array "{name}" is absent')
    array = named[name]
    if array.ndim != axes or not array.size or array.dtype.kind not in "fiu" or not np.isfinite(array).all():
        raise ValueError(f'"{name}" must be a {axes}-dimensional array of finite numbers')
    return array


def _sorted(named: dict[str, Array], name: str) -> Array:
    array = _numbers(named, name, 1)
    if array[0] < 0 or (array[1:] < array[:-1]).any():
        raise ValueError(f'"{name}" must rise from zero or more')
    return array


def _part(named: dict[str, Array], at: int, neighbours: int) -> PartArrays:
    references = _numbers(named, f"references_{at}", 2)
    whitening = _numbers(named, f"whitening_{at}", 2) if f"whitening_{at}" in named else None
    if len(references) < neighbours:
        raise ValueError(f'"references_{at}" has fewer than {neighbours} points')
    if whitening is not None and whitening.shape[1] != references.shape[1]:
        raise ValueError(f'"whitening_{at}" and "references_{at}" differ in width')
    return PartArrays(references, whitening)
