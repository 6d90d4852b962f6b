"""A model whose doubt is uniform, so that the true error of any threshold is known exactly."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from caveat.heads.forecast import Labels, Numbers, Pixels
from caveat.promises.accepted_error import _thresholds
from caveat.promises.rules import NumberRule, PhotoRule
from tests.promises.made import answers_of, fitter_of

GRID = np.linspace(0, 1, 2001)[1:]
CURVES = {
    "rising": lambda place: 0.4 * place**2,
    "flat, just too high": lambda place: 0.055 + 0 * place,
    "wrong where surest": lambda place: np.where(place < 0.05, 0.3, 0.2 * place**2),
    "just too high, then rising": lambda place: 0.052 + 0.3 * (place - 0.7).clip(0),
}


def fitted(places, wrong, groups=None, ood_scores=None):
    return fitter_of(
        answers_of(Labels(np.c_[1 - places / 2, places / 2]), wrong.astype(int), groups, ood_scores)
    )


def acceptance(fitter, level, **asked):
    options = fitter.fit(fitter.defaults | {"max_error": level} | asked)
    return SimpleNamespace(limit=min(options.fitted["accepted_error"].item(), 1), share=options.accept_share)


def draw(curve, count, random, copies=1):
    places = random.random(count)
    wrong = random.random(count) < curve(places)
    return fitted(places.repeat(copies), wrong.repeat(copies), np.arange(count).repeat(copies))


@pytest.mark.parametrize(("count", "copies"), [(300, 1), (3000, 1), (300, 10)])
@pytest.mark.parametrize("curve", CURVES.values(), ids=CURVES)
def test_the_promise_breaks_in_at_most_one_draw_in_ten(curve, count, copies):
    random = np.random.default_rng(0)
    limits = [acceptance(draw(curve, count, random, copies), 0.05).limit for _ in range(200)]
    broken = sum(curve(taken).mean() > 0.05 for limit in limits if len(taken := GRID[2 * limit >= GRID]))
    assert broken <= stats.binom.ppf(0.95, 200, 0.1)


def test_most_of_what_hindsight_would_accept_is_accepted():
    """The error among the surest share s is 0.4·s²/3, which is 5% at 0.612."""
    random = np.random.default_rng(0)
    found = [acceptance(draw(CURVES["rising"], 4000, random), 0.05) for _ in range(30)]
    assert 0.54 < np.mean([each.share for each in found]) < 0.612
    assert [2 * each.limit for each in found] == pytest.approx([each.share for each in found], abs=0.03)


@pytest.mark.parametrize("count", [30, 200, 2000])
def test_a_higher_level_never_accepts_less_and_the_least_one_named_is_the_first_that_accepts(count):
    promise = draw(CURVES["rising"], count, np.random.default_rng(1))
    shares = [acceptance(promise, level).share for level in np.geomspace(0.001, 0.9, 80)]
    assert shares == sorted(shares) and (shares[0], shares[-1]) == (0, 1)
    assert (
        acceptance(promise, promise.least_error()).share
        > 0
        == acceptance(promise, 0.9 * promise.least_error()).share
    )


def test_equal_doubts_are_not_parted_and_flagged_examples_do_not_count():
    places, wrong = np.repeat([0.1, 0.6], 500), np.arange(1000) >= 900
    found = acceptance(fitted(places, wrong), 0.05)
    assert (found.share, found.limit) == pytest.approx((0.5, 0.175))
    assert acceptance(fitted(places, wrong, ood_scores=1.0 * wrong), 0.05, false_alarm_rate=0.2).share == 0.9


def test_a_relative_tolerance_is_a_share_of_the_truth():
    forecast = Numbers(np.array([[109.5], [90.5], [1000.0]]), np.ones((3, 1)), np.ones((3, 1)))
    truths = np.array([[100.0], [100], [909]])
    assert NumberRule(0.1, True).wrong(forecast.location, truths).tolist() == [False, False, True]
    assert NumberRule(0.1, True).doubts(forecast, forecast.location).argmin() == 2


def test_a_photo_is_wrong_when_its_mean_error_over_the_readings_passes_the_tolerance():
    truths, said = (
        np.log([[2, 4, np.nan], [2, 4, np.nan], [np.nan] * 3]),
        np.log([[3, 4, 99], [2, 5.4, 4], [1, 1, 1]]),
    )
    np.testing.assert_equal(PhotoRule(0.2, True).wrong(said, truths), [1, 0, np.nan])
    np.testing.assert_equal(PhotoRule(0.6, False).wrong(said, truths), [0, 1, np.nan])
    forecast = Pixels(np.log([[1.0, 1], [9, 9]]), np.array([[0.1, 0.3], [0.1, 0.1]]), np.ones((2, 2)))
    assert PhotoRule(1, True).doubts(forecast, said) == pytest.approx([0.2, 0.1])
    assert PhotoRule(1, False).doubts(forecast, said) == pytest.approx([0.2, 0.9])


def test_a_judge_and_the_stated_confidence_share_the_risk():
    random, groups = np.random.default_rng(0), np.arange(400)

    def thresholds(chances):
        rankings = np.array([random.random(400), np.repeat([0.05, 0.2], [100, 300])])
        return _thresholds(rankings, 1.0 * (random.random(400) < chances), groups, 0.1, 4)

    # Every answer is wrong a little too often, so to accept any is to break the promise.
    assert np.mean([(thresholds(0.101) > 0).any() for _ in range(500)]) < 0.1
    # Only the stated confidence knows which are safe.
    found = np.array([thresholds(np.repeat([0.01, 0.4], [100, 300])) for _ in range(20)])
    assert np.mean((found[:, 0] < 0) & np.isclose(found[:, 1], 0.125)) > 0.9
