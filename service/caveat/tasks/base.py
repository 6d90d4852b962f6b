"""What every task does."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Generic, Protocol, TypeVar

import numpy as np

from caveat.arrays import Array, Flags, Floats
from caveat.bundle.manifest import ModelSpec
from caveat.errors import InputError
from caveat.heads.forecast import Forecast
from caveat.heads.regions import Region
from caveat.inputs.batch import Batch
from caveat.lens import PhotoSize
from caveat.promises.base import Decisions
from caveat.promises.rules import NumberRule, Rule
from caveat.tasks.figures.base import Figures
from caveat.tasks.options import Options
from caveat.tasks.results import Result


class HasVacuity(Protocol):
    @property
    def vacuity(self) -> Floats: ...


Opinion = TypeVar("Opinion", bound=HasVacuity)


class Task(ABC, Generic[Opinion]):
    """An `Opinion` is the head's evidential distribution of a whole batch of N inputs."""

    figures_type: ClassVar[type[Figures]]
    tolerance_rule: ClassVar[type[NumberRule] | None] = None

    def __init__(self, spec: ModelSpec) -> None:
        self.spec, self.figures = spec, self.figures_type(spec)

    @abstractmethod
    def suits(self, shape: tuple[int, ...]) -> bool:
        """Whether one input's raw output can have this shape."""

    @abstractmethod
    def opinion(self, raw: Floats) -> Opinion: ...

    def opinion_of(self, raw: Floats, sizes: Sequence[PhotoSize]) -> Opinion:
        """For a task whose outputs mean something else with each photo's shape and lens."""
        return self.opinion(raw)

    def opinion_for(self, raw: Floats, batch: Batch) -> Opinion:
        return self.opinion_of(raw, batch.sizes)

    def out_of_reach(self, opinion: Opinion) -> Flags | bool:
        """Which inputs are unfamiliar, whatever their OOD score."""
        return False

    def vacuity(self, opinion: Opinion) -> Floats:
        """(N,)."""
        return opinion.vacuity

    @abstractmethod
    def forecast(self, opinion: Opinion) -> Forecast: ...

    def beside_truths(self, opinion: Opinion, truths: Sequence[Any]) -> tuple[Forecast, Array]:
        """The forecast, and the truths in the form that it scores."""
        return self.forecast(opinion), self.truth_array(truths)

    def truth_array(self, truths: Sequence[Any]) -> Array:
        """From those of `Examples`. None stands for a foreign input's."""
        unknown = [np.nan] * len(self.spec.targets)
        return np.array([unknown if truth is None else np.ravel(truth) for truth in truths], float)

    def recorded_truths(self, truths: Sequence[Any], results: Sequence[dict[str, Any]]) -> Array:
        """As `truth_array`, for the truths of results in their JSON form."""
        return self.truth_array(truths)

    @classmethod
    def rule(cls, costs: Floats | None, tolerance: float | str | None, needed: bool) -> Rule | None:
        """What makes an answer wrong, where the options say. It is `needed` for a `max_error`."""
        if cls.tolerance_rule is None and (needed or tolerance is not None):
            option = "max_error" if needed else "tolerance"
            raise InputError(
                f"is for a model of {'labels, of ' * needed}one number or of depth", field=option
            )
        if cls.tolerance_rule and tolerance is not None:
            relative = isinstance(tolerance, str)
            return cls.tolerance_rule(float(str(tolerance).rstrip("%")) / (100 if relative else 1), relative)
        if needed:
            raise InputError(
                'is needed with max_error, to say by how much a number may miss: such as 5, or "10%"',
                field="tolerance",
            )
        return None

    @abstractmethod
    def results(self, opinion: Opinion, decisions: Decisions, options: Sequence[Options]) -> list[Result]:
        """Each input has its own options, since a batch can hold several requests."""

    @abstractmethod
    def read_back(self, results: Sequence[dict[str, Any]]) -> tuple[Array, Region]:
        """The prediction and the region of `Decisions`, from results in their JSON form."""


def shared_fields(decisions: Decisions) -> list[dict[str, Any]]:
    """For each input, the fields that the promises decide in the same way for every task."""
    each = zip(
        decisions.flagged.tolist(), decisions.accepted.tolist(), decisions.p_values.tolist(), strict=True
    )
    return [
        {
            "verdict": "unfamiliar" if ood else "accept" if accepted else "ambiguous",
            "ood": ood,
            "ood_p_value": p_value,
        }
        for ood, accepted, p_value in each
    ]
