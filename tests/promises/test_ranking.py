import numpy as np
import pytest

from caveat.bundle.ood_causes import raised
from caveat.heads.forecast import Labels
from caveat.promises.ranking import PlainRanking, StratifiedRanking


def cases(random, count, rare=0.03, unseen=0.0, out_of_range=0.0, decimals=9):
    """Scores, forecasts and truths. The rare label, 1, is an outlier by nature, and the model is Bayes' own."""
    truths = 1 * (random.random(count) < rare)
    sign = random.normal(3 * truths)
    chances = 1 / (1 + (1 - rare) / rare * np.exp(4.5 - 3 * sign))
    scores = np.abs(sign + random.normal(0, 0.5, count)).round(decimals)
    excess = random.exponential(size=count) * (random.random(count) < out_of_range)
    scores = raised(scores, 0.01 * (random.random(count) < unseen), excess)
    return scores, Labels(np.c_[1 - chances, chances]), truths


def test_a_p_value_counts_ties_as_at_least_as_large():
    scores, forecast = np.array([1.0, 2, 2, 3]), Labels(np.full((4, 2), 0.5))
    for ranking in (PlainRanking(scores), StratifiedRanking(scores, forecast, np.arange(4) % 2)):
        assert ranking(np.array([0, 2, 2.5, 9]), forecast).tolist() == [1, 0.8, 0.4, 0.2]


@pytest.mark.parametrize("count", [39, 199, 999])
@pytest.mark.parametrize(
    "kind",
    [
        {},
        {"rare": 0.15},
        {"unseen": 0.02},
        {"unseen": 0.3, "out_of_range": 0.01},
        {"unseen": 0.1, "decimals": 0},
    ],
    ids=str,
)
def test_familiar_inputs_are_flagged_at_the_asked_rate_over_many_calibrations(count, kind):
    random, rates = np.random.default_rng(0), np.array([0.05, 0.1, 0.5])
    shares = np.array(
        [
            (
                StratifiedRanking(*cases(random, count, **kind))(*cases(random, 500, **kind)[:2])[:, None]
                <= rates
            ).mean(axis=0)
            for _ in range(200)
        ]
    )
    chance = 3 * shares.std(axis=0) / np.sqrt(len(shares))
    assert (shares.mean(axis=0) <= rates + chance).all()
    if "decimals" not in kind:  # Ties can only be flagged together.
        assert (shares.mean(axis=0) >= rates - chance - 1 / count).all()


def test_a_rare_label_is_not_flagged_for_being_rare_but_its_own_outliers_are():
    random = np.random.default_rng(0)
    calibration, (scores, forecast, truths) = cases(random, 5000), cases(random, 50_000)
    plain, stratified = PlainRanking(calibration[0]), StratifiedRanking(*calibration)
    assert np.mean(plain(scores, forecast)[truths == 1] <= 0.05) > 0.5
    assert np.mean(stratified(scores, forecast)[truths == 1] <= 0.05) < 0.1
    assert (stratified(scores + 100, forecast) == 1 / 5001).all()


def test_a_long_tail_takes_half_of_the_flags_and_leaves_outliers_flagged():
    random = np.random.default_rng(0)
    ranking = StratifiedRanking(*cases(random, 5000, unseen=0.2))
    scores, forecast, _ = cases(random, 50_000, unseen=0.2)
    flagged, ordinary = ranking(scores, forecast) <= 0.05, scores < 100
    assert [np.mean(flagged & own) for own in (ordinary, ~ordinary)] == pytest.approx([0.025] * 2, abs=0.006)
    none, some = np.zeros(ordinary.sum()), np.ones(ordinary.sum())
    for odd in [
        (scores[ordinary] + 100, none, none),
        (scores[ordinary], some, none),
        (scores[ordinary], none, some),
    ]:
        assert ranking(raised(*odd), forecast[ordinary]).max() < 0.005


@pytest.mark.parametrize("stratified", [False, True])
def test_rounding_decides_no_tie(stratified):
    random = np.random.default_rng(0)
    scores, forecast, truths = cases(random, 1000, decimals=0)

    def rounded():
        return (1 + scores) * random.uniform(1 - 1e-5, 1 + 1e-5, len(scores))

    ranking = StratifiedRanking(rounded(), forecast, truths) if stratified else PlainRanking(rounded())
    np.testing.assert_allclose(
        ranking(rounded(), forecast), ranking(rounded(), forecast), atol=0.01 * (not stratified)
    )


def test_a_released_bundle_keeps_its_p_values_where_scores_are_merely_close():
    familiar, scores = np.random.default_rng(0).gamma(4, size=(2, 3000))
    expected = (1 + (familiar >= scores[:, None]).sum(axis=1)) / 3001
    assert (PlainRanking(familiar)(scores, Labels(np.ones((3000, 1)))) == expected).all()
