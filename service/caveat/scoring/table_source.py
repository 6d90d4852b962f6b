"""A table as a source. It is read through once first, to count its rows and find its columns' types."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from caveat.bundle.schema import TableInput
from caveat.image_files import name_text
from caveat.scoring.source import Part, Source, batched, kinds_of
from caveat.tables import Reading, Table, request_chunks
from caveat.tables.cells import CellError
from caveat.tables.notation import Reader, number_readers
from caveat.tables.sheets import PARQUET_SUFFIXES

# Neither 007 nor a card's 16 digits: as numbers they would not be the same.
_PLAIN_NUMBER = re.compile(r"|-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?(?:e[+-][0-9]{2})?")


def table_source(path: Path, schema: TableInput, reading: Reading) -> Source:
    table = Table(path, [feature.name for feature in schema.features], reading)
    types = {table.find(feature.name): feature.type for feature in schema.features}
    readers: dict[int, Reader] = {}
    if table.sheet.separator:
        numbers = number_readers(table, [at for at, kind in types.items() if kind == "number"])
        readers = {at: _plain_number for at in range(len(table.columns)) if at not in types}
        readers |= {at: partial(_number_or_text, read) for at, read in numbers.items()}
    count, kinds = _survey(table, readers)

    def parts(size: int) -> Iterator[Part]:
        for chunk in request_chunks(table, schema, size):
            cells = zip(table.columns, zip(*chunk.cells, strict=True), strict=True)
            yield Part(dict(cells), chunk.inputs, chunk.errors)

    return Source(
        name_text(str(path)),
        count,
        dict(zip(table.columns, kinds, strict=True)),
        parts,
        readers={table.columns[at]: read for at, read in readers.items()},
        declared=dict(zip(table.columns, _arrow_types(path), strict=False)),
    )


def _survey(table: Table, readers: dict[int, Reader]) -> tuple[int, list[set[type]]]:
    """Takes out of `readers` the columns that turn out to hold more than plain numbers."""
    count, kinds = 0, [set[type]() for _ in table.columns]
    for rows in batched(table.rows(), 1024):
        count += len(rows)
        for at, cells in enumerate(zip(*(row.cells for row in rows), strict=True)):
            if readers.get(at) is _plain_number and not all(map(_PLAIN_NUMBER.fullmatch, set(cells))):
                del readers[at]
            kinds[at] |= kinds_of(map(readers[at], set(cells)) if at in readers else _filled(cells))
    return count, kinds


def _filled(cells: tuple[Any, ...]) -> list[Any]:
    """A workbook's empty cell is an empty string, also in a column of numbers."""
    return [cell for cell in cells if cell != ""]


def _plain_number(cell: str) -> float | None:
    return None if not cell else int(cell) if cell.lstrip("-").isdecimal() else float(cell)


def _number_or_text(read: Reader, cell: str) -> Any:
    try:
        return read(cell)
    except CellError:
        return cell


def _arrow_types(path: Path) -> list[Any]:
    if path.suffix.lower() not in PARQUET_SUFFIXES:
        return []
    import pyarrow.parquet

    with path.open("rb") as file:
        return list(pyarrow.parquet.read_schema(file).types)
