"""With `pytest -s`, the simulations print the figures of the docs."""

from dataclasses import replace

import numpy as np
import pytest

from caveat.promises.base import TOTAL, Outcomes, Part
from caveat.promises.live import ALARM, PART_ALARM, broken_since, evidence, tolerances, unlucky_share
from caveat.record.cases import first_of_each_case
from caveat.record.standings import standing_of
from tests.promises.made import fitter_of, labelled_cases, outcomes_of

CALIBRATED = [30, 60, 300, 1000]


def drawn_share(promised, calibrated, random):
    rank = int(promised * (calibrated + 1))
    return random.beta(rank, calibrated + 1 - rank)


def limits_for(misses, promised, calibrated):
    """With no `calibrated`, the promise is one for nine draws in ten."""
    return tolerances(Outcomes.of(misses, True, promised, bool(calibrated)), calibrated)


def alarms(misses, promised, calibrated):
    """After how many labels each is raised, where somebody looks after every one."""
    return np.flatnonzero(evidence(misses, limits_for(misses, promised, calibrated)).max(axis=0) > ALARM)


def first_alarms(fitter, outcomes):
    """For each promise and part, after how many of its own truths it is first broken."""
    for name, own in outcomes.items():
        for part, rows in own.parts():
            limits = tolerances(own[rows], fitter.promises.each[name].calibrated(part), part != TOTAL)
            over = evidence(own.misses[rows], limits).max(axis=0) > (ALARM if part == TOTAL else PART_ALARM)
            if over.any():
                yield (name, part), over.argmax()


@pytest.mark.parametrize("calibrated", CALIBRATED)
def test_a_fall_from_90_to_70_percent_is_found_soon_however_long_all_was_well(calibrated):
    random, delays = np.random.default_rng(0), []
    for _ in range(100):
        misses = np.r_[random.random(5000) < 0.1, random.random(1000) < 0.3]
        first = alarms(misses, 0.1, calibrated)[0]
        limits = limits_for(misses, 0.1, calibrated)
        assert broken_since(misses[: first - 1], limits[: first - 1]) is None
        assert broken_since(misses[:first], limits[:first]) is not None
        delays.append(first - 5000 if first > 5000 else np.inf)  # A false alarm has found nothing.
    print(f"\n{calibrated} calibration examples: broken after {np.median(delays):g} labels in the median")
    assert np.median(delays) <= 150


def test_13_percent_wrong_where_10_are_promised_is_found_within_5000_truths():
    random = np.random.default_rng(0)
    firsts = [np.r_[alarms(random.random(5000) < 0.13, 0.1, 0), np.inf][0] for _ in range(200)]
    print(
        f"\n{np.isfinite(firsts).mean():.0%} of the streams, after {np.median(firsts):g} truths in the median"
    )
    assert np.isfinite(firsts).mean() > 0.8


@pytest.mark.parametrize("calibrated", CALIBRATED)
def test_sound_bundles_are_seldom_ever_called_broken_by_any_of_their_promises(calibrated):
    random, broken = np.random.default_rng(0), 0
    for _ in range(200):
        streams = [(drawn_share(share, calibrated, random), share, calibrated) for share in (0.1, 0.05)]
        streams.append((0.9 * 0.05, 0.05, 0))
        broken += any(len(alarms(random.random(5000) < share, *promise)) for share, *promise in streams)
    print(f"\n{calibrated} calibration examples: {broken} of 200 streams were ever broken")
    assert broken <= 10


def test_sound_bundles_with_many_parts_and_repeated_cases_are_seldom_ever_called_broken():
    shares, broken = np.arange(20, 0, -1) / 210, 0
    for seed in range(200):
        random = np.random.default_rng(seed)
        fitter = fitter_of(labelled_cases(random, 2500, shares, 3, segments=5), coverage="per-class")
        cases = labelled_cases(random, 5000, shares, 3, segments=5)
        sent = np.arange(5000).repeat(random.choice([1, 10], 5000))
        sent = sent[np.argsort(sent + random.exponential(20, len(sent)))]
        counted = sent[first_of_each_case(2 * sent, fitter.promises.answers)]
        broken += any(first_alarms(fitter, outcomes_of(fitter, cases[counted], max_error=0.1)))
    print(f"\n{broken} of 200 streams were ever broken")
    assert broken <= 10


