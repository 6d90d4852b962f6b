"""What is measured of labels, of numbers and of depth alike."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from caveat.arrays import Array, Floats, Integers
from caveat.bundle.answers import LabelledAnswers
from caveat.bundle.manifest import ModelSpec
from caveat.heads.rows import Rows
from caveat.promises.base import Decisions, Limits, Outcomes
from caveat.promises.checks import Share

Columns = dict[str, Array]
"""Arrays by name, each with a row for each example."""

KEPT = np.arange(1, 21) / 20
HALF = 9
"""Where one half stands in `KEPT`."""
MOST_PAIRED = 600
# In standard errors: a model that learned nothing is this far ahead once in twenty times.
_LEAD = 1.645


@dataclass
class Evaluated(Rows):
    """Labelled answers and what the promises make of them. For depth the first two keep a sample of the pixels."""

    answers: LabelledAnswers
    decisions: Decisions
    outcomes: dict[str, Outcomes]
    at_levels: dict[float, Outcomes]
    """Of the accepted answers' error, at each `max_error` that is tried."""
    columns: Columns
    """`covered`, `flagged`, `p_value`, and those of `Figures.measure`."""


@dataclass(frozen=True)
class Findings:
    figures: dict[str, Any]
    """Beyond the headline ones, by their names in `metrics.json`."""
    slices: dict[str, Share]
    """Coverage by class, by distance or by predicted value."""
    stated: Floats
    observed: Floats
    """The calibration curve of the network's own distribution, before conformal calibration."""
    kept: dict[str, Floats]
    """The error over each share in `KEPT`, by what the examples were ranked on."""
    # For a reader: what is on the plots' axes.
    sliced_by: str
    width: str
    error: str


class Figures(ABC):
    region: ClassVar[str] = "interval"
    """Empty for a model that promises no coverage."""
    levels: ClassVar[tuple[float, ...]] = (0.01, 0.02, 0.05, 0.1)
    """The values of `max_error` that a summary shows."""
    examples: ClassVar[str] = "{count} examples"
    constant: ClassVar[str] = "the mean"
    """What a model that ignores its input would answer."""

    def __init__(self, spec: ModelSpec) -> None:
        self.spec = spec

    @abstractmethod
    def measure(self, answers: LabelledAnswers, decisions: Decisions, limits: Limits) -> Columns:
        """At least `badness`, which ranks the worst cases and is NaN without a truth."""

    def of_opinion(self, opinion: Any) -> Columns:
        """What is plotted of familiar and unfamiliar inputs alike."""
        return {}

    @abstractmethod
    def width(self, answers: LabelledAnswers, decisions: Decisions) -> float:
        """The size of the sets or intervals, in the unit of `Findings.width`."""

    @abstractmethod
    def headline(self, found: Evaluated) -> dict[str, Any]:
        """By their names in `metrics.json`."""

    def at_level(self, level: float, calibration: LabelledAnswers, found: Evaluated) -> dict[str, Any]:
        """What is shown beside the share that is accepted at one `max_error`."""
        return {}

    @abstractmethod
    def findings(self, found: Evaluated) -> Findings: ...

    @abstractmethod
    def losses(self, found: Evaluated, confidence: float) -> dict[str, Floats]:
        """Each example's. The first is a proper score, which a model cannot win by being too sure or too vague."""

    @abstractmethod
    def series(self, answers: LabelledAnswers) -> Floats:
        """(N, S): what moves when the model goes wrong, in either size or direction."""

    @abstractmethod
    def vagueness(self, found: Evaluated, confidence: float) -> float:
        """The size of the sets or intervals, over what the truths alone would give."""

    def amounts(self, answers: LabelledAnswers) -> list[tuple[Floats, Floats]]:
        """For each target that has a unit, each example's truth and prediction in that unit."""
        return []

    def agreements(self, answers: LabelledAnswers) -> Iterator[tuple[Floats, Array]]:
        """For each target: (M, M), positive where two examples are ordered as their truths are, and those truths."""
        for truths, predictions in self.amounts(answers):
            rows = np.flatnonzero(~np.isnan(truths))[-MOST_PAIRED:]
            own, said = truths[rows], predictions[rows]
            yield np.subtract.outer(own, own) * np.subtract.outer(said, said), own

    def baseline(self, answers: LabelledAnswers) -> dict[str, Any]:
        """The figures of the best constant for these very examples, by their names in `metrics.json`."""
        return {}


def beats_baseline(own: Floats, constant: Floats, groups: Integers) -> dict[str, bool]:
    """From both's losses, (N,) or (N, T). Left out where the truths are all alike."""
    if not (np.nansum(constant, axis=0) > 0).all():
        return {}
    places = np.unique(groups, return_inverse=True)[1]
    gains = np.nan_to_num(constant - own).reshape(len(groups), -1).T
    noises = [np.linalg.norm(np.bincount(places, gain - gain.mean())) for gain in gains]
    return {"beats_baseline": bool((gains.sum(axis=1) > _LEAD * np.array(noises)).all())}
