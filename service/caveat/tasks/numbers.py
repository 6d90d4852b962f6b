"""What the tasks of one number and of several share."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from caveat.arrays import Array, Floats
from caveat.bundle.manifest import ModelSpec
from caveat.heads.amounts import OUTLINE_WIDTH, Amounts
from caveat.heads.forecast import Numbers
from caveat.heads.nig import NIG
from caveat.heads.niw import NIW
from caveat.heads.regions import Intervals
from caveat.tasks.base import Task
from caveat.tasks.figures.numbers import NumberFigures

Opinion = TypeVar("Opinion", NIG, NIW)


class NumberTask(Task[Opinion]):
    figures_type = NumberFigures

    def __init__(self, spec: ModelSpec, head_width: int) -> None:
        super().__init__(spec)
        self._head_width = head_width
        self._means = np.array([target.mean for target in spec.targets])
        self._units = np.array([target.scale for target in spec.targets])
        self._limits = np.array([target.limits for target in spec.targets]).T

    def suits(self, shape: tuple[int, ...]) -> bool:
        outlined = len(self._means) if self.spec.interval == "skewed" else 0
        return shape == (self._head_width + OUTLINE_WIDTH * outlined,)

    def read_back(self, results: Sequence[dict[str, Any]]) -> tuple[Array, Intervals]:
        def row(value: Any) -> list[float]:
            return (
                [value[target.name] for target in self.spec.targets] if isinstance(value, dict) else [value]
            )

        said = [
            [row(r["prediction"]), row(r["interval"]["lower"]), row(r["interval"]["upper"])] for r in results
        ]
        prediction, lower, upper = np.array(said, float).swapaxes(0, 1)
        return prediction, Intervals(lower, upper)

    def _outlined(self, student: Numbers, outline: Floats) -> Numbers:
        if self.spec.interval == "student":
            return student
        amounts = Amounts.beside(student, outline, self._means, self._units, self._limits)
        if self.spec.imported:  # A limit gives way to the model's own prediction.
            amounts.least, amounts.most = (
                np.minimum(amounts.least, amounts.mean),
                np.maximum(amounts.most, amounts.mean),
            )
        return amounts
