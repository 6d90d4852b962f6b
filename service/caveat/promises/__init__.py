"""The one list of promises. Serving, evaluation, the audit and repair all go through `Promises`."""

from collections.abc import Iterable, Mapping
from functools import cache, partial
from typing import Any, TypeAlias, TypeVar

import numpy as np

from caveat.arrays import Flags
from caveat.bundle.answers import LabelledAnswers
from caveat.bundle.manifest import Manifest
from caveat.promises.accepted_error import AcceptedError
from caveat.promises.base import (
    Answers,
    Decisions,
    Limits,
    Outcomes,
    Part,
    Promise,
    TruthArrays,
    segment_names,
)
from caveat.promises.coverage import Coverage
from caveat.promises.false_alarms import FalseAlarms
from caveat.promises.missed import Missed

PROMISES: list[type[Promise[Any]]] = [Coverage, FalseAlarms, Missed, AcceptedError]
"""Each is fitted to what those before it leave."""

Suspension: TypeAlias = tuple[str, Part]
"""A promise's name, and the part of it that is broken."""
Kind = TypeVar("Kind", bound=Promise[Any])


class Promises:
    """Those of one bundle. `fitted` is what `fit` gives: each promise's thresholds, by its name."""

    def __init__(self, manifest: Manifest, answers: LabelledAnswers) -> None:
        self.manifest, self.answers = manifest, answers
        self.each = {kind.name: kind(manifest, answers) for kind in PROMISES}

    def __getitem__(self, kind: type[Kind]) -> Kind:
        promise = self.each[kind.name]
        assert isinstance(promise, kind)
        return promise

    def fit(self, limits: Limits) -> dict[str, Any]:
        fitted: dict[str, Any] = {}
        for name, promise in self.each.items():
            fitted[name] = promise.fit(
                limits, cache(partial(self.decide, limits, dict(fitted), self.answers))
            )
        return fitted

    def decide(self, limits: Limits, fitted: Mapping[str, Any], answers: Answers) -> Decisions:
        prediction = limits.rule.predictions(answers.forecast) if limits.rule else answers.forecast.prediction
        decisions = Decisions(prediction, answers.segments, np.ones(len(prediction), bool))
        for name, thresholds in fitted.items():
            self.each[name].apply(thresholds, limits, answers, decisions)
        return decisions

    def outcomes(self, limits: Limits, decisions: Decisions, truths: TruthArrays) -> dict[str, Outcomes]:
        found, segmented = {}, segment_names(self.manifest)
        for name, promise in self.each.items():
            found[name] = promise.outcomes(limits, decisions, truths)
            if segmented and promise.by_segment:
                found[name].segments = decisions.segments
        return found

    def guarded(self, limits: Limits, decisions: Decisions, suspended: Iterable[Suspension]) -> Flags:
        """The accepted answers that go to a person for now."""
        guarded = np.zeros(len(decisions.accepted), bool)
        for name, part in suspended:
            guarded |= self.each[name].guards(limits, decisions, part)
        return guarded & decisions.accepted
