"""Whether a promise is broken, by a test that stays valid however often it is looked at.

Each miss, from 0 to 1, is a bet against the promise. A CUSUM of the log winnings forgets the good past, so a late
break is found as soon as an early one (Shin, Ramdas and Rinaldo, 2023).
"""

import math
from functools import lru_cache

import numpy as np
import scipy

from caveat.arrays import Floats
from caveat.promises.base import Outcomes
from caveat.promises.conformal import exact

# Each bet is the best one where the odds of a miss have grown by its factor.
_ODDS = np.array([[1.3], [1.8], [3], [8], [40]])
# Chosen by simulation, so that about one sound bundle in thirty ever passes one of them in 5,000 truths.
ALARM, PART_ALARM = 10.5, 12.5
# A break ends once the truths since its worst point weigh this much for the promise.
_RECOVERY, _BOLDEST_TO_RECOVER = 6.0, 2
# At first the test tolerates 1.4 times the promise. The excess halves in 150 truths, and is a twentieth at 3,000.
_SLACK, _SLACK_HALVES = 0.4, 150
_DRAW, _PART_DRAW, _DEVIATIONS = 0.995, 0.999, 4
# Fewer truths at one level tell little of the draw, and callers may ask for any number of levels.
_FEWEST_TO_LEARN = 30


@lru_cache(maxsize=4096)
def unlucky_share(promised: float, calibrated: int, quantile: float) -> float:
    """The highest share of misses that a sound bundle plausibly has, where `promised` is the share on average.

    Its `calibrated` examples were one draw, which no amount of traffic averages away.
    """
    rank = max(math.floor(exact(promised) * (calibrated + 1)), 1)
    return float(scipy.special.betaincinv(rank, max(calibrated + 1 - rank, 1), quantile))


def tolerances(outcomes: Outcomes, calibrated: int, part: bool = False) -> Floats:
    """The tolerated share for each of N outcomes in order of time, from those before it.

    Earlier truths show which draw this bundle had. Once they rule out an unlucky one, that no longer excuses misses.
    """
    misses, promised = outcomes.misses, outcomes.promised
    limits = promised * (1 + _SLACK / (1 + np.arange(len(misses)) / _SLACK_HALVES))
    levels, places, counts = np.unique(
        promised * outcomes.on_average, return_inverse=True, return_counts=True
    )
    quantile = _PART_DRAW if part else _DRAW
    drawn = np.array(
        [level and calibrated and unlucky_share(level, calibrated, quantile) for level in levels.tolist()],
        float,
    )[places]
    for at in np.flatnonzero(counts > _FEWEST_TO_LEARN):
        own, seen = places == at, calibrated + 1 + np.arange(counts[at])
        share = (levels[at] * (calibrated + 1) + misses[own].cumsum() - misses[own]) / seen
        drawn[own] = np.minimum(drawn[own], share + _DEVIATIONS * np.sqrt(share * (1 - share) / seen))
    tolerated: Floats = np.minimum(np.maximum(limits, drawn), (1 + promised) / 2)
    return tolerated


def evidence(misses: Floats, limits: Floats) -> Floats:
    """Each bet's CUSUM, (B, N + 1), for (N,) misses in order of time, each with its tolerated share."""
    return _rise(_log_wealth(misses, limits))


def broken_since(misses: Floats, limits: Floats, alarm: float = ALARM) -> int | None:
    """Where the present break began, if there is one. However long a break was, it ends as soon."""
    wealth = _log_wealth(misses, limits)
    sums = _rise(wealth)
    if (best := sums.max(axis=0)).max() <= alarm:
        return None
    raised, times = int((best > alarm).argmax()), np.arange(len(best))
    peaks = np.maximum.accumulate(np.where(best == np.maximum.accumulate(best), times, 0))
    bets = sums.argmax(axis=0)[peaks]
    # A bet on a far worse rate than the true one loses too, so a bold one cannot show that a break is over.
    losses = _rise(-wealth[:, raised:])[
        np.minimum(bets[raised:], _BOLDEST_TO_RECOVER), times[: len(times) - raised]
    ]
    if not (ended := losses >= _RECOVERY).any():
        return int(np.flatnonzero(sums[bets[-1], : peaks[-1]] == 0)[-1])
    end = raised + int(ended.argmax())
    start = broken_since(misses[end:], limits[end:], alarm)
    return None if start is None else end + start


def _log_wealth(misses: Floats, limits: Floats) -> Floats:
    worse = _ODDS * limits / (1 - limits + _ODDS * limits)
    winnings = np.log1p((worse - limits) / (limits * (1 - limits)) * (misses - limits))
    return np.asarray(np.c_[np.zeros(len(_ODDS)), winnings.cumsum(axis=1)])


def _rise(series: Floats) -> Floats:
    """How far each row has risen from its lowest point so far."""
    return np.asarray(series - np.minimum.accumulate(series, axis=1))
