"""Rows to a float32 matrix.

Each feature's columns come in the schema's order. One that may be missing has a last column that says so,
and its others are then zero. The loop is plain Python, which beats NumPy on the usual request of one row.
"""

from array import array
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from caveat.bundle.schema import TableInput
from caveat.errors import InputError
from caveat.inputs.batch import Batch
from caveat.inputs.features import cell_encoder


class TableEncoder:
    dtype = np.float32

    def __init__(self, schema: TableInput) -> None:
        self._cells = [(feature.name, feature.missing, *cell_encoder(feature)) for feature in schema.features]
        self.shape: tuple[int, ...] = (sum(width + missing for _, missing, width, _ in self._cells),)

    def encode(self, inputs: Iterable[Any]) -> Batch:
        values, unseen = array("f"), []
        for index, row in enumerate(inputs):
            if type(row) is not dict and not isinstance(row, Mapping):
                names = ", ".join(name for name, *_ in self._cells)
                raise InputError(f"this model takes an object with the features {names}", index=index)
            unseen.append(self._append(row, index, values))
        return Batch(np.frombuffer(values, np.float32).reshape(len(unseen), *self.shape), unseen, [])

    def _append(self, row: Mapping[str, Any], index: int, values: "array[float]") -> bool:
        """Returns whether the row holds a category that training never saw."""
        unseen = False
        for name, may_be_missing, width, encode in self._cells:
            value = row.get(name)
            try:
                if value is not None:
                    columns = encode(value)
                    unseen |= columns is None
                elif name not in row:
                    raise InputError("this required feature is missing")
                elif not may_be_missing:
                    raise InputError("cannot be null: training saw no missing value in this column")
                else:
                    columns = None
            except InputError as error:
                raise InputError(error.reason, index=index, field=name) from None
            values.extend(columns or [0.0] * width)
            if may_be_missing:
                values.append(value is None)
        return unseen
