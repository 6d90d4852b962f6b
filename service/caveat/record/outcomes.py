"""What one recorded answer and its truth say of each promise."""

from typing import Any, Literal, NamedTuple

from caveat.engine.predictor import Predictor
from caveat.errors import InputError
from caveat.promises.accepted_error import NumberRule
from caveat.record.entries import Answer
from caveat.tasks.depth import resample
from caveat.tasks.fitting import rule_for

Promise = Literal["coverage", "false_alarms", "accepted_error"]


class Outcome(NamedTuple):
    miss: float
    """From 0 to 1."""
    promised: float
    """The share of misses that its request was promised."""


def outcomes(predictor: Predictor, answer: Answer) -> dict[Promise, Outcome]:
    """The promises are about familiar input, so a foreign one says nothing."""
    if answer.foreign:
        return {}
    options, result = answer.options, answer.result
    found: dict[Promise, Outcome] = {
        "false_alarms": Outcome(float(result["ood"]), options["false_alarm_rate"])
    }
    if (held := _covered(predictor, answer)) is not None:
        found["coverage"] = Outcome(1 - held, 1 - options["confidence"])
    if "max_error" in options and answer.verdict == "accept":
        found["accepted_error"] = Outcome(float(_wrong(predictor, answer)), options["max_error"])
    return found


def _covered(predictor: Predictor, answer: Answer) -> float | None:
    truth, result = answer.truth, answer.result
    if predictor.manifest.labels:
        return float(truth in result["prediction_set"])
    if predictor.manifest.task == "depth":
        return _covered_pixels(predictor, answer)
    lower, upper = result["interval"]["lower"], result["interval"]["upper"]
    if not isinstance(truth, dict):
        return float(lower <= truth <= upper)
    return (
        None
        if None in truth.values()
        else float(all(lower[name] <= truth[name] <= upper[name] for name in truth))
    )


def _covered_pixels(predictor: Predictor, answer: Answer) -> float | None:
    """The record keeps no maps, so the photo is answered again, by the same version."""
    if answer.input is None or answer.truth is None:
        return None
    try:
        result: Any = predictor.predict(
            [answer.input], predictor.options(**answer.options, maps=["interval"])
        )[0]
    except InputError:  # A limit has been lowered since.
        return None
    truth, read = answer.truth, answer.truth > 0
    lower, upper = (
        resample(end, truth.shape)[read] for end in (result.interval.lower, result.interval.upper)
    )
    return float(((lower <= truth[read]) & (truth[read] <= upper)).mean())


def _wrong(predictor: Predictor, answer: Answer) -> bool:
    if predictor.manifest.labels:
        return bool(answer.result["prediction"] != answer.truth)
    rule = rule_for(predictor.manifest.task, (), answer.options)
    assert isinstance(rule, NumberRule)
    return bool(rule.misses(answer.result["prediction"], answer.truth))
