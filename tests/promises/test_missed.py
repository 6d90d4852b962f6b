"""A rare label, 3% of the cases, whose model is right about its probabilities. `pytest -s` prints the simulations."""

import numpy as np
import pytest

from caveat.errors import InputError
from caveat.promises.missed import label_shares
from tests.promises.made import decided, fitter_of, labelled_cases

SHARES = [0.97, 0.03]
FRESH = labelled_cases(np.random.default_rng(99), 60_000, SHARES, signal=1.8)


def fitter(seed, count=5000):
    return fitter_of(labelled_cases(np.random.default_rng(seed), count, SHARES, 1.8), coverage="per-class")


def rare(decisions):
    return label_shares(["0", "1"], decisions, FRESH.truths)["1"]


def test_a_labels_limits_each_break_in_at_most_one_draw_in_ten():
    found = []
    for seed in range(200):
        decisions = decided(fitter(seed), FRESH, max_missed={"1": 0.1}, max_error={"1": 0.3})
        stopped = decisions.accepted & (decisions.prediction == 1)
        error = np.mean(FRESH.truths[stopped] == 0) if stopped.any() else 0
        found.append([rare(decisions)["missed"] > 0.1, error > 0.3, rare(decisions)["passed"], stopped.any()])
    missed, wrong, passed, stops = np.mean(found, axis=0)
    print(f"\nbroken: max_missed {missed:.1%}, max_error {wrong:.1%}; {passed:.1%} pass")
    assert max(missed, wrong) <= 0.1
    assert passed > 0.7 and stops > 0.5


def test_max_error_keeps_the_protection_that_the_set_gave_unless_it_is_turned_off():
    def missed(**asked):
        return np.mean([rare(decided(fitter(seed), FRESH, **asked))["missed"] for seed in range(40)])

    assert missed() <= 0.105
    assert 0.08 < missed(max_error=0.05) <= 0.105
    assert missed(max_error=0.05, max_missed=1.0) > 0.3


def test_nothing_changes_where_no_label_would_lose_more():
    even = [1 / 3] * 3
    model = fitter_of(labelled_cases(np.random.default_rng(0), 3000, even, 2), coverage="per-class")
    fresh = labelled_cases(np.random.default_rng(1), 3000, even, 2)
    for asked in ({"max_error": 0.08}, {}):
        kept, off = (decided(model, fresh, **asked, **limit).accepted for limit in ({}, {"max_missed": 1.0}))
        assert kept.tolist() == off.tolist() and kept.mean() > 0.5


def test_a_looser_limit_lets_more_pass_than_the_set_does():
    passed = [
        rare(decided(fitter(0), FRESH, **asked))["passed"] for asked in ({}, {"max_missed": {"1": 0.3}})
    ]
    assert passed[0] + 0.03 < passed[1]


def test_a_limit_on_one_labels_error_leaves_the_others_to_the_set():
    plain, limited = (decided(fitter(0), FRESH, **asked) for asked in ({}, {"max_error": {"1": 0.3}}))
    common = plain.prediction == 0
    assert plain.accepted[common].tolist() == limited.accepted[common].tolist()


def test_a_prediction_that_is_made_only_for_its_cost_is_never_accepted():
    decisions = decided(fitter(0), FRESH, max_error=0.05, costs={"1": 20.0}, max_missed=1.0)
    for_cost = decisions.prediction != FRESH.forecast.prediction
    assert for_cost.mean() > 0.03 and not decisions.accepted[for_cost].any()


def test_a_limit_that_too_few_cases_cannot_show_is_refused_with_the_least_that_they_can():
    model = fitter(0, 1000)
    with pytest.raises(InputError, match='supports for "1" no less than') as refusal:
        model({"max_missed": 0.01})
    least = float(str(refusal.value).split()[-1])
    assert (1 - least) ** (model.promises.answers.truths == 1).sum() == pytest.approx(0.1, abs=0.001)
    assert model({"max_missed": least}).label_shares["1"]["missed"] == 0
    with pytest.raises(InputError, match=r'"max_error": .* for "1" no less than'):
        model({"max_error": {"1": 0.01}})
