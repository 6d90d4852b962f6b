"""A table as a source. It is read through once first, to count its rows and find its columns' types."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from caveat.bundle.schema import DecimalMark, Feature
from caveat.files import Table
from caveat.files.columns import CellReader, cell_readers
from caveat.files.images import name_text
from caveat.files.sheets import PARQUET_SUFFIXES
from caveat.files.sources import ColumnReader, Part, Source, batched, kinds_of
from caveat.inputs.cells import CellError, read_number

# Neither 007 nor a card's 16 digits: as numbers they would not be the same.
_PLAIN_NUMBER = re.compile(r"|-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?(?:e[+-][0-9]{2})?")
# Where commas may be the decimal mark, 1.234 may be a thousand and more.
_UNMISTAKABLE_NUMBER = re.compile(r"(?!-?[1-9][0-9]{0,2}\.[0-9]{3}\Z)(?:" + _PLAIN_NUMBER.pattern + ")")
_DIGITS = re.compile(r"[0-9.-]*")


def typed_source(
    table: Table, used: Mapping[int, Feature | None], parts: Callable[[int], Iterator[Part]], typed: bool
) -> Source:
    """`used` are the model's columns. Without `typed`, cells stay as they are, and the first reading only counts."""
    numbers = {at: feature for at, feature in used.items() if feature and feature.type == "number"}
    doubtful = table.sheet.separator == ";" and not table.reading.decimal
    readers = _readers(table, numbers, used) if typed and table.sheet.separator else {}
    if table.sheet.name:
        readers = {at: partial(_workbook_cells, at not in numbers) for at in range(len(table.columns))}
    plain = _UNMISTAKABLE_NUMBER if doubtful or table.reading.decimal != "point" else _PLAIN_NUMBER
    kinds = [set[type]() for _ in table.columns]
    count = _survey(table, readers, plain, kinds) if typed else sum(1 for _ in table.rows())
    return Source(
        name_text(str(table.path)),
        count,
        dict(zip(table.columns, kinds, strict=True)),
        parts,
        readers={table.columns[at]: read for at, read in readers.items()},
        declared=dict(zip(table.columns, _arrow_types(table.path), strict=False)),
        skipped=[f"{len(rows):,} row(s), from row {rows[0]}: {why}" for why, rows in table.skipped.items()],
        notes=table.notes,
    )


def _readers(table: Table, features: Mapping[int, Feature], used: Collection[int]) -> dict[int, ColumnReader]:
    """For the model's numbers, and for now for every column that it does not use."""
    numbers = cell_readers(table, features)
    pointed = {at: reader.decimal == "point" for at, reader in numbers.items()}
    if len(set(pointed.values())) == 1:  # Finding the mark can take a pass over the file, so do it once.
        table.reading = replace(table.reading, decimal="point" if all(pointed.values()) else "comma")
    readers: dict[int, ColumnReader] = {
        at: _plain_numbers for at in range(len(table.columns)) if at not in used
    }
    return readers | {at: partial(_feature_numbers, reader) for at, reader in numbers.items()}


def _survey(
    table: Table, readers: dict[int, ColumnReader], plain: re.Pattern[str], kinds: list[set[type]]
) -> int:
    """Counts the rows, fills in `kinds`, and drops the reader of a column that is not all `plain` numbers."""
    count = 0
    for rows in batched(table.rows(), 1024):
        count += len(rows)
        for at, cells in enumerate(zip(*(row.cells for row in rows), strict=True)):
            if readers.get(at) is _plain_numbers and not all(map(plain.fullmatch, cells)):
                del readers[at]
            kinds[at] |= kinds_of(
                readers[at](cells) if at in readers else [cell for cell in cells if cell != ""]
            )
    return count


def _plain_numbers(cells: Sequence[str]) -> list[float | None]:
    return [
        None if not cell else int(cell) if cell.lstrip("-").isdecimal() else float(cell) for cell in cells
    ]


def _workbook_cells(whole: bool, cells: Sequence[Any]) -> list[Any]:
    """A workbook's empty cell is an empty string, and its id 7 is 7.0. With `whole`, that becomes 7."""
    if whole:
        cells = [int(c) if type(c) is float and c.is_integer() and abs(c) < 1e15 else c for c in cells]
    return [None if cell == "" else cell for cell in cells]


def _feature_numbers(reader: CellReader, cells: Sequence[str]) -> list[Any]:
    """A value that stands for none, such as -200, stays as the file has it."""
    if reader.decimal == "point" and _DIGITS.fullmatch("".join(cells)):
        with suppress(ValueError):  # The usual column, ten times as fast.
            return list(map(float, cells))
    return [_number_or_text(reader.decimal or "point", cell) for cell in cells]


def _number_or_text(mark: DecimalMark, cell: str) -> Any:
    try:
        return read_number(mark, cell)
    except CellError:
        return cell


def _arrow_types(path: Path) -> list[Any]:
    if path.suffix.lower() not in PARQUET_SUFFIXES:
        return []
    import pyarrow.parquet

    with path.open("rb") as file:
        return list(pyarrow.parquet.read_schema(file).types)
