import numpy as np
import pytest
from scipy import stats

from caveat.tasks.figures import metrics


def test_auroc_is_the_mann_whitney_statistic_with_ties_as_halves():
    random = np.random.default_rng(0)
    familiar, unfamiliar = random.integers(0, 10, 200), random.integers(3, 13, 70)
    expected = stats.mannwhitneyu(unfamiliar, familiar).statistic / (200 * 70)
    assert metrics.auroc(familiar, unfamiliar) == pytest.approx(expected)
    assert metrics.auroc(np.ones(3), np.ones(5)) == 0.5


def test_student_nll_is_scipys():
    errors, scales, freedom = np.array([0.0, -3, 1e4]), np.array([1e-3, 2, 5]), np.array([2.0, 7, 80])
    expected = -stats.t.logpdf(errors, freedom, scale=scales)
    assert metrics.student_nll(errors, scales, freedom) == pytest.approx(expected)


def test_joint_nll_is_that_of_the_targets_that_are_known():
    matrix = np.array([[2, 0.5, 0.3], [0.5, 1, -0.2], [0.3, -0.2, 3]])
    errors = np.array([[1, -2, 0.5], [1, np.nan, 0.5]])
    expected = [
        -stats.multivariate_t(shape=matrix, df=5).logpdf(errors[0]),
        -stats.multivariate_t(shape=matrix[::2, ::2], df=5).logpdf(errors[1, ::2]),
    ]
    assert metrics.joint_student_nll(errors, np.array([matrix] * 2), np.full(2, 5.0)) == pytest.approx(
        expected
    )


def test_a_student_t_is_calibrated_on_its_own_draws_and_not_on_wider_ones():
    errors, scales, freedom = (
        stats.t.rvs(4, size=20_000, random_state=0),
        np.ones(20_000),
        np.full(20_000, 4.0),
    )
    assert metrics.student_calibration(errors, scales, freedom)[1] < 0.01
    observed, _ = metrics.student_calibration(2 * errors, scales, freedom)
    assert observed == pytest.approx(
        2 * stats.t.cdf(stats.t.ppf((1 + metrics.LEVELS) / 2, 4) / 2, 4) - 1, abs=0.01
    )


def test_expected_calibration_error_weighs_each_bin_by_its_examples():
    stated, observed, error = metrics.reliability(
        np.array([0.5, 1, 1, 1]), np.array([True, True, True, False])
    )
    assert (stated.tolist(), observed.tolist()) == ([0.5, 1], [1, 2 / 3])
    assert error == pytest.approx(1 / 4 * 0.5 + 3 / 4 * 1 / 3)


def test_the_surest_are_kept_first_and_the_order_of_ties_does_not_matter():
    losses, shares = np.array([8.0, 0, 2, 6]), np.array([0.25, 0.5, 1])
    assert metrics.kept_means(losses, np.array([4, 1, 2, 3]), shares).tolist() == [0, 1, 4]
    assert metrics.kept_means(losses, np.ones(4), shares).tolist() == [4, 4, 4]


def test_depth_errors_are_relative_to_the_truth():
    predictions, truths = np.array([1.2, 1.3, 3.0, 2.0]), np.array([1.0, 1.0, 4.0, 2.0])
    assert metrics.delta1(predictions, truths) == 0.5
    assert metrics.abs_rel(predictions, truths) == pytest.approx((0.2 + 0.3 + 0.25) / 4)
