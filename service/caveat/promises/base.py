"""What every promise is, and the arrays that pass between the promises."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from caveat.arrays import Array, Flags, Floats, Integers
from caveat.bundle.answers import LabelledAnswers
from caveat.bundle.manifest import Manifest
from caveat.errors import InputError
from caveat.heads.forecast import Forecast
from caveat.heads.regions import NO_LABEL, Region
from caveat.heads.rows import Rows
from caveat.promises.rules import Rule

Fitted = TypeVar("Fitted")
_UNSET: Any = None
NO_PART = -2
"""In place of a label's or a segment's position, for an answer that counts only in the total."""
NEW_LABELS, OTHER_VALUES = "(new label)", "(other values)"


@dataclass(frozen=True, eq=False)
class Limits:
    """What one request asks to be promised. An array has a share for each label, and NaN where none is given."""

    confidence: float
    false_alarm_rate: float
    rule: Rule | None = None
    max_error: float | Floats | None = None
    max_missed: Floats | None = None

    def error_limits(self, predictions: Array) -> Floats:
        """The `max_error` under which each prediction would be accepted, or NaN."""
        if isinstance(self.max_error, np.ndarray):
            # A judge may be given an answer that is no label, and no limit names that.
            return np.append(self.max_error, np.nan)[predictions]
        return np.full(len(predictions), self.max_error or np.nan)


class Answers(Protocol):
    """What the model says of N inputs, before any promise has decided anything."""

    forecast: Forecast
    ood_scores: Floats
    segments: Integers


@dataclass
class ModelAnswers(Rows):
    forecast: Forecast
    ood_scores: Floats
    segments: Integers


@dataclass
class Decisions(Rows):
    """What N responses say, as arrays. Each promise fills in its own part, or narrows `accepted`."""

    prediction: Array
    """(N,) positions of labels, or (N, T) numbers."""
    segments: Integers
    accepted: Flags
    flagged: Flags = _UNSET
    p_values: Floats = _UNSET
    region: Region = _UNSET
    thresholds: Floats = _UNSET
    """That the region was made with. A record keeps none."""


@dataclass
class TruthArrays(Rows):
    values: Array
    """As a forecast scores them. `NO_LABEL` or NaN for a foreign input, and `NO_LABEL` for a new label."""
    foreign: Flags

    @property
    def familiar(self) -> Flags:
        """Those that are of the kind that the model was calibrated on."""
        return ~self.foreign & (self.values != NO_LABEL if self.values.ndim == 1 else True)


class Part(NamedTuple):
    """The answers for which a promise is made apart: those of a label, or of a segment. With neither, all."""

    label: int = NO_PART
    segment: int = NO_PART

    def names(self, manifest: Manifest) -> tuple[str | None, str | None]:
        return (
            None if self.label == NO_PART else (*manifest.labels, NEW_LABELS)[self.label],
            None if self.segment == NO_PART else segment_names(manifest)[self.segment],
        )


TOTAL = Part()


@dataclass
class Outcomes(Rows):
    """What N answers and their truths say of one promise."""

    misses: Floats
    """From 0 to 1. NaN for an answer that does not count."""
    promised: Floats
    """The share of misses that its request was promised. NaN where the miss is only shown."""
    on_average: Flags
    """Whether that holds on average over calibration draws, so that this bundle's own draw may excuse some."""
    labels: Integers
    segments: Integers

    @classmethod
    def of(
        cls,
        misses: Array,
        counted: Flags,
        promised: Floats | float,
        on_average: Flags | bool,
        labels: Integers | int = NO_PART,
    ) -> "Outcomes":
        shares, averaged, own_labels, own_segments = (
            np.full(len(misses), each) for each in (promised, on_average, labels, NO_PART)
        )
        return cls(np.where(counted, misses, np.nan), shares, averaged, own_labels, own_segments)

    @property
    def checked(self) -> Flags:
        """The answers that count, and were promised something."""
        return ~np.isnan(self.misses + self.promised)

    def parts(self) -> Iterator[tuple[Part, Integers]]:
        """The total and then each part, with the rows that count in it and were promised something."""
        rows = np.flatnonzero(self.checked)
        if len(rows):
            yield TOTAL, rows
        for name, column in (("label", self.labels[rows]), ("segment", self.segments[rows])):
            for at in np.unique(column[column != NO_PART]).tolist():
                yield Part(**{name: at}), rows[column == at]


class Promise(ABC, Generic[Fitted]):
    """One bundle's promise. `Fitted` is its thresholds for one request's limits, as plain data."""

    name: ClassVar[str]
    """In `/promises`, the metrics and `metrics.json`."""
    title: ClassVar[str]
    """As in "the ... promise holds"."""
    finding: ClassVar[str]
    """A clause with {observed}, {count} and {promised}. It may use {region} and {examples}, the task's words."""
    counts_hits: ClassVar[bool] = False
    """Whether people are shown the share that is not missed."""
    by_segment: ClassVar[bool] = False
    """Whether it is also made within each segment."""
    suspends: ClassVar[bool] = False
    """Whether it is about accepted answers, so that it `guards` some."""
    misses_accepted: ClassVar[int] = -1
    """1 if accepted answers are missed more often than the others, -1 if less often, 0 if only they count."""

    def __init__(self, manifest: Manifest, answers: LabelledAnswers) -> None:
        self.manifest, self.answers = manifest, answers

    @abstractmethod
    def fit(self, limits: Limits, so_far: Callable[[], Decisions]) -> Fitted:
        """`so_far` gives what the promises before this one decide for the calibration answers."""

    @abstractmethod
    def apply(self, fitted: Fitted, limits: Limits, answers: Answers, decisions: Decisions) -> None:
        """Adds its part to `decisions`."""

    @abstractmethod
    def outcomes(self, limits: Limits, decisions: Decisions, truths: TruthArrays) -> Outcomes: ...

    def require_support(self, limits: Limits) -> None:
        """Raises where no bundle with so few calibration examples could answer."""
        return

    def guards(self, limits: Limits, decisions: Decisions, part: Part) -> Flags:
        """The answers that go to a person while `part` is broken."""
        return np.zeros(len(decisions.accepted), bool)

    def unplaced(self, outcomes: Outcomes) -> Integers:
        """The rows of the misses that could belong to any part, since their truths do not say which."""
        return np.zeros(0, int)

    @classmethod
    def shown(cls, missed: float) -> float:
        """The share that people are shown, from the share that is missed."""
        return 1 - missed if cls.counts_hits else missed

    def calibrated(self, part: Part) -> int:
        """How many calibration examples set the thresholds of `part`."""
        return int((self.answers.complete & self.members(part)).sum())

    def members(self, part: Part) -> Flags:
        """The calibration examples of `part`."""
        if part.label != NO_PART:
            return np.asarray(self.answers.truths == part.label)
        return np.asarray((self.answers.segments == part.segment) | (part.segment == NO_PART))

    def segments(self) -> list[Flags]:
        """The calibration examples that answer for each segment. One that has none is answered as by the whole."""
        each = [self.members(Part(segment=at)) for at in range(self.manifest.calibration.segment_count)]
        return [own if (own & self.answers.complete).any() else self.members(TOTAL) for own in each]


def segment_names(manifest: Manifest) -> tuple[str, ...]:
    by = manifest.calibration.by
    return (*by.values, OTHER_VALUES) if by and by.values else ()


def unsupported(option: str, limit: str) -> InputError:
    return InputError(f"this model's calibration supports {limit}", field=option)
