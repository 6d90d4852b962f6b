"""The one gate: a repair or a retrained model goes live only if it keeps its promises and is no worse."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from caveat.arrays import Integers
from caveat.calibration.site import Site
from caveat.engine.predictor import Predictor
from caveat.errors import InputError
from caveat.evaluation.compare import Difference, paired
from caveat.promises.base import TOTAL
from caveat.promises.live import ALARM
from caveat.repair import doubts
from caveat.repair.evidence import Evidence
from caveat.repair.trial import BROKEN, Trial, options_in_use
from caveat.repair.untouched import absent, spared
from caveat.tasks import task_for
from caveat.versions.history import Figure, Measurement
from caveat.wording import number, percent

# A loss within this factor is no worse. Beyond the second, a group of inputs is ruined.
_NO_WORSE, _RUINED = 1.05, 1.25
# Log likelihood ratios against a promise. Between the two, it takes more truths to decide.
_KEPT, _FAILED = 1.0, 5.0
# The share of the accepted answers, and of the flagged junk, that a candidate must keep.
_LEAST_KEPT = 0.8
_MOST_CASES, _EXPLAINS = 4000, 5


@dataclass(frozen=True)
class Verdict:
    state: Literal["live", "held", "waiting"]
    reason: str
    lacking: int = 0
    """How many more truths it takes to decide."""

    @classmethod
    def too_few(cls, cases: int, needed: int) -> "Verdict":
        return cls("waiting", f"it has {cases:,} since the last change in the data", needed - cases)

    @property
    def needs(self) -> str:
        return f"needs {self.lacking:,} more audited answers with a truth: {self.reason}"


class Gate:
    """Judges candidates beside the version in service, on the same cases. `site` spares a run of its graph."""

    def __init__(self, evidence: Evidence, current: Predictor, site: Site | None = None) -> None:
        self._evidence, self._current, examples = evidence, current, evidence.recent.examples
        self.asked = options_in_use(evidence.recent.answers, current.fitter)
        self.site = site or Site.observe(current, examples)
        self.trial = Trial.run(current, examples, self.asked, self.site)
        # Where cases that are left out may have raised the alarm, the rest must raise it again by themselves.
        explained = evidence.unusable.total() + len(evidence.recent.outside) >= _EXPLAINS
        self.broken = self.trial.broken(current.promises, (ALARM - BROKEN) * explained)
        """What the version in service breaks on these cases."""

    def doubt(self, predictor: Predictor, site: Site) -> str | None:
        """Why the cases may be a mistake, which no candidate should be fitted to or judged on.

        `site` has the answers of `predictor`, whose network is the candidate's.
        """
        if not self.broken:
            return None
        if feature := self._evidence.absurd:
            return (
                f'"{feature}" is far beyond its range in training in most recent cases, as if in another unit'
            )
        usual = None if predictor.manifest.calibration.scores_only else predictor.promises.answers
        answers, figures = site.answers[site.answers.complete], task_for(predictor.manifest).figures
        return (
            doubts.near_copies(answers, usual)
            or doubts.another_unit(figures, self.site.answers, usual)
            or doubts.unrelated(figures, answers, usual)
            or doubts.outliers(answers, usual)
        )

    def judge(self, candidate: Predictor, trial: Trial, repair: bool, cure: Sequence[str] = ()) -> Verdict:
        """`trial` has the candidate's answers to the cases, none of which fitted what answered it.

        A `repair` has the network in service, so it passes unless it is shown to be worse. Another model must be
        shown to be no worse. `cure` are the promises that the live audit finds broken.
        """
        cases, checks = len(self._evidence), list(trial.checks(candidate.promises, one_draw=not repair))
        if why := self.refusal(candidate):
            return Verdict("held", why)
        worst = max(checks, key=lambda check: check.excess)
        # A repair from mostly older cases can keep a promise over all of them, and still not cure the latest.
        ongoing = (c for c in checks if c.since is not None and (c.excess > 0 or c.promise.name in cure))
        failed = worst if worst.excess > _FAILED else next(ongoing, None)
        if failed and not repair:
            return Verdict("held", f"it would break a promise: {failed}")
        if why := _worse(self.trial, trial, _NO_WORSE, acceptance=not self.broken):
            return Verdict("held", f"it is worse than the version in service: {why}")
        if failed or worst.excess > _KEPT:
            return Verdict("waiting", f"with it, {failed or worst}", min(math.ceil(cases / 4), 30))
        if why := self._harm(candidate, trial):
            return Verdict("held", why)
        name, loss = next(iter(_differences(self.trial, trial).items()))
        if not repair and loss.high > (margin := (_NO_WORSE - 1) * loss.first):
            # The interval narrows with the root of the count, until it clears the margin or zero.
            gap = loss.second - loss.first
            needed = cases * ((loss.high - gap) / max(margin - gap, gap)) ** 2
            said = f"its {name} is {number(loss.second)} against {number(loss.first)}, which may be luck"
            if cases >= 0.9 * _MOST_CASES:
                return Verdict("held", f"it is not shown to be as good: {said}")
            return Verdict("waiting", said, max(math.ceil(min(needed, _MOST_CASES)) - cases, cases // 10))
        return Verdict("live", "it keeps its promises and is no worse")

    def refusal(self, candidate: Predictor) -> str | None:
        for options in self.asked:
            try:
                self._current.options(**options)
            except InputError:
                continue
            try:
                candidate.options(**options)
            except InputError as error:
                return f"it would refuse options that callers use: {error}"
        return None

    def measured(self, candidate: Predictor, trial: Trial) -> Measurement:
        both = (
            {
                check.promise.name: check.promise.shown(check.outcomes.misses.mean())
                for check in reversed(list(own.checks(predictor.promises)))
                if check.part == TOTAL
            }
            | {name: np.nanmean(losses) for name, losses in own.losses.items()}
            | {"accepted": own.accepted.mean()}
            for predictor, own in [(self._current, self.trial), (candidate, trial)]
        )
        old, new = ({name: float(f"{v:.4g}") for name, v in own.items() if np.isfinite(v)} for own in both)
        figures = [Figure(name=name, current=old.get(name), candidate=new.get(name)) for name in old | new]
        return Measurement(cases=len(self._evidence), figures=figures)

    def _harm(self, candidate: Predictor, trial: Trial) -> str | None:
        """What the candidate does to the inputs that the change did not touch, and to junk."""
        evidence, features = self._evidence, self._current.manifest.input.features
        for check in self.broken if features else ():
            if group := spared(check, evidence.recent.examples.inputs, features):
                name, rows = group
                if why := _worse(self.trial[rows], trial[rows], _RUINED, acceptance=False):
                    return f"the change has not touched the inputs with {name}, and it would harm them: {why}"
        if self._healthy:
            name, earlier, old = self._healthy
            new = Trial.run(candidate, evidence.earlier.take(earlier), self.asked)
            if why := _worse(old, new, _RUINED) or next(map(str, new.broken(candidate.promises)), None):
                return (
                    f"the recent truths say nothing of the inputs with {name}, and it would harm them: {why}"
                )
        junk = _flagged(self._current, evidence.junk)
        if (kept := len(_flagged(candidate, junk))) < _LEAST_KEPT * len(junk) - 1:
            return (
                f"it would flag only {kept} of the {len(junk)} foreign or absurd inputs that are flagged now"
            )
        return None

    @cached_property
    def _healthy(self) -> tuple[str, Integers, Trial] | None:
        """Earlier cases of a kind that the recent ones lack, and that the version in service answers well."""
        evidence, features = self._evidence, self._current.manifest.input.features
        if not features or evidence.flagged.mean() > 0.5:  # The old inputs have then given way to new ones.
            return None
        if not (group := absent(evidence.earlier.inputs, evidence.recent.examples.inputs, features)):
            return None
        rows = np.flatnonzero(group[1])
        trial = Trial.run(self._current, evidence.earlier.take(rows), self.asked)
        healthy = all(check.excess < _FAILED for check in trial.checks(self._current.promises))
        return (group[0], rows, trial) if healthy else None


def _flagged(predictor: Predictor, inputs: list[object]) -> list[object]:
    """An input that is refused counts as flagged."""

    def flagged(given: object) -> bool:
        try:
            return predictor.predict([given])[0].ood
        except InputError:
            return True

    return list(filter(flagged, inputs))


def _differences(old: Trial, new: Trial) -> dict[str, Difference]:
    cases = np.arange(len(old.accepted))
    return {name: paired(losses, new.losses[name], cases) for name, losses in old.losses.items()}


def _worse(old: Trial, new: Trial, margin: float, acceptance: bool = True) -> str | None:
    """How `new` is worse by more than luck, and by more than the factor `margin`."""
    for name, loss in _differences(old, new).items():
        if loss.better == 0 and loss.second > margin * loss.first:
            return f"its {name} is {number(loss.second)} against {number(loss.first)}"
    share = paired(old.accepted, new.accepted, np.arange(len(old.accepted)))
    if acceptance and share.high < 0 and share.second < _LEAST_KEPT * share.first:
        return f"it accepts {percent(share.second)} of the answers, against {percent(share.first)}"
    return None
