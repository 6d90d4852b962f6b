import pytest
from scipy import stats

from caveat.promises.false_alarms import rate_limit


@pytest.mark.parametrize(
    ("n", "rate", "k"), [(19, 0.05, 1), (139, 0.05, 7), (99, 0.29, 29), (6000, 0.05, 300)]
)
def test_the_rate_limit_is_the_beta_quantile(n, rate, k):
    assert rate_limit(rate, n) == pytest.approx(stats.beta(k, n + 1 - k).ppf(0.999))
