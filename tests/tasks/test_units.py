"""Answers are in the user's units. With raw outputs of log(e − 1), ν = β = 1 and α = 2."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from caveat.bundle.manifest import ModelSpec, Target
from caveat.bundle.schema import ImageInput
from caveat.lens import PhotoSize
from caveat.promises.base import Decisions, Limits
from caveat.tasks import MAP_FIELDS, Options, task_for

ONE = np.log(np.e - 1)


def answer(task, targets, raw, threshold=2.0):
    spec = ModelSpec(task=task, method="", input=ImageInput(height=1, width=1, channels=1), targets=targets)
    options, task = Options(0.9, 0.05, frozenset(MAP_FIELDS), "input", Limits(0.9, 0.05), {}), task_for(spec)
    opinion, thresholds, no = (
        task.opinion_of(np.array([raw]), [PhotoSize((3, 5))]),
        np.array([[threshold]]),
        np.array([False]),
    )
    forecast = task.forecast(opinion)
    region = forecast.region(thresholds, forecast.prediction)
    return task.results(
        opinion, Decisions(forecast.prediction, 0 * no, ~no, no, no + 0.5, region, thresholds), [options]
    )[0]


def test_a_number():
    result = answer("regression", [Target(name="y", mean=100, scale=10)], [0.5, ONE, ONE, ONE])
    assert (result.interval.lower, result.prediction, result.interval.upper) == pytest.approx((85, 105, 125))
    assert (result.aleatoric_variance, result.epistemic_variance, result.vacuity) == pytest.approx(
        (100, 100, 0.5)
    )


def test_several_numbers():
    # ν = 8, and LLᵀ = [[1, 1], [1, 2]].
    targets = [Target(name="a", mean=0, scale=10), Target(name="b", mean=5, scale=0.1)]
    result = answer("multi_regression", targets, [1, 2, 0, 0, 1, 0])
    assert result.prediction == pytest.approx({"a": 10, "b": 5.2})
    assert result.interval.upper["a"] == pytest.approx(10 + 2 * 10 * np.sqrt(9 / 7))
    assert result.aleatoric_covariance["a"] == pytest.approx({"a": 160, "b": 1.6})
    assert result.epistemic_variance == pytest.approx({"a": 20, "b": 0.004})


def test_depth_maps_back_through_exp():
    raw = np.broadcast_to(np.array([2, ONE, ONE, ONE])[:, None, None], (4, 2, 2))
    result = answer("depth", [Target(name="depth", mean=np.log(3) - 0.2, scale=0.1)], raw)
    assert result.prediction == pytest.approx(np.full((3, 5), 3))
    assert result.interval.lower == pytest.approx(np.full((3, 5), 3 * np.exp(-0.2)))
    assert result.aleatoric_variance == pytest.approx(np.full((3, 5), 0.09))


@given(arrays(np.float32, (4, 2, 2), elements=st.floats(allow_nan=False, allow_infinity=False, width=32)))
def test_depth_maps_are_finite_and_ordered_for_any_raw_outputs(raw):
    result = answer("depth", [Target(name="depth", mean=1, scale=0.5)], raw)
    assert json.dumps(result.to_dict(), allow_nan=False)
    assert (result.interval.lower > 0).all()
    assert ((result.interval.lower <= result.prediction) & (result.prediction <= result.interval.upper)).all()
