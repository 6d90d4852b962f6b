"""The OOD score: vacuity and the distances, fused into one number."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from caveat.arrays import Array, Flags, Floats
from caveat.bundle.calibration import PartArrays
from caveat.bundle.manifest import OodPart
from caveat.bundle.ood_causes import HIGHEST_SCORE, raised
from caveat.heads.activations import softplus
from caveat.ood.distances import Distance
from caveat.ood.ranges import Ranges


@dataclass(slots=True)
class OodInputs:
    """What the score is measured on, for N inputs."""

    tensors: dict[str, Array]
    """The graph's input and outputs by name, all finite."""
    vacuity: Floats
    always_ood: Flags
    """Inputs that get the highest score whatever the rest says: an overflow, or a lens out of reach."""
    unseen: Floats
    """The `surprise` of each input's unseen values, or 0 where it has none."""


class OodScore:
    """The score that a manifest's parts describe. `arrays` holds each distance's, by its place in `parts`."""

    def __init__(self, parts: Sequence[OodPart], arrays: dict[int, PartArrays]) -> None:
        self.parts, self.arrays = tuple(parts), arrays
        self._measures = {at: _measure(parts[at], found) for at, found in arrays.items()}
        self._range_part = next((at for at, part in enumerate(parts) if part.kind == "range"), None)
        self.ranges = None if self._range_part is None else self._measures[self._range_part]
        self._fusion = np.array([(part.centre, part.spread, part.weight) for part in parts]).T

    def values(self, seen: OodInputs) -> list[Floats]:
        """Each part's own value, before it is standardised."""
        return [
            log_odds(seen.vacuity)
            if part.kind == "vacuity"
            else self._measures[at](seen.tensors[part.source])
            for at, part in enumerate(self.parts)
        ]

    def __call__(self, seen: OodInputs) -> Floats:
        values = self.values(seen)
        excess = np.zeros(1) if self._range_part is None else values[self._range_part]
        scores = raised(fuse(values, *self._fusion), seen.unseen, excess)
        scores[seen.always_ood] = HIGHEST_SCORE
        return scores


def _measure(part: OodPart, found: PartArrays) -> Distance | Ranges:
    if part.kind == "range":
        return Ranges(*found.references).ignoring(part.ignored)
    return Distance(found.references, part.neighbours, found.whitening, part.unit_length, part.ignored)


def log_odds(vacuity: Floats) -> Floats:
    """Vacuity on an unbounded scale, like a distance's."""
    return np.log((vacuity + 1e-12) / (1 - vacuity + 1e-12))


def standardisation(values: Floats) -> tuple[float, float]:
    """Centre and spread of the logistic distribution that has the median and 90% point of `values`."""
    median, high = np.quantile(values, [0.5, 0.9])
    # The floor keeps rounding noise from becoming a signal where nearly all values are equal.
    return float(median), max(float(high - median) / math.log(9), 1e-3)


def fuse(parts: Iterable[Floats], centres: Floats, spreads: Floats, weights: Floats) -> Floats:
    """One score from P parts of shape (N,); the other arguments are (P,).

    Fisher's method: softplus(z) is −log of a logistic variable's tail, so one alarming part is enough, and
    a reassuring one cannot cancel it.
    """
    return softplus((np.array(list(parts)).T - centres) / spreads) @ weights