@pytest.mark.parametrize("part", [Part(label=1), Part(segment=2)], ids=["a class of 3%", "a segment"])
def test_a_part_that_collapses_is_found_within_25_of_its_truths(part):
    delays, shares = [], [0.97, 0.03]
    for seed in range(30):
        random = np.random.default_rng(seed)
        fitter = fitter_of(labelled_cases(random, 2000, shares, segments=5), coverage="per-class")
        coverage = outcomes_of(fitter, labelled_cases(random, 4000, shares, segments=5))["coverage"]
        own = dict(coverage.parts())[part]
        coverage.misses[own[own >= 2000]] = random.random((own >= 2000).sum()) < 0.93
        delays.append(
            dict(first_alarms(fitter, {"coverage": coverage}))["coverage", part] - (own < 2000).sum()
        )
        standing, broken = standing_of(fitter.promises.each["coverage"], coverage, 0.1, 0)
        assert standing.status == "broken" and part in broken
    print(f"\nbroken after {np.median(delays):g} of its truths in the median")
    assert 0 < np.median(delays) <= 25


def test_a_tolerance_rests_on_earlier_truths_at_its_own_level_alone():
    outcomes = Outcomes.of(np.tile([0.0, 1.0], 1000), True, np.tile([0.1, 0.3], 1000), True)
    limits = tolerances(outcomes, 60)
    assert (limits[0], limits[-2]) == (unlucky_share(0.1, 60, 0.995), pytest.approx(0.1, abs=0.004))
    assert set(limits[1::2]) == {unlucky_share(0.3, 60, 0.995)}
    later = replace(outcomes, misses=np.r_[outcomes.misses[:100], np.ones(1900)])
    assert np.array_equal(tolerances(later, 60)[:101], limits[:101])


@pytest.mark.parametrize("length", [30, 3000])
def test_a_break_is_dated_and_ends_as_soon_however_long_it_was(length):
    good = np.arange(500) % 20 == 19
    misses, limits = np.r_[good[1:], 0, np.ones(length), good], np.full(1000 + length, 0.1)

    def since(end):
        return broken_since(misses[:end], limits[:end])

    assert since(500) is None
    assert since(500 + length) == since(503 + length) == pytest.approx(500, abs=2)
    assert since(560 + length) is None


def test_a_break_does_not_end_while_its_cause_lasts():
    random = np.random.default_rng(0)
    for _ in range(30):
        misses = 1.0 * (random.random(1000) < 0.3)
        first, limits = alarms(misses, 0.05, 0)[0], limits_for(misses, 0.05, 0)
        assert all(broken_since(misses[:end], limits[:end]) is not None for end in range(first, 1000, 37))


def test_equal_inputs_are_one_case_unless_the_table_has_few_distinct_rows():
    calibration = labelled_cases(np.random.default_rng(0), 1000, [0.5, 0.5])
    keys = np.array([2, 4, 2, 2, 5, 5, *[6] * 20])
    assert keys[first_of_each_case(keys, calibration)].tolist() == [2, 4, 5, 6]
    calibration.ood_scores[:300] = 0.5
    assert keys[first_of_each_case(keys, calibration)].tolist() == [2, 4, 2, 2, 5, 6]


def test_misses_far_above_the_promise_do_not_hold_even_where_a_small_calibration_set_excuses_them():
    promise = fitter_of(labelled_cases(np.random.default_rng(0), 30, [0.5, 0.5])).promises.each["coverage"]
    for every, status in ((9, "holds"), (4, "unknown")):
        outcomes = Outcomes.of(np.arange(400) % every == 0, True, 0.1, True)
        assert standing_of(promise, outcomes, 0.1, 0)[0].status == status
