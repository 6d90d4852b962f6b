"""What a table's encoded columns are to a model's doubts, and a row that stands for the rest."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from caveat.arrays import Floats, Integers
from caveat.bundle.schema import TableInput
from caveat.datasets.examples import Examples
from caveat.datasets.tables.timeline import passing
from caveat.datasets.tables.training import TrainingTable
from caveat.inputs.cells import quoted
from caveat.inputs.columns import feature_columns
from caveat.progress import say, some


@dataclass(frozen=True)
class Layout:
    numbers: list[int]
    """The columns in which a value can be strange: the numbers, but for those that move with time."""
    passing: list[int]
    """The columns of the features that move with time."""

    @classmethod
    def of(cls, table: TrainingTable, schema: TableInput, time: str | None) -> Self:
        ordered = {c.name: c.values for c in table.features if c.type in ("date", "number")}
        moving = passing(time, ordered) if time else []
        if moving:
            say(f"a later time does not make a row unfamiliar, in {some(map(quoted, moving))}")
        places = list(zip(schema.features, feature_columns(schema), strict=True))
        return cls(
            [own.start for feature, own in places if feature.type == "number" and feature.name not in moving],
            [at for feature, own in places if feature.name in moving for at in range(own.start, own.stop)],
        )


def typical_row(examples: Examples, encoded: Floats, train: Integers) -> dict[str, Any]:
    """For a bundle's example: the training row nearest to their mean, so that it is answered as familiar."""
    distances = np.square(encoded[train] - encoded[train].mean(axis=0)).sum(axis=1)
    return dict(examples.inputs[train[distances.argmin()]])
