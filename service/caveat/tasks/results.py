"""The typed answers, the same in this process and from a server, and their JSON form.

This is the one list of a result's fields. The API's document, V2's tensors and a scored file's columns derive
from it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, TypeAlias, TypeVar

import numpy as np
import pybase64
from numpy.typing import NDArray

Verdict: TypeAlias = Literal["accept", "ambiguous", "unfamiliar"]
Bound = TypeVar("Bound")


@dataclass
class Interval(Generic[Bound]):
    lower: Bound
    upper: Bound


@dataclass
class MapSummary:
    """Stands for a map whose values were not asked for."""

    shape: tuple[int, int]
    min: float
    mean: float
    max: float

    @classmethod
    def of(cls, values: NDArray[np.float32]) -> "MapSummary":
        height, width = values.shape
        return cls((height, width), float(values.min()), float(values.mean(dtype=float)), float(values.max()))


Map: TypeAlias = NDArray[np.float32] | MapSummary


@dataclass(frozen=True)
class Reason:
    """Why a row is unfamiliar."""

    feature: str
    kind: Literal["out_of_range", "new_category", "missing", "combination", "unfamiliar_text"]
    message: str

    def __str__(self) -> str:
        return f"{self.feature}: {self.message}"


def _sometimes(meaning: str, default: Any, *inputs: str) -> Any:
    """A field that is set once the result is made, and until then is absent from the JSON.

    It is also a tensor and a column for models of the kinds of input that are named.
    """
    return field(default=default, init=False, metadata={"meaning": meaning, "inputs": inputs})


def _means(meaning: str) -> Any:
    return field(metadata={"meaning": meaning})


_VACUITY = "How little evidence the model has, 0 to 1"
_OOD = "`ood_p_value <= false_alarm_rate`"
_P_VALUE = "The share of familiar inputs that look at least this strange"


@dataclass(kw_only=True)
class _Result:
    verdict: Verdict = _means(
        "`unfamiliar` if `ood`. Otherwise `ambiguous` if the model is too unsure for `max_error` or "
        "`max_missed`, or the answer is `suspended`, and `accept` if not. With neither limit, a set of "
        "several labels is `ambiguous`"
    )
    reasons: Sequence[Reason] = _sometimes(
        "Why a row is `unfamiliar`, with the most important reason first", (), "table"
    )
    truncated: bool = _sometimes("Whether the model saw only the start of a text", False, "text")
    segment: str | None = _sometimes("The segment whose promises apply, where the bundle has segments", None)
    suspended: bool = _sometimes(
        "Whether the answer would have been accepted, but a promise is broken", False
    )
    id: str | None = _sometimes("The answer's id in the record. Null if the answer could not be stored", None)
    audit: bool = _sometimes(
        "Whether the answer was drawn for the record's audit, so that its truth is wanted", False
    )
    # No field, since a response states it once for all of its results.
    _version = ""

    @property
    def version(self) -> str:
        """Of the model that gave it."""
        return self._version

    def to_dict(self) -> dict[str, Any]:
        """As in the HTTP response."""
        return {name: plain(value) for name, value in vars(self).items() if name != "_version"}


@dataclass(kw_only=True)
class ClassificationResult(_Result):
    prediction: str
    prediction_set: list[str] = _means(
        "The labels that hold the truth at the rate `confidence`, likeliest first"
    )
    probabilities: dict[str, float]
    aleatoric_variance: float
    epistemic_variance: float
    vacuity: float = _means(_VACUITY)
    dissonance: float = _means("How much the evidence for different labels conflicts, 0 to 1")
    ood: bool = _means(_OOD)
    ood_p_value: float = _means(_P_VALUE)


@dataclass(kw_only=True)
class _IntervalResult(_Result, Generic[Bound]):
    prediction: Bound
    interval: Interval[Bound] = _means("The range that holds the truth at the rate `confidence`")
    aleatoric_variance: Bound = _means("Noise in the data, in the target's units squared")
    epistemic_variance: Bound = _means("The model's own doubt, in the target's units squared")
    vacuity: float = _means(_VACUITY)
    dissonance: None
    ood: bool = _means(_OOD)
    ood_p_value: float = _means(_P_VALUE)


@dataclass(kw_only=True)
class RegressionResult(_IntervalResult[float]):
    pass


@dataclass(kw_only=True)
class MultiRegressionResult(_IntervalResult[dict[str, float]]):
    aleatoric_covariance: dict[str, dict[str, float]]
    epistemic_covariance: dict[str, dict[str, float]]


@dataclass(kw_only=True)
class DepthResult(_IntervalResult[Map]):
    field_of_view: float = _sometimes(
        "The horizontal angle that was used, in degrees, where the bundle knows its camera", None, "image"
    )


@dataclass(kw_only=True)
class JudgeResult(_Result):
    prediction: str = _means("The given answer. A label is in the judge's own spelling")
    probability_right: float = _means("The judge's estimate. The promises do not depend on it being exact")
    vacuity: float = _means("Near 1 where few training rows had this answer, and near 0 where many had")
    dissonance: None
    ood: bool = _means(_OOD)
    ood_p_value: float = _means(_P_VALUE)


Result: TypeAlias = (
    ClassificationResult | RegressionResult | MultiRegressionResult | DepthResult | JudgeResult
)
RESULTS: dict[str, type[Result]] = {
    "classification": ClassificationResult,
    "regression": RegressionResult,
    "multi_regression": MultiRegressionResult,
    "depth": DepthResult,
    "judge": JudgeResult,
}


def of_version(version: str, results: list[Result]) -> list[Result]:
    for result in results:
        result._version = version
    return results


def plain(value: Any) -> Any:
    """A field's value in its JSON form."""
    if type(value) is list and value and isinstance(value[0], Reason):
        return [dict(vars(reason)) for reason in value]
    if isinstance(value, Interval):
        return {"lower": plain(value.lower), "upper": plain(value.upper)}
    if isinstance(value, MapSummary):
        return {**vars(value), "shape": list(value.shape), "dtype": "float32"}
    if isinstance(value, np.ndarray):
        data = pybase64.b64encode_as_string(np.ascontiguousarray(value, "<f4").data)
        return {**plain(MapSummary.of(value)), "data": data}
    return value
