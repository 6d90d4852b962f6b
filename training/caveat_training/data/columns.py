"""What type a table's column has, and its cells as values of that type."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal

from caveat.errors import CaveatError
from caveat.inputs.features import LARGEST_NUMBER, category_key
from caveat.tables import Table
from caveat.tables.cells import (
    CellError,
    is_missing,
    looks_like_date,
    number_readings,
    quoted,
    read_boolean,
    read_text,
)
from caveat.tables.notation import Reader, date_readers, number_readers
from caveat.tables.table import Row

ColumnType = Literal["number", "category", "boolean", "date"]

_SAMPLE = 500
_WITH_UNIT = re.compile(r"[<>~≤≥]? ?[+-]?[\d.,]+ ?\D{1,12}[23]?")
# "36 months" and "60 months" are two categories. With more values than this they are measurements.
_FEW = 12
_TOTAL = re.compile(r"(grand )?total|totals|sum|average|mean", re.I)


@dataclass(frozen=True)
class Column:
    name: str
    type: ColumnType
    values: list[Any]
    """As a request holds them: None where missing, and dates in ISO 8601."""
    unit: str | None = None


def data_rows(table: Table) -> list[Row]:
    """Every row, but for one of units under the header and one of totals at the end. Both join `table.skipped`."""
    rows = list(table.rows())
    if len(rows) > 2:
        if _holds_units(rows[0], rows[1]):
            table.skipped["units or a second header"] = [rows.pop(0).number]
        if _holds_totals(rows[-1], rows[:-1]):
            table.skipped["totals"] = [rows.pop().number]
    if not rows:
        raise CaveatError(f"{table.path} has a header but no rows")
    if error := next((row.error for row in rows if row.error), None):
        raise CaveatError(f"{table.path}, {error}; mend or delete that row")
    return rows


def guess_type(cells: Sequence[Any]) -> ColumnType:
    """By the majority, so that a stray word among numbers is an error and does not make them categories."""
    present = [cell for cell in cells if not is_missing(cell)]
    sample = present[:: len(present) // _SAMPLE + 1]
    varied = len(set(map(str, sample))) > _FEW

    def most(cells: list[bool]) -> bool:
        return 2 * sum(cells) >= len(cells) > 0

    if most([looks_like_date(cell) for cell in sample]):
        return "date"
    if most([_is_number(cell) or (varied and bool(_WITH_UNIT.fullmatch(str(cell)))) for cell in sample]):
        return "number"
    # Not by the majority: "F" and "M", or "yes", "no" and "maybe", are no booleans with typing errors.
    return "boolean" if all(map(_is_boolean, present)) else "category"


def read_columns(
    table: Table, rows: list[Row], types: dict[int, ColumnType], advice: dict[int, str]
) -> dict[int, Column]:
    """`advice` ends the error for a cell that is not of its column's type; {} stands for the column."""
    readers = number_readers(table, [at for at, kind in types.items() if kind == "number"])
    readers |= date_readers(table, [at for at, kind in types.items() if kind == "date"])
    columns = {}
    for at, kind in types.items():
        read: Reader = readers.get(at, read_boolean if kind == "boolean" else read_text)
        values = []
        for row in rows:
            try:
                values.append(value := read(row.cells[at]))
                if kind == "number" and value and abs(value) > LARGEST_NUMBER:
                    raise CellError(row.cells[at], f"is beyond ±{LARGEST_NUMBER:.1e}")
            except CellError as error:
                fix = advice[at].replace("{}", quoted(table.columns[at]))
                raise CaveatError(f"{table.path}, {table.place(row.number, at)}: {error}; {fix}") from None
        columns[at] = Column(table.columns[at], kind, values)
    return columns


def respellings(values: Sequence[str | None]) -> dict[str, str]:
    """From each rarer spelling of a category, in another letter case, to its commonest."""
    usual: dict[str, str] = {}
    spellings = [text for text, _ in Counter(values).most_common() if text is not None]
    for text in spellings:
        usual.setdefault(category_key(text), text)
    return {text: usual[category_key(text)] for text in spellings if usual[category_key(text)] != text}


def _is_number(cell: Any) -> bool:
    return type(cell) in (int, float, Decimal) or bool(number_readings(cell))


def _is_boolean(cell: Any) -> bool:
    try:
        read_boolean(cell)
    except CellError:
        return False
    return True


def _holds_units(first: Row, second: Row) -> bool:
    """No number of its own, and words above two or more of the next row's."""
    pairs = zip(first.cells, second.cells, strict=True)
    words = sum(_is_number(below) and not is_missing(above) for above, below in pairs)
    return words >= 2 and not any(_is_number(cell) or looks_like_date(cell) for cell in first.cells)


def _holds_totals(last: Row, others: list[Row]) -> bool:
    at, word = next(((at, text) for at, cell in enumerate(last.cells) if (text := read_text(cell))), (0, ""))
    return bool(_TOTAL.fullmatch(word.rstrip(":"))) and all(row.cells[at] != last.cells[at] for row in others)
