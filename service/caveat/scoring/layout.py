"""The output's columns: the inputs' own, then the result's fields, then `error`."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from caveat.files.sources import Source
from caveat.scoring.scorers import Scorer
from caveat.tasks.fields import parts
from caveat.tasks.results import Map, Result

_CELL_TYPES: dict[Any, type] = {Map: float, None: float, Sequence: str}
_SUMMARY = ("min", "mean", "max")

FieldPath = tuple[str, ...]
"""The keys that lead to one value in a result's JSON form, such as ("interval", "lower")."""


@dataclass
class Scored:
    """Rows that are ready to be written."""

    source: Source
    cells: dict[str, Sequence[Any]]
    """The source's own columns, by their names there."""
    results: Sequence[Result | None]
    added: dict[str, Sequence[str | None]]
    """`error`, and whatever else the run itself adds."""


class Layout:
    """The result's names never change, since scripts rely on them. An input's column gives way."""

    def __init__(self, scorer: Scorer, sources: Sequence[Source], added: Sequence[str]) -> None:
        self.sources, self.added = sources, added
        self.fields: dict[str, tuple[FieldPath, type]] = {}
        for path, kind in _fields(scorer):
            name = "_".join(path)
            while name in self.fields:  # The targets a_b and c, beside a and b_c.
                name += "_"
            self.fields[name] = path, kind
        self.nested = list(dict.fromkeys(path[0] for path, _ in self.fields.values()))
        # Spreadsheets and SQL take `Error` and `error` for one name.
        reserved = {name.casefold() for name in (*self.fields, *self.nested, *added)}
        own = list(dict.fromkeys(column for source in sources for column in source.kinds))
        taken = reserved | {column.casefold() for column in own}
        self.own: dict[str, str] = {}
        """Each own column's name in the output, by its name in its source."""
        for column in own:
            name = column
            if column.casefold() in reserved:
                while name.casefold() in taken:
                    name = f"input_{name}"
                taken.add(name.casefold())
            self.own[column] = name

    @property
    def names(self) -> list[str]:
        return [*self.own.values(), *self.fields, *self.added]

    def own_cells(self, scored: Scored, column: str, typed: bool) -> Sequence[Any]:
        """`typed` turns the numbers of a text file into numbers."""
        cells = scored.cells.get(column) or [None] * len(scored.results)
        read = scored.source.readers.get(column)
        return read(cells) if typed and read else cells

    def result_cells(self, scored: Scored) -> list[Sequence[Any]]:
        """Every column after the own ones."""
        found: dict[FieldPath, Sequence[Any]] = {(): scored.results}

        def follow(path: FieldPath) -> Sequence[Any]:
            if path not in found:
                key = path[-1]
                found[path] = [
                    None if value is None else value[key] if type(value) is dict else getattr(value, key)
                    for value in follow(path[:-1])
                ]
            return found[path]

        if "reasons" in self.fields:
            found["reasons",] = [
                "; ".join(map(str, reasons or ())) or None for reasons in follow(("reasons",))
            ]
        return [follow(path) for path, _ in self.fields.values()] + [
            scored.added[name] for name in self.added
        ]


def _fields(scorer: Scorer) -> list[tuple[FieldPath, type]]:
    """The answer comes first, and last what has a column for each label or each pair of targets."""
    found = {part.name: part for part in parts(scorer.task, scorer.kind.reads, scorer.recorded)}
    return [
        ((*part.path, *keys), _CELL_TYPES.get(part.kind, part.kind))
        for part in sorted(
            found.values(), key=lambda part: (part.optional, part.axes > found["prediction"].axes)
        )
        for keys in product(*[scorer.labels or scorer.targets] * part.axes, *[_SUMMARY] * (part.kind is Map))
    ]
