"""Several numbers, with intervals that hold all of them at once."""

from collections.abc import Sequence

import numpy as np

from caveat.arrays import Floats
from caveat.bundle.manifest import ModelSpec
from caveat.heads.forecast import Numbers
from caveat.heads.niw import NIW, raw_width
from caveat.heads.regions import Intervals
from caveat.promises.base import Decisions
from caveat.tasks.base import shared_fields
from caveat.tasks.numbers import NumberTask
from caveat.tasks.options import Options
from caveat.tasks.results import Interval, MultiRegressionResult, Result


class MultiRegression(NumberTask[NIW]):
    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec, raw_width(len(spec.targets)))
        self._names = [target.name for target in spec.targets]

    def opinion(self, raw: Floats) -> NIW:
        return NIW.from_raw(raw, len(self._names))

    def forecast(self, opinion: NIW) -> Numbers:
        return self._outlined(opinion.forecast(self._means, self._units), opinion.outline)

    def results(self, opinion: NIW, decisions: Decisions, options: Sequence[Options]) -> list[Result]:
        assert isinstance(decisions.region, Intervals)
        lower, upper, shared = decisions.region.lower, decisions.region.upper, shared_fields(decisions)
        aleatoric, epistemic = (part * np.outer(self._units, self._units) for part in opinion.covariances())
        return [
            MultiRegressionResult(
                prediction=self._named(decisions.prediction[at]),
                interval=Interval(self._named(lower[at]), self._named(upper[at])),
                aleatoric_variance=self._named(aleatoric[at].diagonal()),
                epistemic_variance=self._named(epistemic[at].diagonal()),
                aleatoric_covariance=self._named_rows(aleatoric[at]),
                epistemic_covariance=self._named_rows(epistemic[at]),
                dissonance=None,
                vacuity=vacuity,
                **shared[at],
            )
            for at, vacuity in enumerate(opinion.vacuity.tolist())
        ]

    def _named(self, values: Floats) -> dict[str, float]:
        return dict(zip(self._names, values.tolist(), strict=True))

    def _named_rows(self, matrix: Floats) -> dict[str, dict[str, float]]:
        return dict(zip(self._names, map(self._named, matrix), strict=True))
