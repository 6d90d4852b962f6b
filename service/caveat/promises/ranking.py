"""From an OOD score to its p-value: its rank among the scores of familiar inputs."""

import numpy as np

from caveat.arrays import Floats, Integers
from caveat.bundle.ood_causes import ORDINARY, OUT_OF_RANGE, UNSEEN, causes
from caveat.heads.forecast import Forecast, Labels

# Scores within this share of each other are ties. Rounding moves a score by far less, whatever the batch.
_TIED = 1e-3
# A label is rare with less than this part of an even share.
_RARE = 0.5
_FEWEST_IN_A_STRATUM = 10
# Two inputs with unseen values go before any ordinary one, so that a small calibration set can flag them.
_HEAD_START = 1.5
_CAUSES = OUT_OF_RANGE + 1


class PlainRanking:
    """p = (1 + the familiar scores that are at least as large)/(n + 1), as formats 1 and 2 have it."""

    def __init__(self, scores: Floats) -> None:
        self._scores = np.sort(scores)
        # Fewer scores may be that close by chance, and such a bundle must keep its answers.
        self._fewest_ties = max(10, len(scores) // 100)

    def __call__(self, scores: Floats, forecast: Forecast) -> Floats:
        above, with_ties = _at_least(self._scores, scores), _at_least(self._scores, scores * (1 - _TIED))
        p_values: Floats = (1 + np.where(with_ties - above < self._fewest_ties, above, with_ties)) / (
            len(self._scores) + 1
        )
        return p_values


class StratifiedRanking:
    """Ranks an input within its stratum, and merges the strata into one order, so that none takes all the flags.

    Inputs that are out of range come first. Inputs with an unseen value take turns with the ordinary ones. Those
    take turns by the size of their strata, which are the rare labels that they point to. A stratum depends on the
    input alone, and the order treats a new input as it does the n familiar ones, so the p-value stays valid.
    """

    def __init__(self, scores: Floats, forecast: Forecast, truths: Integers) -> None:
        self._labels = _RareLabels(forecast, truths) if isinstance(forecast, Labels) else None
        strata = self._strata(scores, forecast)
        sizes = np.bincount(strata, minlength=_CAUSES + (self._labels.strata if self._labels else 0))
        self._all = np.sort(scores)
        self._scores = [np.sort(scores[strata == at]) for at in range(len(sizes))]
        # The turn of each stratum's highest score, of its second highest, and so on to a new lowest. It is
        # the p-value within the stratum, but 0 for the highest, so that a small stratum can still flag at any rate.
        turns = [np.r_[0, np.arange(2, size + 2)] / (size + 1) for size in sizes]
        ordinary = len(scores) - sizes[UNSEEN] - sizes[OUT_OF_RANGE]
        turns[UNSEEN] = (np.arange(sizes[UNSEEN] + 1) - _HEAD_START) / (max(ordinary, sizes[UNSEEN]) + 1)
        turns[OUT_OF_RANGE] = np.arange(sizes[OUT_OF_RANGE] + 1) - len(scores) - _CAUSES
        # Tied scores all take the last of their turns.
        taken = [
            own[_at_least(each, each * (1 - _TIED)) - 1]
            for own, each in zip(turns, self._scores, strict=True)
        ]
        self._ranks = [
            np.sort(np.concatenate(taken[:at] + taken[at + 1 :])).searchsorted(own, side="right")
            + np.arange(1, len(own) + 1)
            for at, own in enumerate(turns)
        ]

    def __call__(self, scores: Floats, forecast: Forecast) -> Floats:
        strata, floors = self._strata(scores, forecast), scores * (1 - _TIED)
        ranks = np.empty(len(scores))
        for at in set(strata.tolist()):
            own = strata == at
            above = _at_least(self._scores[at], floors[own])
            ranks[own] = self._ranks[at][above]
            if not above.all():  # The highest scores of all strata share a turn, and are ordered by score.
                top = np.flatnonzero(own)[above == 0]
                ranks[top] = np.minimum(ranks[top], 1 + _at_least(self._all, floors[top]))
        return ranks / (len(self._all) + 1)

    def _strata(self, scores: Floats, forecast: Forecast) -> Integers:
        strata = causes(scores)
        if self._labels and self._labels.strata and isinstance(forecast, Labels):
            rare = self._labels(forecast)
            return np.where((strata == ORDINARY) & (rare >= 0), _CAUSES + rare, strata)
        return strata


class _RareLabels:
    """Two strata for each rare label: the inputs predicted as that label, and the others that point to it.

    An input points to the label whose probability is highest beside its share. Many cases of a rare label are
    predicted as a common one, and would be flagged as outliers of that label.
    """

    def __init__(self, forecast: Labels, truths: Integers) -> None:
        counts = np.bincount(truths, minlength=forecast.probabilities.shape[1])
        self._weights = 1 / (counts + 1)
        sizes = np.bincount(self._kinds(forecast), minlength=2 * len(counts)).reshape(-1, 2)
        places, self.strata = np.full(sizes.shape, -1), 0
        for label in np.flatnonzero(
            (counts < _RARE * counts.mean()) & (sizes.sum(axis=1) >= _FEWEST_IN_A_STRATUM)
        ):
            places[label] = self.strata, self.strata + (sizes[label].min() >= _FEWEST_IN_A_STRATUM)
            self.strata = int(places[label, 1]) + 1
        self._places = places.ravel()

    def __call__(self, forecast: Labels) -> Integers:
        """Each input's stratum, or −1 where it has none of these."""
        return self._places[self._kinds(forecast)]

    def _kinds(self, forecast: Labels) -> Integers:
        pointed = (forecast.probabilities * self._weights).argmax(axis=1)
        kinds: Integers = 2 * pointed + (pointed == forecast.probabilities.argmax(axis=1))
        return kinds


def _at_least(ordered: Floats, floors: Floats) -> Integers:
    return len(ordered) - ordered.searchsorted(floors)
