import numpy as np
import pytest
from scipy import stats

from caveat.promises.false_alarms import p_values, rate_limit


def test_p_values_count_ties_as_at_least_as_large():
    assert p_values(np.array([1, 2, 2, 3]), np.array([0, 2, 2.5, 9])).tolist() == [
        1,
        0.8,
        0.4,
        0.2,
    ]


def test_familiar_inputs_are_flagged_at_the_asked_rate():
    draws = np.random.default_rng(0).normal(size=(2000, 139))
    flagged = [p_values(np.sort(scores[:39]), scores[39:]) <= 0.05 for scores in draws]
    assert np.mean(flagged) == pytest.approx(0.05, abs=0.003)


@pytest.mark.parametrize(
    ("n", "rate", "k"), [(19, 0.05, 1), (139, 0.05, 7), (99, 0.29, 29), (6000, 0.05, 300)]
)
def test_the_rate_limit_is_the_beta_quantile(n, rate, k):
    assert rate_limit(rate, n) == pytest.approx(stats.beta(k, n + 1 - k).ppf(0.999))
