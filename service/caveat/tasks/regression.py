"""One number, with the interval that holds the truth."""

from collections.abc import Sequence

import numpy as np

from caveat.arrays import Floats
from caveat.bundle.manifest import ModelSpec
from caveat.heads.forecast import Numbers
from caveat.heads.nig import NIG
from caveat.heads.regions import Intervals
from caveat.promises.base import Decisions
from caveat.promises.rules import NumberRule
from caveat.tasks.base import shared_fields
from caveat.tasks.numbers import NumberTask
from caveat.tasks.options import Options
from caveat.tasks.results import Interval, RegressionResult, Result


class Regression(NumberTask[NIG]):
    tolerance_rule = NumberRule

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec, head_width=4)

    def opinion(self, raw: Floats) -> NIG:
        return NIG.from_raw(raw)

    def forecast(self, opinion: NIG) -> Numbers:
        (target,) = self.spec.targets
        return self._outlined(opinion.forecast(target.mean, target.scale), opinion.outline)

    def results(self, opinion: NIG, decisions: Decisions, options: Sequence[Options]) -> list[Result]:
        region = decisions.region
        assert isinstance(region, Intervals)
        squared_unit, values = (
            self.spec.targets[0].scale ** 2,
            (decisions.prediction, region.lower, region.upper),
        )
        numbers = np.array([*(v[:, 0] for v in values), *opinion.variances(), opinion.vacuity]).T.tolist()
        return [
            RegressionResult(
                prediction=value,
                interval=Interval(lower, upper),
                aleatoric_variance=aleatoric * squared_unit,
                epistemic_variance=epistemic * squared_unit,
                vacuity=vacuity,
                dissonance=None,
                **shared,
            )
            for (value, lower, upper, aleatoric, epistemic, vacuity), shared in zip(
                numbers, shared_fields(decisions), strict=True
            )
        ]
