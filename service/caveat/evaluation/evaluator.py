"""Labelled answers through the very code that decides when serving, to their outcomes and headline figures."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from caveat.arrays import Flags
from caveat.bundle.answers import LabelledAnswers
from caveat.promises.accepted_error import AcceptedError
from caveat.promises.base import Decisions, Outcomes, TruthArrays
from caveat.tasks import task_for
from caveat.tasks.figures.base import Evaluated
from caveat.tasks.fitting import OptionFitter
from caveat.tasks.options import Options


class Evaluator:
    """`asked` are options that have been read already. What the calibration cannot support is not refused."""

    def __init__(
        self, fitter: OptionFitter, asked: Mapping[str, Any] | None = None, levels: bool = True
    ) -> None:
        self.promises, self.figures = fitter.promises, task_for(fitter.manifest).figures
        self.given = fitter.defaults | dict(asked or {})
        self.options = fitter.fit(self.given)
        own = [self.options.max_error] if isinstance(self.options.max_error, float) else []
        possible = levels and self.options.limits.rule and not fitter.manifest.calibration.scores_only
        self.levels = {
            level: fitter.fit(self.given | {"max_error": level})
            for level in sorted({*self.figures.levels, *own})
            if possible
        }
        """The options at each `max_error` that is tried."""

    def __call__(self, answers: LabelledAnswers, pixels: int | None = None) -> Evaluated:
        """Of depth maps it keeps that many `pixels`, once it has measured on all."""
        decisions, truths = self.decide(answers), TruthArrays(answers.truths, np.zeros(len(answers), bool))
        outcomes = self.promises.outcomes(self.options.limits, decisions, truths)
        at_levels = {
            level: self.promises[AcceptedError].outcomes(
                options.limits, self.decide(answers, options), truths
            )
            for level, options in self.levels.items()
        }
        columns = self.figures.measure(answers, decisions, self.options.limits) | {
            "covered": decisions.region.hold(answers.truths),
            "flagged": decisions.flagged,
            "p_value": decisions.p_values,
        }
        if pixels and (sample := answers.sampled(pixels)) is not answers:
            answers, decisions = sample, self.decide(sample)
        return Evaluated(answers, decisions, outcomes, at_levels, columns)

    def decide(self, answers: LabelledAnswers, options: Options | None = None) -> Decisions:
        options = options or self.options
        return self.promises.decide(options.limits, options.fitted, answers)

    def outcomes(self, answers: LabelledAnswers, foreign: Flags) -> dict[str, Outcomes]:
        """Also for foreign inputs and new labels, which have no figures."""
        return self.promises.outcomes(
            self.options.limits, self.decide(answers), TruthArrays(answers.truths, foreign)
        )

    def headline(self, found: Evaluated) -> dict[str, Any]:
        """By their names in `metrics.json`."""
        figures = self.figures.headline(found)
        for name, promise in self.promises.each.items():
            if len(misses := _counted(found.outcomes[name])):
                figures[name] = promise.shown(misses.mean())
        for level, outcomes in found.at_levels.items():
            wrong = _counted(outcomes)
            accepted = {"share": len(wrong) / found.answers.complete.sum()} | (
                {"error": wrong.mean()} if len(wrong) else {}
            )
            figures.setdefault("accepted", {})[f"{level:g}"] = accepted | self.figures.at_level(
                level, self.promises.answers, found
            )
        return figures


def _counted(outcomes: Outcomes) -> Any:
    return outcomes.misses[~np.isnan(outcomes.misses)]


def rounded(figures: dict[str, Any]) -> dict[str, Any]:
    """Six digits, as plain Python numbers. What overflowed becomes null."""

    def plain(value: Any) -> Any:
        if isinstance(value, float | np.floating):
            return float(f"{value:.6g}") if np.isfinite(value) else None
        return rounded(value) if isinstance(value, dict) else value

    return {name: plain(value) for name, value in figures.items()}
