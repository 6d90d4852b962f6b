"""Format 1, as today's objects. Nothing outside this file knows how it differed.

It kept only sorted scores of its calibration examples. They become made-up examples with those very scores, which give
the same thresholds and p-values. They say nothing of accepted answers, so the manifest is marked `scores_only`.
"""

from typing import Any

import numpy as np

from caveat.arrays import Array
from caveat.bundle.checked import checked_numbers, checked_positions
from caveat.bundle.manifest import Manifest

_RENAMED = {"novelty_score": "ood_score", "novelty_parts": "ood_parts"}


def upgraded_manifest(document: dict[str, Any]) -> dict[str, Any]:
    if document.get("format_version") != 1 or not isinstance(
        calibration := document.get("calibration"), dict
    ):
        return document
    renamed = {_RENAMED.get(name, name): value for name, value in calibration.items()}
    return document | {"calibration": renamed | {"scores_only": True}}


def upgraded_arrays(named: dict[str, Array], manifest: Manifest) -> dict[str, Array]:
    if manifest.format_version != 1:
        return named
    scores, ood_scores, examples = (
        _sorted(named, "scores"),
        _sorted(named, "novelty"),
        manifest.calibration.examples,
    )
    if not manifest.has_maps and len(scores) != examples:
        raise ValueError("the number of scores is not the manifest's")
    count = max(examples, len(ood_scores))

    def padded(values: Array) -> Array:
        return np.concatenate([values, np.full((count - len(values), *values.shape[1:]), np.nan)])

    if labels := len(manifest.labels):
        truths = checked_positions(named, "score_labels", examples, labels, "a label")
        own = truths[:, None] == np.arange(labels)
        forecast = {"probabilities": np.where(own, 1 - scores[:, None], scores[:, None] / (labels - 1))}
    else:
        # A depth bundle kept one quantile curve, which each photo now has for its pixels.
        targets = len(manifest.targets)
        truths = padded(
            np.tile(scores, (examples, 1)) if manifest.has_maps else scores[:, None].repeat(targets, 1)
        )
        zeros, ones = (np.broadcast_to(value, truths.shape) for value in (0.0, 1.0))
        correlation = np.broadcast_to(np.eye(targets), (count, targets, targets))
        forecast = {"location": zeros, "scale": ones, "freedom": ones, "correlation": correlation}
    rest = {"ood_scores": padded(ood_scores), "segments": np.zeros(count, int), "groups": np.arange(count)}
    return named | forecast | rest | {"truths": truths}


def _sorted(named: dict[str, Array], name: str) -> Array:
    array = checked_numbers(named, name, None)
    if array[0] < 0 or (array[1:] < array[:-1]).any():
        raise ValueError(f'"{name}" must rise from zero or more')
    return array
