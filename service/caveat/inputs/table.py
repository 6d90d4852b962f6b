"""Rows to a float32 matrix.

Each feature's columns come in the schema's order. One that may be missing has a last column that says so,
and its others are then zero, as are those of a new category or an unexpected gap.
The loop is plain Python, which beats NumPy on the usual request of one row.

An imported model needs the values themselves, so its matrix is of doubles and ends with a column for each feature:
a number, 0 or 1 for a boolean, or a category's place among `categories` and `rare`, which for a new one is past
their end. A gap, or a date, is NaN.
"""

from array import array
from collections.abc import Callable, Iterable, Mapping
from datetime import date
from math import nan
from typing import Any

import numpy as np

from caveat.arrays import Floats
from caveat.bundle.schema import Feature, NumberFeature, TableInput
from caveat.errors import InputError
from caveat.inputs.batch import INPUT, Batch, Encoder, UnseenValue
from caveat.inputs.categories import Categories, missing_test
from caveat.inputs.features import FURTHEST, LARGEST_NUMBER, Encode, Read, cell_encoder

# From here on NumPy's fixed cost is less than the loop's.
_MANY_ROWS = 8
_PLAIN_TYPES: dict[str, tuple[type, ...]] = {"number": (float, int), "boolean": (bool,)}


class TableEncoder(Encoder):
    def __init__(self, schema: TableInput) -> None:
        self._cells = [_cell(feature, schema) for feature in schema.features]
        self.width: int = sum(width + missing for _, missing, width, *_ in self._cells)
        """Of the standard columns."""
        then_plain = schema.encoding == "standard-one-hot-then-plain"
        self._plain_steps = list(map(_plain_step, schema.features)) if then_plain else []
        self.shape: tuple[int, ...] = (self.width + len(self._plain_steps),)
        self.dtype: type = np.float64 if then_plain else np.float32
        self._scores = {feature.name for feature in schema.features if getattr(feature, "score", None)}
        self._categories = {
            feature.name: Categories((*feature.categories, *feature.rare))
            for feature in schema.features
            if feature.type == "category"
        }
        numbers = [feature for feature in schema.features if isinstance(feature, NumberFeature)]
        self._only_numbers = len(numbers) == self.shape[0] and not schema.missing_values
        self._means, self._scales = np.array([(n.mean, n.scale) for n in numbers]).reshape(-1, 2).T

    def encode(self, inputs: Iterable[Any]) -> Batch:
        rows = list(inputs)
        if self._only_numbers and len(rows) >= _MANY_ROWS and (tensor := self._all_numbers(rows)) is not None:
            return Batch({INPUT: tensor}, [()] * len(rows), [])
        values, unseen = array("d" if self._plain_steps else "f"), []
        for index, row in enumerate(rows):
            if type(row) is not dict and not isinstance(row, Mapping):
                names = ", ".join(name for name, *_ in self._cells)
                raise InputError(f"this model takes an object with the features {names}", index=index)
            unseen.append(self._append(row, index, values))
        tensor = np.frombuffer(values, self.dtype).reshape(len(unseen), *self.shape)
        return Batch({INPUT: tensor}, unseen, [])

    def plain(self, row: Mapping[str, Any]) -> dict[str, Any]:
        """A row that `encode` accepts, with each value as it was read."""
        return {name: None if row[name] is None else read(row[name]) for name, *_, read, _ in self._cells}

    def tidy(self, row: Mapping[str, Any]) -> dict[str, Any]:
        """`plain`, with floats, and dates as ISO 8601 text: the form in which training gets a file's rows."""
        cells = self.plain(row)
        for name, cell in cells.items():
            if isinstance(cell, date):
                cells[name] = cell.isoformat().removesuffix("T00:00:00")
            elif type(cell) is int:
                cells[name] = float(cell)
        return cells

    def _all_numbers(self, rows: list[Any]) -> Floats | None:
        """What the loop gives, several times faster. None if anything is unusual, for the loop to judge."""
        if set(map(type, rows)) != {dict}:
            return None
        names = [name for name, *_ in self._cells]
        cells = [row.get(name) for row in rows for name in names]
        if not set(map(type, cells)) <= {float, int}:
            return None
        try:
            values = np.array(cells, np.float64).reshape(len(rows), -1)
        except OverflowError:
            return None
        if not np.abs(values).max() < LARGEST_NUMBER:
            return None
        with np.errstate(over="ignore"):
            standard: Floats = (values - self._means) / self._scales
        return standard.clip(-FURTHEST, FURTHEST).astype(np.float32)

    def _append(self, row: Mapping[str, Any], index: int, values: "array[float]") -> tuple[UnseenValue, ...]:
        unseen: tuple[UnseenValue, ...] = ()
        cells = []
        for name, may_be_missing, width, plain, read, encode in self._cells:
            value = row.get(name)
            try:
                if value is None:
                    if name not in row:
                        raise InputError("this required feature is missing")
                elif type(value) not in plain:
                    value = read(value)
                columns = None if value is None else encode(value)
            except InputError as error:
                raise type(error)(error.reason, index=index, field=name) from None
            if columns is None:
                columns = [0.0] * width
                if value is not None:
                    like = self._categories[name].like(value) if name in self._categories else None
                    unseen += (UnseenValue(name, "new_category", like),)
                elif name in self._scores:
                    raise InputError("is the model's own output, and cannot be null", index=index, field=name)
                elif not may_be_missing:
                    unseen += (UnseenValue(name, "missing"),)
            values.extend(columns)
            if may_be_missing:
                values.append(value is None)
            cells.append(value)
        if steps := self._plain_steps:
            values.extend(
                [nan if cell is None else step(cell) for step, cell in zip(steps, cells, strict=True)]
            )
        return unseen


def _plain_step(feature: Feature) -> Callable[[Any], float]:
    if feature.type != "category":
        return (lambda _: nan) if feature.type == "date" else float
    places = {name: at for at, name in enumerate((*feature.categories, *feature.rare))}
    return lambda name: places.get(name, len(places))


def _cell(feature: Feature, schema: TableInput) -> tuple[str, bool, int, tuple[type, ...], Read, Encode]:
    """With the types of value that need no reading."""
    width, read, encode = cell_encoder(feature)
    if not (is_marked := missing_test(schema.missing_values, feature.name)):
        return feature.name, feature.missing, width, _PLAIN_TYPES.get(feature.type, ()), read, encode
    return (
        feature.name,
        feature.missing,
        width,
        (),
        lambda cell: None if is_marked(cell) else read(cell),
        encode,
    )
