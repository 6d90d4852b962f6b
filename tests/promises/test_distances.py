import numpy as np
import pytest

from caveat.bundle.answers import LabelledAnswers
from caveat.heads.forecast import BANDS, Pixels, band_of
from caveat.promises.coverage import Coverage
from tests.promises.made import fitter_of


def photos(random, count):
    """The model leans towards 2.5 m, so it is most wrong where things are nearest, and does not know it."""
    logs = np.log(2.5) + random.normal(0, 0.35, (count, 1)) + random.normal(0, 0.35, (count, 128))
    noise = random.normal(0, 0.06, (count, 1)) + random.normal(0, 0.06, logs.shape)
    said = Pixels(0.8 * logs + 0.2 * np.log(2.5) + noise, np.full(logs.shape, 0.1), np.full(logs.shape, 5))
    return LabelledAnswers(said, logs, np.zeros(count), np.zeros(count, int), np.arange(count))


def shares(by_distance, count, confidence):
    """Over all pixels, and then at 0.5 to 1, 2, 3, 5 and 10 m: the mean of many calibrations."""
    random, found = np.random.default_rng(0), []
    fresh = photos(random, 1500)
    bands = band_of(fresh.truths)
    for _ in range(20):
        thresholds = (
            fitter_of(photos(random, count), by_distance=by_distance, leaning_bands=True)
            .promises[Coverage]
            .thresholds(confidence)
        )
        lower, upper = fresh.forecast.bounds(thresholds)
        held = (lower <= fresh.truths) & (fresh.truths <= upper)
        each = [held[bands == band].mean() for band in band_of(np.log([0.7, 1.5, 2.5, 4, 7]))]
        found.append([held.mean(), *each])
    return np.mean(found, axis=0)


@pytest.mark.parametrize("confidence", [0.8, 0.9])
def test_every_distance_is_covered_where_one_threshold_fails_the_nearest(confidence):
    assert shares(False, 150, confidence)[1] < confidence - 0.3
    found = shares(True, 150, confidence)
    assert found.min() > confidence - 0.01
    assert found[0] < confidence + 0.04


def test_with_few_photos_a_band_of_one_odd_room_does_not_widen_every_interval():
    answers = photos(np.random.default_rng(0), 40)
    answers.truths[:10, :16] = np.log(7)
    answers.forecast.location[:10, :16] = np.log(7) + np.linspace(-1.5, 0, 16)

    def upper_over_lower(**calibration):
        lower, upper = answers.forecast.bounds(
            fitter_of(answers, **calibration).promises[Coverage].thresholds(0.9)
        )
        return np.exp(np.median(upper - lower))

    assert upper_over_lower(by_distance=True) > 2 * upper_over_lower()
    assert upper_over_lower(by_distance=True, leaning_bands=True) < 1.25 * upper_over_lower()


def test_with_few_photos_the_promise_still_holds_over_all_pixels():
    assert shares(True, 12, 0.9)[0] > 0.895


@pytest.mark.parametrize(("other_rooms", "level"), [(200, 0.95), (2, 0.91)])
def test_a_distance_seen_in_few_of_many_groups_gets_the_most_allowance(other_rooms, level):
    answers = photos(np.random.default_rng(0), 500)
    halls = np.arange(500) < 100
    answers.truths[halls] = np.log(7)
    answers.truths[~halls] = answers.truths[~halls].clip(max=np.log(4.9))
    answers.groups[:] = np.where(halls, np.arange(500) % 4, 4 + np.arange(500) % other_rooms)
    threshold = fitter_of(answers, by_distance=True).promises[Coverage].thresholds(0.9)[0, band_of(np.log(7))]
    held = answers.forecast.scores(answers.truths)[halls] <= threshold
    assert held.mean() == pytest.approx(level, abs=0.002)


def test_the_interval_is_the_hull_of_the_depths_that_their_own_band_allows():
    random = np.random.default_rng(0)
    said = Pixels(random.normal(1, 1, (3, 40)), random.uniform(0.02, 0.3, (3, 40)), np.ones((3, 40)))
    thresholds, depths = random.uniform(1, 6, (3, BANDS)), np.linspace(-5, 7, 24_001)
    scores = np.abs(depths - said.location[..., None]) / said.scale[..., None]
    allowed = np.ma.array(
        np.broadcast_to(depths, scores.shape), mask=scores > thresholds[:, None, band_of(depths)]
    )
    np.testing.assert_allclose(said.bounds(thresholds), [allowed.min(axis=2), allowed.max(axis=2)], atol=1e-3)
