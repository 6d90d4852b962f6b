"""A row's values inside the graph, on their way to a model."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import scipy

from caveat.arrays import Array, Floats, Integers
from caveat.datasets.examples import Examples
from caveat.engine.runtime import INPUT
from caveat.errors import CaveatError
from caveat.inputs import TableEncoder
from caveat_training.importers.graph import DOUBLE, INT64, Graph
from caveat_training.importers.onnx_file import open_session
from caveat_training.importers.source import SCORES, Converted
from caveat_training.importers.tables.adjustments import Margin, Operators, Preparation, in_numpy
from caveat_training.importers.tables.alternatives import Alternatives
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
        self._slots = {
            name: Slot(INPUT, at) for name, at in self._places.items() if name not in data.meanings
        }
        self._splits: dict[Slot, Floats] = {}
        if changed := [name for name in self._slots if name in data.preparations]:
            plain = self.graph.columns(INPUT, [self._places[name] for name in changed])
            matrix = Preparation.stacked([data.preparations[name] for name in changed])(self.graph, plain)
            self._slots |= {
                name: Slot(matrix, at, data.preparations[name].rescales) for at, name in enumerate(changed)
            }

    def cell(self, name: str) -> Cell:
        return self._slots.get(name) or Coded(name, np.array(self.data.meanings[name], object))

    def values(self, name: str) -> Array:
        """DATA's own, as the model takes them."""
        plain, cell = self._plain(name), self.cell(name)
        if isinstance(cell, Slot):
            return np.asarray(self.data.preparations.get(name, Preparation())(in_numpy, plain))
        return np.asarray(cell.values[np.nan_to_num(plain, nan=-1).astype(int)])

    def note_splits(self, cells: Sequence[Cell], features: Integers, thresholds: Floats) -> None:
        """Tells where trees split `cells`, for DATA to be compared with. Each threshold is on one of `features`."""
        for at, cell in enumerate(cells):
            own = np.unique(thresholds[(features == at) & (np.abs(thresholds) < 1e30)])
            if isinstance(cell, Slot) and len(own):
                self._splits[cell] = own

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
        unnamed: Sequence[str] = (),
        margin: Margin | None = None,
        assumed: Sequence[str] = (),
        **more: Any,
    ) -> Converted:
        """`labelled` is what `match_labels` gave. `unnamed` are the columns of a model that does not name them."""
        data, given, margin = self.data, self.data.header.given, margin or Margin()
        labels, examples, guessed = labelled or ((), data.table.examples(), False)
        if labels and (given.target_transform or given.exposure or (given.offset and len(labels) > 2)):
            raise CaveatError(
                "--target-transform and --exposure are for a number, and --offset also for two labels"
            )

        def adjusted(do: Operators, found: Any, column: Callable[[str], Any]) -> Any:
            offset, exposure = (
                column(data.header.spelled(each)) if each else None for each in (given.offset, given.exposure)
            )
            if not labels:
                return margin.adjusted(do, found, given.target_transform, offset, exposure)
            return found if offset is None else margin.adjusted_logits(do, found, offset)

        def own_adjusted() -> Array:
            if labels and not given.offset:
                return own()
            found = in_numpy("Log", own()) if labels else own()
            found = adjusted(in_numpy, found, lambda name: self._plain(name)[:, None])
            return np.asarray(scipy.special.softmax(found, axis=1) if labels else found)

        scores = adjusted(self.graph, scores, lambda name: self.graph.columns(INPUT, [self._places[name]]))
        graph = self.graph.finished({SCORES: scores})
        others = Alternatives(
            data,
            {
                name: self._plain(name) if name in self._slots else numbers(self.values(name))
                for name in data.numeric
            },
            {name: self._plain(name) for name in data.known if name not in data.numeric},
            {name: self._splits[slot] for name, slot in self._slots.items() if slot in self._splits},
            self._runner(graph, bool(labels), more.get("alone", False)),
            margin,
            [] if given.features else list(unnamed),
        )
        more |= {"guessed": guessed, "table": data.table, "known": data.known, "alternatives": others}
        more |= {"doubts": others.doubts(), "assumed": [*others.assumed(), *assumed]}
        return Converted(
            name,
            data.schema,
            graph,
            labels,
            examples,
            own_adjusted,
            label_column=data.table.targets[0].name,
            **more,
        )

    def _plain(self, name: str) -> Floats:
        """DATA's numbers, or the places of its categories."""
        return self.tensor[:, self._places[name]]

    def _runner(
        self, graph: bytes, labelled: bool, alone: bool
    ) -> Callable[[Integers, Mapping[str, Floats]], Floats]:
        session = cache(partial(open_session, graph))

        def answers(rows: Integers, changed: Mapping[str, Floats]) -> Floats:
            tensor = self.tensor[rows]
            for name, values in changed.items():
                if name in self.data.numeric and name in self.data.meanings:
                    codes = numbers(np.array(self.data.meanings[name][:-2], object))
                    same = values[:, None] == codes
                    values = np.where(same.any(axis=1), same.argmax(axis=1), len(codes) + 0 * values)
                tensor[:, self._places[name]] = values
            parts = np.split(tensor, len(tensor) if alone else 1)
            scores = np.concatenate([session().run(None, {INPUT: part})[0] for part in parts])
            return np.asarray(scipy.special.softmax(scores, axis=1) if labelled else scores)

        return answers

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
