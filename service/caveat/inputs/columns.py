"""Reading a feature back from the columns of an encoded row."""

import numpy as np

from caveat.arrays import Array, Integers
from caveat.bundle.manifest import ModelSpec, Segments
from caveat.bundle.schema import CategoryFeature, Input
from caveat.inputs.features import cell_encoder


def feature_columns(schema: Input) -> list[slice]:
    """Each feature's, with its flag for a missing value."""
    ends = np.cumsum([cell_encoder(feature)[0] + feature.missing for feature in schema.features]).tolist()
    return list(map(slice, [0, *ends], ends))


class Segmenter:
    """Finds each input's segment. With none, all are in segment 0."""

    def __init__(self, spec: ModelSpec, by: Segments | None) -> None:
        columns, marks = [], []
        if by:
            at = [feature.name for feature in spec.input.features].index(by.feature)
            feature, first = spec.input.features[at], feature_columns(spec.input)[at].start
            for value in by.values:
                columns.append(
                    first + (feature.categories.index(value) if isinstance(feature, CategoryFeature) else 0)
                )
                marks.append(-1 if feature.type == "boolean" and value == "false" else 1)
        self._columns, self._marks = np.array(columns, int), np.array(marks)

    def __call__(self, tensor: Array) -> Integers:
        if not len(self._columns):
            return np.zeros(len(tensor), int)
        matches = tensor[:, self._columns] == self._marks
        return np.where(matches.any(axis=1), matches.argmax(axis=1), len(self._columns))
