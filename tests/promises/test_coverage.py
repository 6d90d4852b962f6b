import math

import numpy as np
import pytest

from caveat.bundle.answers import LabelledAnswers
from caveat.heads.forecast import Labels, Numbers, Pixels
from caveat.promises.coverage import Coverage
from tests.promises.made import answers_of, fitter_of


@pytest.mark.parametrize("confidence", [0.5, 0.9, 0.95])
def test_each_photo_weighs_the_same_whatever_its_number_of_readings(confidence):
    random, errors = np.random.default_rng(0), np.full((30, 9000), np.nan)
    for photo in errors:
        readings = random.integers(50, 9000)
        photo[:readings] = random.exponential(random.uniform(0.5, 2), readings)
    forecast = Pixels(np.zeros(errors.shape), np.ones(errors.shape), np.ones(errors.shape))
    answers = LabelledAnswers(forecast, errors, np.zeros(30), np.zeros(30, int), np.arange(30))
    found = fitter_of(answers.sampled(4096)).promises[Coverage].thresholds(confidence).item()
    shares = (errors <= found).sum(axis=1) / np.isfinite(errors).sum(axis=1)
    assert shares.sum() / 31 == pytest.approx(confidence, abs=0.002)


def test_a_set_holds_what_passes_its_threshold_and_every_near_tie():
    probabilities = np.array([[0.9, 0.06, 0.04], [0.5, 0.3, 0.2], [0.9, 0.06, 0.04]])
    thresholds = np.array([[0, 0, 0], [0, 0, 0], [0.5, 0.5, math.inf]])
    assert Labels(probabilities).region(thresholds, [0, 0, 0]).members.tolist() == [
        [1, 0, 0],
        [1, 1, 0],
        [1, 0, 1],
    ]


def test_a_miss_factor_widens_only_as_far_as_the_examples_go():
    ones = np.ones((99, 1))
    numbers = answers_of(Numbers(0 * ones, ones, ones), ones.cumsum(axis=0))
    halved = fitter_of(numbers, miss_factor=0.5).promises[Coverage]
    assert [halved.thresholds(level).item() for level in (0.8, 0.9, 0.97, 0.99)] == [90, 95, 98, 99]
    truths, scores = np.repeat([0, 1], [79, 9]), np.r_[1:80, 1:10] / 128
    labels = answers_of(
        Labels(np.where(truths[:, None] == [0, 1], 1 - scores[:, None], scores[:, None])), truths
    )
    by_class = fitter_of(labels, miss_factor=0.5, coverage="per-class").promises[Coverage]
    assert (128 * by_class.thresholds(0.9)).tolist() == [[76, 9]]
