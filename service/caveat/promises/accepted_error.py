"""At most `max_error` of the accepted answers are wrong, for nine calibration draws in ten.

The threshold on doubt is chosen by Learn then Test (Angelopoulos, Bates, Candès, Jordan and Lei, 2021).
"""

import sys
from collections.abc import Callable
from functools import reduce
from operator import or_

import numpy as np
import scipy

from caveat.arrays import Array, Flags, Floats, Integers
from caveat.heads.forecast import Forecast
from caveat.heads.judged import Judged
from caveat.promises.base import NO_PART, Answers, Decisions, Limits, Outcomes, Part, Promise, TruthArrays
from caveat.promises.checks import measure_share
from caveat.promises.rules import Rule

RISK = 0.1
"""The share of calibration draws for which the promise may break."""
_STARTS, _STEPS, _FINE_STEP = 4, 50, 100
# With fewer candidates, as a rare label has, one start with all of the risk accepts more than several.
_FEWEST_FOR_STARTS = 150
# With fewer, a judge's own ranking is noisy, so the stated confidence is tried too, from this share of the candidates.
_FEWEST_FOR_ONE_RANKING, _SHARED_START = 1000, 0.2


class AcceptedError(Promise[Floats | None]):
    """Its thresholds are the most doubt that is accepted, by each of the rule's rankings.

    Their shape is (rankings, segments, 1), or by label (rankings, segments, labels + 1).
    """

    name, title = "accepted_error", "accepted-error"
    finding = "{observed} of the {count} accepted answers were wrong, where at most {promised} is promised"
    by_segment, suspends, misses_accepted = True, True, 0

    def fit(self, limits: Limits, so_far: Callable[[], Decisions]) -> Floats | None:
        """It is fitted to what the other promises leave: to cut an accepted set afterwards can raise its error."""
        if limits.max_error is None or limits.rule is None:
            return None
        answers, left, by_label = self.answers, so_far(), isinstance(limits.max_error, np.ndarray)
        levels = limits.error_limits(np.arange(len(self.manifest.labels) + 1 if by_label else 1))
        rankings = np.array(_rankings(limits.rule, answers.forecast, left.prediction))
        wrong = limits.rule.wrong(left.prediction, answers.truths)
        # Nobody knows whether an example with no OOD score would have been flagged.
        usable = left.accepted & np.isfinite(rankings[0] + wrong) & ~np.isnan(answers.ood_scores)
        fitted = np.full((len(rankings), len(segments := self.segments()), len(levels)), np.inf)
        for segment, members in enumerate(segments):
            for column in np.flatnonzero(~np.isnan(levels)):
                own = usable & members & (_columns(fitted, left) == column)
                starts = 1 if len(levels) > 1 and own.sum() < _FEWEST_FOR_STARTS else _STARTS
                fitted[:, segment, column] = _thresholds(
                    rankings[:, own], wrong[own], answers.groups[own], levels[column], starts
                )
        return fitted

    def apply(self, fitted: Floats | None, limits: Limits, answers: Answers, decisions: Decisions) -> None:
        if fitted is not None and limits.rule is not None:
            rankings = _rankings(limits.rule, answers.forecast, decisions.prediction)
            places = decisions.segments, _columns(fitted, decisions)
            decisions.accepted &= reduce(
                or_, (doubts <= own[places] for doubts, own in zip(rankings, fitted, strict=True))
            )

    def outcomes(self, limits: Limits, decisions: Decisions, truths: TruthArrays) -> Outcomes:
        """With no `max_error` the error is still shown, wherever it is known what is wrong."""
        predictions = decisions.prediction
        wrong = (
            limits.rule.wrong(predictions, truths.values)
            if limits.rule
            else np.full(len(predictions), np.nan)
        )
        labels = predictions if isinstance(limits.max_error, np.ndarray) else NO_PART
        misses = np.where(truths.foreign & bool(limits.rule), 1, wrong)
        return Outcomes.of(misses, decisions.accepted, limits.error_limits(predictions), False, labels)

    def guards(self, limits: Limits, decisions: Decisions, part: Part) -> Flags:
        guarded = ~np.isnan(limits.error_limits(decisions.prediction))
        if part.label != NO_PART:
            guarded &= decisions.prediction == part.label
        return guarded & (decisions.segments == part.segment) if part.segment != NO_PART else guarded


