from dataclasses import replace

import numpy as np
import pytest

from caveat.bundle.answers import LabelledAnswers
from caveat.bundle.manifest import ModelSpec, Target
from caveat.calibration.bias import bias, errors_of, expected_bias, with_limits_met
from caveat.datasets.tables.limits import limits
from caveat.heads.amounts import UNLIMITED, Amounts
from caveat.heads.forecast import Labels, Numbers
from caveat.tasks.figures.labels import LabelFigures
from caveat.tasks.figures.numbers import NumberFigures

COST = Target(name="cost", mean=10, scale=2, minimum=0)


def amounts(count, mean=0.0):
    """A mean of 10 + 2·`mean`, which reaches 4 down and 12 up."""
    outline = np.tile([mean, np.log(2), np.log(6)], (count, 1))
    return Amounts.beside(
        Numbers(*np.ones((3, count, 1))), outline, [10.0], np.array([2.0]), np.array([COST.limits]).T
    )


def answered(forecast, truths):
    count = len(truths)
    return LabelledAnswers(forecast, truths, np.zeros(count), np.zeros(count, int), np.arange(count))


def test_an_interval_is_skewed_stays_within_the_limits_and_holds_what_scores_within_it():
    lower, upper = amounts(2).bounds(np.array([[1.0], [3.0]]))
    assert np.c_[lower, upper] == pytest.approx(np.array([[6, 22], [0, 46]]))
    assert amounts(2).scores(np.array([[6.0], [46.0]])) == pytest.approx([1, 3])
    assert amounts(1, mean=-9).prediction == 0


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (np.linspace(3, 80, 100), (0, None)),
        (np.linspace(-3, 80, 100), (None, None)),
        (np.linspace(-80, -3, 100), (None, 0)),
        (np.linspace(0.2, 0.97, 100), (0, 1)),
        (np.arange(100) % 5 + 1.0, (1, 5)),
        (np.linspace(20, 120, 100).clip(max=100), (0, 100)),
    ],
)
def test_a_targets_limits(values, expected):
    assert limits(values) == expected


def test_calibration_drops_a_limit_that_a_truth_passes():
    assert with_limits_met([COST], answered(amounts(2), np.array([[0.0], [5]])))[0] == (COST,)
    (target,), answers = with_limits_met([COST], answered(amounts(2), np.array([[-1.0], [5]])))
    assert target.minimum is None and (answers.forecast.least == -UNLIMITED).all()


def test_a_long_tail_is_no_bias_but_a_shift_of_it_is():
    old, new = (
        answered(amounts(3000), 10 * np.random.default_rng(seed).lognormal(-1.125, 1.5, (3000, 1)))
        for seed in (0, 1)
    )
    assert bias(errors_of(new), new.groups) < -1
    assert bias(errors_of(new) - expected_bias(old), new.groups) == 0
    assert bias(errors_of(new) + 4 - expected_bias(old), new.groups) == pytest.approx(4, abs=0.6)


def test_a_model_beats_the_baseline_only_by_more_than_chance():
    random = np.random.default_rng(0)
    signal, noise = random.normal(size=(2, 500, 1))
    schema = {"kind": "table", "features": [{"name": "x", "type": "boolean"}]}
    spec = ModelSpec(task="regression", method="", input=schema, targets=[COST])
    blind = answered(Numbers(0.02 * signal, 1 + 0 * signal, 1 + 0 * signal), noise)
    assert NumberFigures(spec).baseline(blind) == {
        "baseline_rmse": pytest.approx(noise.std()),
        "beats_baseline": False,
    }
    assert NumberFigures(spec).baseline(
        replace(blind, forecast=replace(blind.forecast, location=0.2 * noise))
    )["beats_baseline"]
    shares = LabelFigures(spec).baseline(
        answered(Labels(np.tile([0.75, 0.25], (100, 1))), np.repeat([0, 1], [75, 25]))
    )
    assert shares == {
        "baseline_accuracy": 0.75,
        "baseline_nll": pytest.approx(0.5623, abs=1e-4),
        "beats_baseline": False,
    }
