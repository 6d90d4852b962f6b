"""DATA for a model that takes rows: the model says which columns count, and which of them are categories."""

import io
import math
from collections.abc import Mapping, Sequence
from contextlib import redirect_stderr, suppress
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, Self

import numpy as np

from caveat.arrays import Floats
from caveat.bundle.schema import CategoryFeature, Feature, TableInput
from caveat.datasets.tables.columns import Column, ColumnType, data_rows, guess_type
from caveat.datasets.tables.schema import fit_feature
from caveat.datasets.tables.training import Roles, TrainingTable, looks_like_id, read_training_table
from caveat.errors import CaveatError
from caveat.files import Table
from caveat.files.columns import cell_readers
from caveat.inputs.categories import Categories
from caveat.inputs.cells import is_missing, number_readings, quoted, read_text, whole_form
from caveat.progress import say, some, warn
from caveat_training.importers.source import ConversionError, FreeTextError, Given
from caveat_training.importers.tables.adjustments import Preparation

Known = Mapping[str, Sequence[Any] | None]
"""For each column that a model takes: the categories that it knows, () for a number, or None if it does not say."""

# pandas reads these as gaps, so a model that was trained through it knows them as nothing else.
_GAPS_TO_PANDAS = {"NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "None", "<NA>"}


@dataclass(frozen=True)
class Header:
    """A first look at DATA. It takes every row, since a file may be sorted by any column."""

    given: Given
    table: Table
    cells: dict[str, list[Any]]
    row_numbers: list[int]

    @classmethod
    def of(cls, given: Given, names: Sequence[str] = ()) -> Self:
        table = Table(given.data, [given.target or "", *names, *given.predictions], given.reading)
        with redirect_stderr(io.StringIO()):  # The second reading gives the same warnings.
            rows = data_rows(table)
        cells = {name: [row.cells[at] for row in rows] for at, name in enumerate(table.columns)}
        return cls(given, table, cells, [row.number for row in rows])

    def spelled(self, name: str) -> str:
        return self.table.columns[self.table.find(name)]

    def type(self, name: str) -> ColumnType:
        cells = self.cells[name]
        if name in map(self.spelled, self.given.categories):
            return "category"
        return "number" if all(map(is_missing, cells)) else guess_type(cells)

    def has_words(self, name: str) -> bool:
        """Whether pandas would read the column as text, as it does "yes" and "no"."""
        cells = [cell for cell in self.cells[name] if not is_missing(cell)]
        plain = all(str(cell).strip().lower() in ("true", "false") for cell in cells)
        return not plain and guess_type(cells) in ("category", "boolean")

    def has_free_text(self, name: str) -> bool:
        return looks_like_id(Column(name, "category", list(map(read_text, self.cells[name]))))

    def has_labels(self) -> bool:
        """For a model that does not say what it predicts: whether the target is words, or has two values."""
        target = self.spelled(self.given.target or "")
        values = {whole_form(read_text(cell) or "") for cell in self.cells[target] if not is_missing(cell)}
        return bool(self.given.labels) or len(values) == 2 or self.type(target) != "number"

    def columns(self, names: Sequence[str] | None, count: int | None) -> list[str]:
        """DATA's names for a model's columns. Those of a model that names none are DATA's own, in its order."""
        given = self.given
        apart = set(map(self.spelled, filter(None, [given.target, given.group, *given.drop])))
        apart |= set(map(self.spelled, given.predictions)) - set(map(self.spelled, given.scores))
        if given.features and names is not None:
            raise CaveatError("--feature has no meaning for this model, which names its columns")
        if given.features and count and len(set(given.features)) != count:
            raise CaveatError(f"the model takes {count} columns: give --feature for each, in its order")
        names = given.features or names
        if names is not None:
            found = list(map(self.spelled, names))
            if both := apart.intersection(found):
                raise CaveatError(
                    f"the model takes {quoted(min(both))}, so it cannot be the target, a prediction, a group or dropped"
                )
            if len(set(found)) < len(found):
                raise CaveatError(
                    f"two of the model's columns would be one of {given.data}: {some(map(quoted, names), 30)}"
                )
            return found
        spare = [
            name
            for at, name in enumerate(self.table.columns)
            if name not in apart and at not in self.table.unnamed
        ]
        for extra in map(
            self.spelled, filter(None, [given.time, given.job.by, given.offset, given.exposure])
        ):
            spare = [name for name in spare if name != extra or not count or len(spare) <= count]
        if count and len(spare) != count:
            raise CaveatError(
                f"the model takes {count} columns and does not name them, while {given.data} has {len(spare)} "
                "beside the target. Name the model's own in order with --feature, or leave others out with --drop"
            )
        return spare


@dataclass(frozen=True)
class Data:
    header: Header
    table: TrainingTable
    schema: TableInput
    meanings: dict[str, list[Any]]
    """For a category or boolean, what the model is given for each of its values, for a new one, and for a gap."""
    known: dict[str, set[str]]
    numeric: list[str] = field(default_factory=list)
    """The columns that the model takes as numbers or as numeric codes, in its order."""
    preparations: dict[str, Preparation] = field(default_factory=dict)

    @classmethod
    def read(
        cls, header: Header, known: Known, labelled: bool, takers: Mapping[str, str] | None = None
    ) -> Self:
        """`takers` names the step that first reads each column."""
        given = header.given
        types = {
            name: _type(header, name, own, (takers or {}).get(name, "the model"))
            for name, own in known.items()
        }
        numeric = [
            name
            for name, own in known.items()
            if types[name] != "category" or (own and all(isinstance(value, Real) for value in own))
        ]
        preparations = Preparation.by_column(given, header.spelled, numeric, set(known) - set(numeric))
        # The model's codes, as DATA writes them.
        known = {
            n: own and list(map(preparations[n].undone, own)) if n in preparations else own
            for n, own in known.items()
        }
        for name in map(header.spelled, filter(None, [given.offset, given.exposure])):
            if types.setdefault(name, "number") != "number":
                raise CaveatError(f"--offset and --exposure take a column of numbers, unlike {quoted(name)}")
        for name in map(header.spelled, filter(None, [given.job.by, given.time, *given.categories])):
            types.setdefault(name, header.type(name))
        if (
            (by := given.job.by)
            and types[by := header.spelled(by)] == "number"
            and _zeros_and_ones(header.cells[by])
        ):
            types[by] = "boolean"
        roles = replace(roles_for(given, labelled), categories=(), taken=types)
        data = cls.of(header, read_training_table(given.data, roles, given.reading), known)
        for name in data.meanings.keys() & preparations.keys():
            data.meanings[name] = preparations[name].of_categories(name, data.meanings[name])
        return replace(data, numeric=numeric, preparations=preparations)

    @classmethod
    def of(cls, header: Header, table: TrainingTable, known: Known) -> Self:
        features: list[Feature] = []
        columns, meanings, texts = [], {}, {}
        for column in table.features:
            if column.type == "category" and column.name in known:
                own = _by_text(column.name, known[column.name] or ())
                column, feature, meanings[column.name] = _categories(column, own)
                texts[column.name] = set(filter(None, own))
                features.append(feature)
            else:
                features.append(_feature(column))
            if column.type == "boolean":
                meanings[column.name] = [False, True, math.nan, math.nan]
            columns.append(column)
        schema = TableInput(
            encoding="standard-one-hot-then-plain",
            features=tuple(features),
            missing_values=table.missing_values,
        )
        return cls(header, replace(table, features=columns), schema, meanings, texts)

    def spare_numbers(self) -> dict[str, Floats]:
        """The columns of numbers that the model does not take, for the rows that were read."""
        header, found = self.header, {}
        kept = np.isin(header.row_numbers, self.table.numbers)
        used = {*self.numeric, self.table.targets[0].name, *map(header.spelled, header.given.predictions)}
        for at, (name, cells) in enumerate(header.cells.items()):
            if name not in used and header.type(name) == "number":
                with suppress(CaveatError):  # A column that nothing reads may be in any state.
                    values = cell_readers(header.table, {at: "number"})[at].column(cells)[0]
                    found[name] = np.array(values, float)[kept]
        return found


def roles_for(given: Given, labelled: bool) -> Roles:
    assert given.target is not None
    units = (given.unit,) if given.unit else ()
    return Roles(
        (given.target,),
        "classification" if labelled else "regression",
        units,
        given.drop,
        given.group,
        given.categories,
    )


def _type(header: Header, name: str, known: Sequence[Any] | None, taker: str) -> ColumnType:
    found = header.type(name)
    if known:
        present = [value for value in known if not is_missing(value)]
        return (
            "boolean"
            if present and all(isinstance(value, bool | np.bool_) for value in present)
            else "category"
        )
    if known is None and header.has_words(name):
        if header.has_free_text(name):
            raise FreeTextError(
                f"{taker} cannot be converted: it takes {quoted(name)}, which holds free text or ids"
            )
        return "category"
    if known is None and found == "date":
        raise ConversionError(f"{taker} cannot be converted: it takes the dates of {quoted(name)}")
    if found in ("category", "date"):
        raise ConversionError(
            f"{taker} can only be given numbers for {quoted(name)}, and DATA has "
            f"{'dates' if found == 'date' else 'categories'} there"
        )
    return found


def _zeros_and_ones(cells: list[Any]) -> bool:
    return all(is_missing(cell) or read_text(cell) in ("0", "1", "0.0", "1.0") for cell in cells)


def _feature(column: Column) -> Feature:
    """Scaled on all rows, which takes no truth. A column that is empty throughout is still one of the model's."""
    if all(value is None for value in column.values):
        column = replace(column, values=["" if column.type == "category" else 0.0, None])
    return fit_feature(column, np.arange(len(column.values)))


def _by_text(name: str, known: Sequence[Any]) -> dict[str | None, Any]:
    """A model's categories, by how a cell with each is read. None is for a gap."""
    found: dict[str | None, Any] = {}
    for value in known:
        text = read_text(value)
        if text is not None and text in found:
            raise ConversionError(
                f"the model tells apart two spellings of {quoted(text)} in {quoted(name)} that differ only in spacing"
            )
        # Of several kinds of gap, NaN is what an empty cell gives.
        found[text] = value if text not in found or isinstance(value, Real) else found[text]
    return found


def _categories(column: Column, own: dict[str | None, Any]) -> tuple[Column, CategoryFeature, list[Any]]:
    """Those that only the model knows join DATA's, as rare ones."""
    names = [text for text in own if text is not None]
    if gaps := {text for text in _GAPS_TO_PANDAS.intersection(column.values) if names and text not in names}:
        say(
            f"{quoted(column.name)}: the model has no category {quoted(min(gaps))}, so that is a missing "
            "value, as in pandas"
        )
        column = replace(column, values=[None if value in gaps else value for value in column.values])
    finder = Categories(names or [""])
    spelled = {text: finder.find(text) or text for text in set(column.values) - {None}}
    column = replace(column, values=[spelled.get(value) for value in column.values])
    if names and (new := [value for value in column.values if value is not None and value not in own]):
        listed_new = some(map(quoted, dict.fromkeys(new)))
        warn(
            f"{quoted(column.name)}: {len(new):,} row(s) have a category that the model does not know: {listed_new}"
        )
    feature = _feature(column if spelled or not names else replace(column, values=[names[0], None]))
    assert isinstance(feature, CategoryFeature)
    listed = {*feature.categories, *feature.rare}
    feature = feature.model_copy(
        update={"rare": (*feature.rare, *(name for name in names if name not in listed))}
    )
    numbers = bool(names) and all(isinstance(own[name], Real) for name in names)

    def meaning(text: str) -> Any:
        return own.get(text, number_readings(text).get("point", -1e9) if numbers else text)

    values = [meaning(text) for text in (*feature.categories, *feature.rare, "a new category")]
    return column, feature, [*values, own.get(None, math.nan)]