def _columns(fitted: Floats, decisions: Decisions) -> Integers | int:
    return decisions.prediction if fitted.shape[-1] > 1 else 0


def _rankings(rule: Rule, forecast: Forecast, predictions: Array) -> list[Floats]:
    """A judge also ranks by the stated confidence, among the answers that it takes to be right."""
    doubts = rule.doubts(forecast, predictions)
    return (
        [doubts, np.where(doubts < 0.5, forecast.stated_doubts, 1)]
        if isinstance(forecast, Judged)
        else [doubts]
    )


def _thresholds(rankings: Floats, wrong: Floats, groups: Integers, max_error: float, starts: int) -> Floats:
    """One for each ranking, and only one of them accepts anything. Two rankings that differ share the risk."""
    found, (own, *others) = np.full(len(rankings), -np.inf), rankings
    stated = others[0] if others and len(own) < _FEWEST_FOR_ONE_RANKING else own[:0]
    pairs = np.unique(np.c_[stated, own[: len(stated)]][stated < 1], axis=0)
    rising = np.diff(pairs, axis=0) > 0
    if rising.all() or not rising[:, 0].any():  # The two agree, or no confidence is stated.
        found[0] = most_doubt(own, wrong, groups, max_error, starts, fine=bool(others))
        return found
    tried = [
        most_doubt(doubts, wrong, groups, max_error, count, RISK / 2, _SHARED_START)
        for doubts, count in ((own, max(1, starts - 1)), (stated, 1))
    ]
    best = int((stated <= tried[1]).sum() > (own <= tried[0]).sum())
    found[best] = tried[best]
    return found


def most_doubt(
    doubts: Floats,
    wrong: Floats,
    groups: Integers,
    max_error: float,
    starts: int = _STARTS,
    whole_risk: float = RISK,
    first: float = 0,
    fine: bool = False,
) -> float:
    """Tests ever larger sets of the surest examples, and keeps the largest whose error is shown to be low enough.

    The surest few can never pass, so the risk is shared between several starts. A test that passes hands
    its share on, and one that fails loses it (Wiens, 2003). No start depends on `max_error`, so a larger
    one never accepts less. `first` is the share of the examples at the first start, if not the usual one.
    With `fine`, many examples are tested in smaller steps. Other tasks than a judge must keep their released answers.
    """
    if not (count := len(doubts)):
        return -np.inf
    # An example counts for less than one where they come in groups that are wrong together.
    order, worth = np.argsort(doubts), measure_share(wrong, groups).trials / count
    doubts, mistakes = doubts[order], wrong[order].cumsum()
    firsts = np.ceil(
        np.geomspace(first * count or min(count / 2, max(40, min(count / 10, 500))), 0.8 * count, starts)
    )
    steps = max(_STEPS, min(count // _FINE_STEP, 10 * _STEPS) * fine)
    wanted = np.r_[firsts, np.ceil(np.arange(1, steps + 1) * count / steps)].astype(int)
    # Equal doubts are accepted together or not at all.
    ends = np.searchsorted(doubts, doubts[wanted - 1], side="right")
    sizes, begun = np.unique(ends), ends[:starts].tolist()
    misses, hits = worth * mistakes[sizes - 1], worth * (sizes - mistakes[sizes - 1])
    # Clopper and Pearson's test: the chance of so few mistakes, were the error `max_error`.
    chances = np.where(hits > 0, scipy.special.betainc(hits, misses + 1, 1 - max_error), 1)
    accepted, risk = 0, 0.0
    for size, chance in zip(sizes.tolist(), chances.tolist(), strict=True):
        risk += begun.count(size) * whole_risk / starts
        accepted, risk = (size, risk) if risk and chance <= risk else (accepted, 0.0)
    # Halfway to the next example, so that rounding cannot part an input from its equals.
    return (
        float(np.r_[-np.inf, doubts][accepted : accepted + 2].mean())
        if accepted < count
        else sys.float_info.max
    )
