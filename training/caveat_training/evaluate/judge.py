"""What each task's judge is given, and what it finds."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from caveat.arrays import Array, Floats, Integers
from caveat.predictor import Predictor
from caveat.tasks import Options
from caveat_training.evaluate.sampling import Share

Columns = dict[str, Array]
"""Arrays by name, each with a row for each example."""

KEPT = np.arange(1, 21) / 20
HALF = 9
"""Where one half stands in `KEPT`."""
_CONFIDENCES = (0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.98, 0.99)


@dataclass(frozen=True)
class Findings:
    figures: dict[str, Any]
    """The task's own headline figures, by their names in `metrics.json`."""
    slices: dict[str, Share]
    """Coverage by class, by distance or by predicted value."""
    stated: Floats
    observed: Floats
    """The calibration curve of the network's own distribution, before conformal calibration."""
    coverages: Floats
    widths: Floats
    """At each of the judge's `confidences`."""
    kept: dict[str, Floats]
    """The error over each share in `KEPT`, by what the examples were ranked on."""


class Judge(ABC):
    """Boils each batch down to a few numbers an example, so that no input or map is kept."""

    # For a reader: what covers the truth, and what is on the plots' axes.
    promise = "interval"
    sliced_by: str
    width: str
    error: str

    def __init__(self, predictor: Predictor, options: Options, count: int) -> None:
        self.predictor, self.options, self.count = predictor, options, count
        supported = (level for level in _CONFIDENCES if level <= predictor.max_confidence)
        self.confidences = sorted({*supported, options.confidence})
        self.thresholds = [predictor.options(level).threshold for level in self.confidences]

    def sizes(self, truths: Sequence[Any]) -> list[tuple[int, int]]:
        """The size of map to ask for, for each input."""
        return []

    def traits(self, opinion: Any) -> Columns:
        """Those of `columns` that the report also wants of inputs with no truth."""
        return {}

    @abstractmethod
    def columns(self, opinion: Any, results: Sequence[Any], truths: Sequence[Any]) -> Columns:
        """With `covered`, from 0 to 1, and `badness`, which ranks the worst cases. NaN without a truth."""

    @abstractmethod
    def findings(self, columns: Columns, groups: Integers) -> Findings: ...


def field_of(results: Sequence[Any], name: str) -> Array:
    return np.array([getattr(result, name) for result in results])
