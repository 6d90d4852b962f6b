"""What rows and texts share: a table holds them, one input in each row."""

import json
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import orjson

from caveat.datasets.examples import Examples
from caveat.datasets.load import DataOptions
from caveat.datasets.tables.columns import read_groups
from caveat.datasets.tables.summary import NO_TARGET, skipped_rows
from caveat.errors import CaveatError, InputError
from caveat.files import Reading, Table
from caveat.files.column_types import typed_source
from caveat.files.columns import CellReader
from caveat.files.header import TOTAL, first_words
from caveat.files.images import IMAGE_SUFFIXES
from caveat.files.sources import Part, Source, batched
from caveat.files.table import Row
from caveat.files.unseen import UnseenTally
from caveat.files.writing import ROW_SUFFIXES, row_writer
from caveat.inputs.cells import quoted
from caveat.kinds.base import Export, InputKind, Schema
from caveat.progress import say, warn
from caveat.truths import Truths

_CELLS_IN_A_PART = 2**17


class Tabular(InputKind[Schema]):
    @property
    def columns(self) -> dict[str, str]:
        """The names and types of the columns that hold `fields` in a table."""
        return self.fields

    def open(self, path: Path, reading: Reading) -> Table:
        return Table(path, list(self.columns), reading, self.schema.missing_values)

    def places(self, table: Table) -> list[int]:
        """The position of each of `columns`."""
        return list(map(table.find, self.columns))

    @abstractmethod
    def cell_readers(self, table: Table) -> dict[int, CellReader]:
        """By the position of each of `columns`, in their order."""

    @abstractmethod
    def data_rows(self, table: Table) -> list[Row]:
        """Those that are examples. The others join `table.skipped`."""

    def part_reader(self, table: Table) -> Callable[[list[Row]], Part]:
        """Raises at once for what is wrong with the whole file: an absent column, or an ambiguous notation."""
        readers = self.cell_readers(table)

        def read(rows: list[Row]) -> Part:
            numbers, cells, errors = map(list, zip(*rows, strict=True))
            columns, values = list(zip(*cells, strict=True)), []
            for column, reader in readers.items():
                found, problems = reader.column(columns[column])
                values.append(found)
                for at, problem in problems.items():
                    errors[at] = errors[at] or f"{table.place(numbers[at], column)}: {problem}"
            inputs = [
                None if error else dict(zip(self.fields, row, strict=True))
                for error, row in zip(errors, zip(*values, strict=True), strict=True)
            ]
            return Part(dict(zip(table.columns, columns, strict=True)), inputs, errors)

        return read

    def source(self, path: Path, reading: Reading, typed: bool) -> Source:
        if path.is_dir() or path.suffix.lower() in {*IMAGE_SUFFIXES, ".npz"}:
            raise CaveatError(
                f"this model takes {self.plural}, and {path} is not a table: give CSV, Excel, Parquet or JSON"
            )
        table = self.open(path, reading)

        def parts(size: int) -> Iterator[Part]:
            read, rows = self.part_reader(table), []
            for rows in batched(table.rows(), max(1, min(size, _CELLS_IN_A_PART // len(table.columns)))):
                yield read(rows)
            for row in rows[-3:]:
                if TOTAL.fullmatch(words := first_words(row.cells)[1]):
                    table.note(f"row {row.number} starts with {quoted(words)}, and is scored like any other")

        used = dict(zip(self.places(table), self.schema.features or [None], strict=True))
        return typed_source(table, used, parts, typed)

    def examples(self, path: Path, truths: Truths | None, options: DataOptions) -> Examples:
        """Rows with no truth are skipped, and said so."""
        table = self.open(path, options.reading)
        rows = self.data_rows(table)
        found = _truths(table, rows, truths, options) if truths else dict.fromkeys(row.number for row in rows)
        rows = [row for row in rows if row.number in found]
        inputs: list[dict[str, Any]] = []
        for part in map(self.part_reader(table), batched(rows, self.part_size)):
            if error := next(filter(None, part.errors), None):
                raise CaveatError(f"{path}, {error}")
            inputs += part.inputs
        unseen = UnseenTally(self.schema)
        unseen.add(inputs)
        for line in (*skipped_rows(table), *table.notes, *unseen.notes()):
            say(f"{path.name}: {line}")
        groups = read_groups(table, rows, options.group) if options.group else None
        return Examples(inputs, list(found.values()), [f"row {number}" for number in found], groups)

    def from_tensor(self, value: Any) -> Any:
        try:
            return value.decode() if type(value) is bytes else value
        except UnicodeDecodeError:
            raise InputError("is not UTF-8 text") from None

    def stored(self, given: Any) -> bytes:
        if len(given) > len(self.fields):
            given = {name: given.get(name) for name in self.fields}
        try:
            # A copy, since orjson's own bytes keep room for a kilobyte or more.
            return orjson.dumps(given).decode().encode()
        except orjson.JSONEncodeError:  # A whole number past 64 bits.
            return json.dumps(given).encode()

    def restored(self, stored: Any) -> Any:
        if not isinstance(stored, dict) or not self.fields.keys() <= stored.keys():
            raise InputError("has other columns")
        return {name: stored[name] for name in self.fields}

    def path_beside(self, path: Path, suffix: str) -> Path:
        if path.suffix.lower() not in ROW_SUFFIXES:
            raise CaveatError(
                f"this model's inputs go in a table, so --out must be a .csv, .tsv or .parquet file, not {path}"
            )
        return path.with_stem(path.stem + suffix)

    @contextmanager
    def exporter(self, path: Path, truths: Truths | None, tally: Counter[str]) -> Iterator[Export]:
        """No column but the model's own, since `train` would take any other for a feature."""
        with row_writer(path, self.columns | (truths.columns if truths else {}), tally) as write:
            yield lambda _, given, truth: write(
                [*given.values(), *(truths.cells(truths.beside(truth, given)) if truths else ())]
            )


def _truths(table: Table, rows: list[Row], truths: Truths, options: DataOptions) -> dict[int, Any]:
    """By the row's number, for the rows that have one."""
    read = truths.row_reader(table, {name: table.find(name) for name in truths.columns}, options)
    found = {row.number: truths.as_example(truth) for row in rows if (truth := read(row)) is not None}
    table.skipped[NO_TARGET] = [row.number for row in rows if row.number not in found]
    if not found:
        raise CaveatError(f"{table.path}: no row has a target")
    if 2 * len(found) < len(rows):
        warn(
            f"{table.path.name}: only {len(found):,} of {len(rows):,} rows have a target. Rows that people chose to "
            "label are seldom a fair sample, and promises fitted to them or measured on them mislead: label a "
            "random share"
        )
    return found
