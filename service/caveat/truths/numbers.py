"""The truth of a model of one number, or of several."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np

from caveat.arrays import Array
from caveat.bundle.manifest import Target
from caveat.datasets.load import DataOptions
from caveat.errors import InputError
from caveat.files import Table
from caveat.files.columns import CellReader, cell_readers
from caveat.inputs.cells import quoted
from caveat.inputs.features import LARGEST_NUMBER
from caveat.truths.base import Doubter, ReadCell, Truths
from caveat.truths.doubts import KnownRange


class NumberTruths(Truths):
    task = "regression"
    stored_type: ClassVar[Any] = int | float

    def read(self, given: Any) -> Any:
        return read_number(given)

    def doubter(self, targets: Sequence[Target], known: Array | None) -> Doubter:
        columns = np.empty((len(targets), 0)) if known is None else known.T
        ranges = [KnownRange.of(*pair) for pair in zip(targets, columns, strict=True)]
        return lambda truth: next(filter(None, map(KnownRange.doubt, ranges, self.cells(truth))), None)

    def cell_readers(self, table: Table, columns: Sequence[int], options: DataOptions) -> dict[int, ReadCell]:
        readers = cell_readers(table, dict.fromkeys(columns, "number"))
        return {at: partial(_read_cell, reader) for at, reader in readers.items()}


class SeveralNumberTruths(NumberTruths):
    task, stored_type, several = "multi_regression", dict, True

    def read(self, given: Any) -> dict[str, float | None]:
        names = ", ".join(self.targets)
        if type(given) is not dict or all(value is None for value in given.values()):
            raise InputError(f"must be an object with a number for one or more of {names}")
        for name in given.keys() - self.targets:
            raise InputError(f"{quoted(name)} is not a target of this model; its targets are {names}")
        return {
            name: None if given.get(name) is None else read_number(given[name], f"{name} ")
            for name in self.targets
        }

    def can_give(self, truth: Any) -> bool:
        return isinstance(truth, dict) and any(value is not None for value in self.cells(truth))

    def as_example(self, truth: Any) -> list[float]:
        return [math.nan if value is None else float(value) for value in self.cells(truth)]


def read_number(given: Any, which: str = "") -> float:
    if type(given) not in (int, float) or not abs(given) <= LARGEST_NUMBER:
        found = f"the text {quoted(given)}" if isinstance(given, str) else quoted(given)
        raise InputError(f"{which}must be a finite number, not {found}")
    return float(given)


def _read_cell(reader: CellReader, cell: Any) -> Any:
    (value,), problems = reader.column([cell])
    if problems:
        raise InputError(f"{problems[0]}; correct the cell or leave it empty")
    return value
