"""A row's values inside the graph, on their way to a model."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from caveat.arrays import Array, Floats, Integers
from caveat.datasets.examples import Examples
from caveat.engine.runtime import INPUT
from caveat.inputs import TableEncoder
from caveat_training.importers.graph import DOUBLE, INT64, Graph
from caveat_training.importers.onnx_file import open_session
from caveat_training.importers.source import SCORES, Converted
from caveat_training.importers.tables.reading import Data


@dataclass(frozen=True)
class Slot:
    """A column of a matrix of doubles, with NaN for a gap."""

    matrix: str
    at: int
    rounded: bool = False
    """Whether its last digits may differ from the model's own, as ONNX Runtime's logarithm does from NumPy's."""


@dataclass(frozen=True, eq=False)
class Coded:
    """A column that depends on one category or boolean alone. Whatever is done to it is done to `values`."""

    feature: str
    values: Array
    """For each of the feature's values, for a new one, and for a gap."""

    def mapped(self, change: Callable[[Any], Any]) -> "Coded":
        return Coded(self.feature, np.array(list(map(change, self.values)), object))


Cell = Slot | Coded


def slots(matrix: str, width: int, rounded: bool = True) -> list[Cell]:
    return [Slot(matrix, at, rounded) for at in range(width)]


def slots_from(matrix: str, cells: Sequence[Cell]) -> list[Cell]:
    """For columns that were made of `cells`, one of each, by the very arithmetic of the model's own."""
    return [Slot(matrix, at, isinstance(cell, Slot) and cell.rounded) for at, cell in enumerate(cells)]


class Rows:
    def __init__(self, data: Data) -> None:
        encoder = TableEncoder(data.schema)
        self.data, self.graph = data, Graph.taking(encoder.shape, DOUBLE)
        self.tensor = encoder.encode(data.table.examples().inputs).tensor
        self._places = {feature.name: at for at, feature in enumerate(data.schema.features, encoder.width)}

    def cell(self, name: str) -> Cell:
        meanings = self.data.meanings.get(name)
        return (
            Slot(INPUT, self._places[name]) if meanings is None else Coded(name, np.array(meanings, object))
        )

    def values(self, name: str) -> Array:
        """DATA's own, as the model takes them."""
        plain, cell = self.tensor[:, self._places[name]], self.cell(name)
        return plain if isinstance(cell, Slot) else cell.values[np.nan_to_num(plain, nan=-1).astype(int)]

    def frame(self, names: Mapping[Any, str | None], categories: Mapping[str, Sequence[Any]]) -> pd.DataFrame:
        """`names` has DATA's column for each of the model's, if it uses it. `categories` get pandas' own type."""
        columns = {}
        for own, name in names.items():
            values = pd.Series(self.values(name) if name else np.full(len(self.tensor), np.nan))
            if name and name in categories:
                columns[own] = values.where(values.isin(categories[name])).astype(
                    pd.CategoricalDtype(categories[name])
                )
            else:
                # By what the column can hold: one of words may be empty throughout DATA.
                worded = any(isinstance(value, str) for value in self.data.meanings.get(name or "", ()))
                columns[own] = values if worded else values.astype(float)
        return pd.DataFrame(columns)

    def looked_up(self, feature: str, table: Array) -> str:
        """The row of `table` for each input's value."""
        place = np.array(list(self.data.meanings).index(feature))
        return self.graph("Gather", table, self.graph("Gather", self._codes, place, axis=1))

    def grouped(self, cells: Sequence[Cell]) -> tuple[str, Integers]:
        """A matrix of doubles, and the place of each of the cells in it."""
        groups = defaultdict(list)
        for at, cell in enumerate(cells):
            groups[(type(cell), cell.matrix if isinstance(cell, Slot) else cell.feature)].append(at)
        parts = []
        for (kind, name), members in groups.items():
            own: list[Any] = [cells[at] for at in members]
            if kind is Slot:
                parts.append(self.graph.columns(name, [cell.at for cell in own]))
            else:
                parts.append(self.looked_up(name, np.array([numbers(cell.values) for cell in own]).T))
        return self.graph.joined(parts), np.argsort(np.concatenate(list(groups.values())))

    def matrix(self, cells: Sequence[Cell]) -> str:
        matrix, places = self.grouped(cells)
        return matrix if (np.diff(places) == 1).all() else self.graph.columns(matrix, places)

    def computed(self, cells: Sequence[Cell], count: int) -> Floats:
        """What the graph so far makes of DATA's first rows."""
        session = open_session(self.graph.finished({"cells": self.matrix(cells)}))
        found: Floats = session.run(None, {INPUT: self.tensor[:count]})[0]
        return found

    def converted(
        self,
        name: str,
        scores: str,
        own: Callable[[], Array],
        labelled: tuple[tuple[str, ...], Examples, bool] | None,
        **more: Any,
    ) -> Converted:
        """`labelled` is what `match_labels` gave, for a classifier."""
        table = self.data.table
        labels, examples, guessed = labelled or ((), table.examples(), False)
        graph = self.graph.finished({SCORES: scores})
        more |= {"guessed": guessed, "table": table, "known": self.data.known}
        return Converted(
            name, self.data.schema, graph, labels, examples, own, label_column=table.targets[0].name, **more
        )

    @cached_property
    def _codes(self) -> str:
        """`caveat calibrate` may add categories to the schema. To the model they stay new."""
        graph, new = self.graph, np.array([len(values) - 2.0 for values in self.data.meanings.values()])
        plain = graph.columns(INPUT, [self._places[name] for name in self.data.meanings])
        return graph.cast(graph("Where", graph("IsNaN", plain), new + 1, graph("Min", plain, new)), INT64)


def numbers(values: Array) -> Floats:
    """NaN for what is none, such as a new category's stand-in."""
    found: Floats = pd.to_numeric(values, errors="coerce").astype(float)
    return found
