"""Whether an answer that another model gave can be trusted."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from caveat.arrays import Array, Floats, Integers
from caveat.errors import InputError
from caveat.heads.judged import Judged, doubts_from
from caveat.heads.regions import NO_LABEL, NoRegion
from caveat.inputs.answers import answer_key, is_right, places
from caveat.inputs.batch import Batch
from caveat.promises.base import Decisions
from caveat.promises.rules import LabelRule, Rule
from caveat.tasks.base import Task, shared_fields
from caveat.tasks.figures.judge import JudgeFigures
from caveat.tasks.options import Options
from caveat.tasks.results import JudgeResult, Result


@dataclass(frozen=True)
class Judgement:
    answers: Sequence[str]
    forecast: Judged
    vacuity: Floats


class Judge(Task[Judgement]):
    """The graph gives the log odds that the answer is right, its evidence, and the stated confidence's log odds."""

    figures_type = JudgeFigures

    def suits(self, shape: tuple[int, ...]) -> bool:
        return shape == (3,)

    def opinion(self, raw: Floats, answers: Sequence[str] = ()) -> Judgement:
        odds, evidence, stated = raw.astype(float).T
        forecast = Judged(self._codes(answers), doubts_from(odds), doubts_from(stated))
        # As for a Dirichlet over right and wrong.
        return Judgement(answers, forecast, 2 / (2 + evidence.clip(0)))

    def opinion_for(self, raw: Floats, batch: Batch) -> Judgement:
        return self.opinion(raw, batch.answers)

    def forecast(self, opinion: Judgement) -> Judged:
        return opinion.forecast

    def beside_truths(self, opinion: Judgement, truths: Sequence[str | None]) -> tuple[Judged, Array]:
        return opinion.forecast, self._truth_codes(opinion.answers, truths)

    def recorded_truths(self, truths: Sequence[Any], results: Sequence[dict[str, Any]]) -> Array:
        return self._truth_codes([result["prediction"] for result in results], truths)

    @classmethod
    def rule(cls, costs: Floats | None, tolerance: float | str | None, needed: bool) -> Rule:
        super().rule(costs, tolerance, needed=False)
        if costs is not None:
            raise InputError("is for a classifier: a judge never changes the answer", field="costs")
        return LabelRule()

    def results(self, opinion: Judgement, decisions: Decisions, options: Sequence[Options]) -> list[Result]:
        chances, vacuities = (1 - opinion.forecast.doubts).tolist(), opinion.vacuity.tolist()
        return [
            JudgeResult(
                prediction=answer, probability_right=chance, vacuity=vacuity, dissonance=None, **shared
            )
            for answer, chance, vacuity, shared in zip(
                opinion.answers, chances, vacuities, shared_fields(decisions), strict=True
            )
        ]

    def read_back(self, results: Sequence[dict[str, Any]]) -> tuple[Array, NoRegion]:
        chances = np.array([result["probability_right"] for result in results])
        return self._codes([result["prediction"] for result in results]), NoRegion.like(chances)

    def _codes(self, answers: Sequence[str]) -> Integers:
        other = len(self._places) + 1
        return np.array([self._places.get(answer_key(answer), other) - 1 for answer in answers], int)

    def _truth_codes(self, answers: Sequence[str], truths: Sequence[str | None]) -> Integers:
        labels, given = len(self._places), self._codes(answers)
        own = self._codes([truth or "" for truth in truths])
        # Of two labels, a wrong answer leaves only the other.
        unknown = np.where((labels == 2) & (given < 2), 1 - given, labels + 1)
        right = [
            truth is not None and is_right(answer, truth)
            for answer, truth in zip(answers, truths, strict=True)
        ]
        codes = np.where(right, given, np.where(own < labels, own, unknown))
        return np.where([truth is None for truth in truths], NO_LABEL, codes)

    @cached_property
    def _places(self) -> dict[str, int]:
        return places(self.spec.labels)
