"""Rows of named features."""

from collections.abc import Callable, Collection
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any

from caveat.bundle.schema import (
    BooleanFeature,
    CategoryFeature,
    DateFeature,
    Feature,
    NumberFeature,
    TableInput,
)
from caveat.datasets.tables.columns import data_rows
from caveat.files import Reading, Table
from caveat.files.columns import CellReader, cell_readers
from caveat.files.header import name_key
from caveat.files.table import Row
from caveat.inputs import TableEncoder
from caveat.inputs.frames import list_inputs
from caveat.kinds.tabular import Tabular
from caveat.kinds.text import TextKind


class TableKind(Tabular[TableInput]):
    name, plural, train_command, part_size = "table", "rows", "table", 4096

    def __init__(self, schema: TableInput) -> None:
        super().__init__(schema)
        self.counted_as = "texts" if schema.texts else "rows"
        if schema.texts:
            self.part_size = TextKind.part_size

    @cached_property
    def _encoder(self) -> TableEncoder:
        return TableEncoder(self.schema)

    def example(self) -> dict[str, Any]:
        return {feature.name: _typical(feature) for feature in self.schema.features}

    def listed(self, inputs: Any) -> list[Any]:
        return list_inputs(inputs, list(self.fields))

    def from_tensor(self, value: Any) -> Any:
        """A tensor has no null, so NaN and empty text stand for a missing value."""
        return None if value != value or value in ("", b"") else super().from_tensor(value)

    def restored(self, stored: Any) -> Any:
        return self._encoder.tidy(super().restored(stored))

    def cell_readers(self, table: Table) -> dict[int, CellReader]:
        return cell_readers(table, dict(zip(self.places(table), self.schema.features, strict=True)))

    def data_rows(self, table: Table) -> list[Row]:
        return data_rows(table)

    def as_stated(self, reading: Reading) -> TableInput:
        names = {name_key(name): name for name in self.fields}
        stated = reading.missing_values(lambda name: names.get(name_key(name), name))
        notations: dict[str, dict[str, Any]] = {
            "number": {"decimal": reading.decimal} if reading.decimal else {},
            "date": {"order": reading.dates} if reading.dates else {},
        }
        features = tuple(each.model_copy(update=notations.get(each.type)) for each in self.schema.features)
        values = tuple(dict.fromkeys((*self.schema.missing_values, *stated)))
        return self.schema.model_copy(update={"features": features, "missing_values": values})

    def train_flags(self) -> dict[str, Any]:
        named = {f.type: f.name for f in self.schema.features}
        texts = [feature.name for feature in self.schema.texts]
        return {"texts": texts, "answer": named.get("answer"), "stated": named.get("confidence")}

    def json_reader(self, reading: Reading, keys: Collection[str]) -> Callable[[Any], Any]:
        encoder = TableEncoder(self.as_stated(reading))
        # As in training, a key that only some records have is a gap in the others.
        gaps = {each.name: None for each in self.schema.features if each.missing and each.name in keys}

        def read(given: Any) -> Any:
            given = gaps | given if gaps and type(given) is dict else given
            encoder.encode([given])
            # The model knows nothing of the flags.
            return encoder.plain(given) if reading.decimal or reading.dates or reading.missing else given

        return read


def _typical(feature: Feature) -> Any:
    if isinstance(feature, NumberFeature):
        return float(f"{feature.mean:.6g}")
    if isinstance(feature, CategoryFeature):
        return feature.categories[0]
    if isinstance(feature, BooleanFeature):
        return False
    if not isinstance(feature, DateFeature):
        return None
    moment = datetime.fromtimestamp(0, UTC) + timedelta(seconds=feature.mean)
    # Where the times span a few hours, midnight is far from them all.
    return moment.isoformat(timespec="seconds") if feature.scale < 86400 else moment.date().isoformat()
