"""A familiar input is flagged no more often than the asked `false_alarm_rate`."""

import math
from collections.abc import Callable

import numpy as np
import scipy

from caveat.arrays import Floats
from caveat.bundle.answers import LabelledAnswers
from caveat.bundle.manifest import Manifest
from caveat.promises.base import Answers, Decisions, Limits, Outcomes, Part, Promise, TruthArrays, unsupported
from caveat.promises.conformal import exact
from caveat.promises.ranking import PlainRanking, StratifiedRanking


class FalseAlarms(Promise[None]):
    name, title = "false_alarms", "false-alarm"
    finding = "{observed} were flagged as unfamiliar, where at most {promised} is promised"
    by_segment = True

    def __init__(self, manifest: Manifest, answers: LabelledAnswers) -> None:
        super().__init__(manifest, answers)
        self._ranked = ~np.isnan(answers.ood_scores)
        each = [answers[own & self._ranked] for own in self.segments()]
        self._rankings = [
            StratifiedRanking(own.ood_scores, own.forecast, own.truths)
            if manifest.calibration.ood_ranking == "stratified"
            else PlainRanking(own.ood_scores)
            for own in each
        ]
        self.least_rate = 1 / (min(map(len, each)) + 1)

    def fit(self, limits: Limits, so_far: Callable[[], Decisions]) -> None:
        """A p-value serves every rate."""

    def apply(self, fitted: None, limits: Limits, answers: Answers, decisions: Decisions) -> None:
        decisions.p_values = self.p_values(answers)
        # A calibration example that the score was fitted to has none, and counts as familiar.
        decisions.flagged = (decisions.p_values <= limits.false_alarm_rate) & ~np.isnan(answers.ood_scores)
        decisions.accepted &= ~decisions.flagged

    def outcomes(self, limits: Limits, decisions: Decisions, truths: TruthArrays) -> Outcomes:
        """To flag a foreign input, or a label that the model lacks, is no false alarm."""
        return Outcomes.of(decisions.flagged, truths.familiar, limits.false_alarm_rate, True)

    def require_support(self, limits: Limits) -> None:
        if limits.false_alarm_rate < self.least_rate:
            raise unsupported("false_alarm_rate", f"no less than {math.ceil(self.least_rate * 1e6) / 1e6:g}")

    def calibrated(self, part: Part) -> int:
        return int((self._ranked & self.members(part)).sum())

    def p_values(self, answers: Answers) -> Floats:
        """Up to the rate, an input is flagged."""
        if len(self._rankings) == 1:
            return self._rankings[0](answers.ood_scores, answers.forecast)
        found = np.ones(len(answers.ood_scores))
        for at in set(answers.segments.tolist()):
            own = answers.segments == at
            found[own] = self._rankings[at](answers.ood_scores[own], answers.forecast[own])
        return found

    def rate_limit(self, rate: float) -> float:
        return rate_limit(rate, self.calibrated(Part()))


def rate_limit(rate: float, examples: int, level: float = 0.999) -> float:
    """The `level` quantile of one bundle's true false-alarm rate, which is Beta(k, n + 1 − k)."""
    k = math.floor(exact(rate) * (examples + 1))
    return float(scipy.special.betaincinv(k, examples + 1 - k, level)) if k else 0.0
