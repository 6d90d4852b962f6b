"""A label, with the set of labels that holds the truth."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from caveat.arrays import Array, Floats
from caveat.heads.dirichlet import Dirichlet
from caveat.heads.forecast import Labels
from caveat.heads.regions import NO_LABEL, Sets
from caveat.promises.base import Decisions
from caveat.promises.rules import LabelRule, Rule
from caveat.tasks.base import Task, shared_fields
from caveat.tasks.figures.labels import LabelFigures
from caveat.tasks.options import Options
from caveat.tasks.results import ClassificationResult, Result


class Classification(Task[Dirichlet]):
    figures_type = LabelFigures

    def suits(self, shape: tuple[int, ...]) -> bool:
        return shape == (len(self.spec.labels),)

    def opinion(self, raw: Floats) -> Dirichlet:
        return Dirichlet.about(raw) if self.spec.imported else Dirichlet.from_raw(raw, self.spec.evidence)

    def forecast(self, opinion: Dirichlet) -> Labels:
        return Labels(opinion.probabilities, opinion.evidence.argmax(axis=1))

    def truth_array(self, truths: Sequence[str | None]) -> Array:
        return np.array([self._places.get(truth, NO_LABEL) for truth in truths])

    @classmethod
    def rule(cls, costs: Floats | None, tolerance: float | str | None, needed: bool) -> Rule:
        super().rule(costs, tolerance, needed=False)
        return LabelRule(costs)

    def results(self, opinion: Dirichlet, decisions: Decisions, options: Sequence[Options]) -> list[Result]:
        assert isinstance(decisions.region, Sets)
        labels, members, predictions = (
            self.spec.labels,
            decisions.region.members.tolist(),
            decisions.prediction.tolist(),
        )
        order = np.argsort(-opinion.evidence, axis=1, kind="stable").tolist()
        probabilities, shared = opinion.probabilities.tolist(), shared_fields(decisions)
        numbers = np.array([*opinion.variances(), opinion.vacuity, opinion.dissonance()]).T.tolist()
        return [
            ClassificationResult(
                prediction=labels[predictions[at]],
                prediction_set=[labels[label] for label in order[at] if members[at][label]],
                probabilities=dict(zip(labels, probabilities[at], strict=True)),
                aleatoric_variance=aleatoric,
                epistemic_variance=epistemic,
                vacuity=vacuity,
                dissonance=dissonance,
                **shared[at],
            )
            for at, (aleatoric, epistemic, vacuity, dissonance) in enumerate(numbers)
        ]

    def read_back(self, results: Sequence[dict[str, Any]]) -> tuple[Array, Sets]:
        members = np.zeros((len(results), len(self._places)), bool)
        for own, result in zip(members, results, strict=True):
            own[[self._places[label] for label in result["prediction_set"]]] = True
        return self.truth_array([result["prediction"] for result in results]), Sets(members)

    @cached_property
    def _places(self) -> dict[str | None, int]:
        return {label: at for at, label in enumerate(self.spec.labels)}
