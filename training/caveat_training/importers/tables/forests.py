"""Any library's trees into the graph, splitting exactly where the library does."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from caveat.arrays import Floats
from caveat_training.export_trees import Tree, tree_node
from caveat_training.importers.graph import FLOAT
from caveat_training.importers.source import ConversionError
from caveat_training.importers.tables.rows import Cell, Coded, Rows, Slot, numbers

Link = Literal["number", "exp", "sigmoid", "square", "logits", "sigmoids", "probabilities"]
# A threshold can be a very value of the data, which must go left though its last digits were rounded otherwise.
_SLACK = 1e-13


@dataclass(frozen=True)
class Forest:
    trees: list[Tree]
    offsets: Floats
    """Added to each sum."""
    link: Link
    """What the sums are, or what makes a number of them."""
    single: bool = False
    """Whether the library rounds its inputs to float32."""
    categories: Mapping[int, Sequence[Any]] = field(default_factory=dict)
    """For a feature that is given by name, the names in the order of their codes."""
    gaps: Mapping[int, float] = field(default_factory=dict)
    """For a feature, a value that counts as missing."""

    @property
    def labelled(self) -> bool:
        return self.link in ("logits", "sigmoids", "probabilities")

    def written(self, rows: Rows, cells: Sequence[Cell]) -> str:
        """To (N, K) logits, or (N, 1) numbers."""
        graph, width = rows.graph, len(self.offsets)
        cells = [
            _coded(cell, self.categories[at]) if at in self.categories else cell
            for at, cell in enumerate(cells)
        ]
        trees, cells = _without_sets(self.trees, cells)
        matrix, places = rows.grouped(cells)
        rows.note_splits(
            cells,
            *(
                np.concatenate([getattr(t, name)[t.left >= 0] for t in trees])
                for name in ("feature", "threshold")
            ),
        )
        if self.single:
            matrix = graph.cast(graph.cast(matrix, FLOAT))
        if self.gaps:
            marks = np.full(len(cells), np.nan)
            marks[places[list(self.gaps)]] = list(self.gaps.values())
            matrix = graph("Where", graph("Equal", matrix, marks), np.nan, matrix)
        sizes = np.zeros(len(cells))
        for tree in () if self.single else trees:
            splits = (tree.left >= 0) & (np.abs(tree.threshold) < 1e100)
            np.maximum.at(sizes, tree.feature[splits], np.abs(tree.threshold[splits]))
        slack = _SLACK * sizes * [isinstance(cell, Slot) and cell.rounded for cell in cells]
        trees = [
            replace(t, feature=places[t.feature], threshold=t.threshold + slack[t.feature]) for t in trees
        ]
        sums = graph(
            "Add", graph.cast(graph.add(tree_node(trees, matrix, width, doubles=True))), self.offsets
        )
        if self.link in ("sigmoid", "sigmoids"):
            sums = graph.sigmoid(sums)
        if self.labelled:
            return graph.logits(sums, width, probabilities=self.link != "logits")
        if self.link == "square":
            return graph("Mul", sums, graph("Abs", sums))
        return graph("Exp", sums) if self.link == "exp" else sums


def _require_coded(cell: Cell) -> Coded:
    if not isinstance(cell, Coded):
        raise ConversionError("the trees take as a category a number that an earlier step computes")
    return cell


def _coded(cell: Cell, names: Sequence[Any]) -> Coded:
    codes = {name: at for at, name in enumerate(names)}
    return _require_coded(cell).mapped(lambda value: codes.get(value, np.nan))


def _without_sets(trees: Sequence[Tree], cells: list[Cell]) -> tuple[list[Tree], list[Cell]]:
    """Each set of categories that a tree asks about becomes a column: 0 where the answer leads left."""
    places: dict[tuple[str, bytes], int] = {}
    codes: dict[int, Floats] = {}
    wider, plain = list(cells), []
    for tree in trees:
        feature, threshold = tree.feature.copy(), tree.threshold.copy()
        for node, members in tree.members.items():
            cell = _require_coded(cells[at := int(feature[node])])
            own = codes[at] = codes[at] if at in codes else np.trunc(numbers(cell.values))
            right = ~np.where(np.isnan(own), tree.missing_left[node], np.isin(own, members))
            if (key := (cell.feature, right.tobytes())) not in places:
                places[key] = len(wider)
                wider.append(Coded(cell.feature, 1.0 * right))
            feature[node], threshold[node] = places[key], 0.5
        plain.append(replace(tree, feature=feature, threshold=threshold, members={}))
    return plain, wider
