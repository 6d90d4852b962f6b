"""What type a table's column has, and its cells as values of that type."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from caveat.arrays import Integers
from caveat.bundle.schema import DateOrder, DecimalMark
from caveat.errors import CaveatError
from caveat.files import Table
from caveat.files.columns import cell_as_text, cell_readers
from caveat.files.header import TOTAL, first_words, is_number
from caveat.files.table import Row
from caveat.inputs.categories import category_key, time_of_day
from caveat.inputs.cells import (
    CellError,
    is_missing,
    quoted,
    read_boolean,
    read_text,
    whole_form,
)
from caveat.inputs.dates import date_readings, looks_like_date
from caveat.inputs.text import is_blank
from caveat.progress import warn

ColumnType = Literal["number", "category", "boolean", "date", "text", "answer", "confidence"]

_SAMPLE = 500
_CLOSING_ROWS = 20
_WITH_UNIT = re.compile(r"[<>~≤≥]? ?[+-]?[\d.,]+ ?([^\d_-]\D{0,11}[23]?)")
# The letters after an id's digits, as in 7311GDCED, vary more than any units do.
_MOST_UNITS = 6
# "36 months" and "60 months" are two categories. With more values than this they are measurements.
_FEW = 12
SUBTOTAL = re.compile(r"(.* |sub-?)?totals?", re.I)


@dataclass(frozen=True)
class Column:
    name: str
    type: ColumnType
    values: list[Any]
    """As a request holds them: None where missing, and dates in ISO 8601."""
    unit: str | None = None
    decimal: DecimalMark | None = None
    order: DateOrder | None = None
    """This and `decimal` are set where a cell needed them."""


def data_rows(table: Table) -> list[Row]:
    """Every row, but for those of totals at the end. They join `table.skipped`.

    A cell whose value stands for none is emptied.
    """
    rows = list(table.rows())
    if len(rows) > 2:
        table.skipped["totals"] = totals = closing_totals(rows)
        rows = [row for row in rows if row.number not in totals]
    if not rows:
        raise CaveatError(f"{table.path} has a header but no rows")
    if error := next((row.error for row in rows if row.error), None):
        raise CaveatError(f"{table.path}, {error}; correct or delete that row")
    if sums := [row for row in rows if SUBTOTAL.fullmatch(first_words(row.cells)[1])]:
        warn(
            f"{table.path.name}: {len(sums):,} row(s) are read as data but may sum up others, such as row "
            f"{sums[0].number}, which starts with {quoted(first_words(sums[0].cells)[1])}; if so, delete them"
        )
    return with_gaps(table, rows)


def text_rows(table: Table, column: int) -> list[Row]:
    """Those with a text. The others join `table.skipped`."""
    rows = with_gaps(table, list(table.rows()))
    if error := next((row.error for row in rows if row.error), None):
        raise CaveatError(f"{table.path}, {error}; correct or delete that row")
    empty = table.skipped["no text"] = [
        row.number for row in rows if is_blank(cell_as_text(row.cells[column]))
    ]
    if len(empty) == len(rows):
        raise CaveatError(f"{table.path}: no row has a text in the column {quoted(table.columns[column])}")
    left_out = set(empty)
    return [row for row in rows if row.number not in left_out]


def number_truths(columns: list[list[float | None]]) -> list[Any]:
    """As `Examples.truths` holds them, from each target's values."""
    if len(columns) == 1:
        return columns[0]
    return [[math.nan if value is None else value for value in row] for row in zip(*columns, strict=True)]


def read_groups(table: Table, rows: list[Row], name: str) -> Integers:
    places: dict[str, int] = {}
    at, groups = table.find(name), []
    for row in rows:
        if (text := read_text(row.cells[at])) is None:
            raise CaveatError(
                f"{table.path}, {table.place(row.number, at)}: is empty; --group needs a value in every row"
            )
        groups.append(places.setdefault(category_key(whole_form(text)), len(places)))
    return np.array(groups)


def with_gaps(table: Table, rows: list[Row]) -> list[Row]:
    """With None for each cell whose value stands for none."""
    tests = {at: test for at in range(len(table.columns)) if (test := table.missing_test(at))}
    if not tests:
        return rows
    return [
        row._replace(
            cells=[None if at in tests and tests[at](cell) else cell for at, cell in enumerate(row.cells)]
        )
        for row in rows
    ]


def guess_type(cells: Sequence[Any]) -> ColumnType:
    """By the majority, so that a stray word among numbers is an error and does not make them categories."""
    present = [cell for cell in cells if not is_missing(cell)]
    sample = present[:: len(present) // _SAMPLE + 1]
    varied = len(set(map(str, sample))) > _FEW

    def most(cells: list[bool]) -> bool:
        return 2 * sum(cells) >= len(cells) > 0

    dates = [looks_like_date(cell) for cell in sample]
    # Many a time of day, such as 10.11.24, could be a date. No column of dates is all such times.
    if most(dates) and (all(dates) or not are_times(sample)):
        return "date"
    units = [parts[1].lower() if (parts := _WITH_UNIT.fullmatch(str(cell))) else "" for cell in sample]
    measured = varied and len(set(units)) <= _MOST_UNITS and not are_times(sample)
    if most([is_number(cell) or (measured and bool(unit)) for cell, unit in zip(sample, units, strict=True)]):
        return "number"
    # Not by the majority: "F" and "M", or "yes", "no" and "maybe", are no booleans with typing errors.
    # Nor are "N" and "F", for near and far, two ways to say false.
    letters = {text for cell in present if len(text := str(cell).strip().lower()) == 1}
    paired = letters <= set("tf01") or letters <= set("yn01")
    return "boolean" if paired and all(map(_is_boolean, present)) else "category"


def are_times(cells: Iterable[Any]) -> bool:
    return all(time_of_day(read_text(cell) or "") for cell in cells if cell is not None)


def read_columns(
    table: Table, rows: list[Row], types: dict[int, ColumnType], advice: dict[int, str]
) -> dict[int, Column]:
    """`advice` ends the error for a cell that is not of its column's type; {} stands for the column."""
    readers, columns = cell_readers(table, types), {}
    for at, kind in types.items():
        values, problems = readers[at].column(cells := [row.cells[at] for row in rows])
        for row, problem in problems.items():
            fix = advice[at].replace("{}", quoted(table.columns[at]))
            raise CaveatError(f"{table.path}, {table.place(rows[row].number, at)}: {problem}; {fix}")
        decimal, order = readers[at].decimal, readers[at].order
        signs = ",." if decimal == "comma" else ","
        texts = {cell for cell in cells if type(cell) is str} if decimal or order else ()
        columns[at] = Column(
            table.columns[at],
            kind,
            values,
            decimal=decimal if any(sign in text for text in texts for sign in signs) else None,
            order=order if order and any(map(date_readings, texts)) else None,
        )
    return columns


def respellings(values: Sequence[str | None]) -> dict[str, str]:
    """From each rarer spelling of a category, such as "Road" or "3.0", to its commonest. 18.00.00 gets colons."""
    spellings = [text for text, _ in Counter(values).most_common() if text is not None]
    if are_times(spellings):
        return {text: text.replace(".", ":") for text in spellings if "." in text}
    keys = {text: category_key(whole_form(text)) for text in spellings}
    # Where some whole numbers have no point, all lose it: the labels are never "0" and "1.0".
    mixed = any(text.lstrip("-").isdecimal() for text in spellings)
    usual = {keys[text]: whole_form(text) if mixed else text for text in reversed(spellings)}
    return {text: usual[key] for text, key in keys.items() if usual[key] != text}


def _is_boolean(cell: Any) -> bool:
    try:
        read_boolean(cell)
    except CellError:
        return False
    return True


def closing_totals(rows: list[Row]) -> list[int]:
    """There can be several, as "Total" and "Average", with notes below. A word that recurs is a category."""
    numbers = []
    for row in reversed(rows[-_CLOSING_ROWS:]):
        at, words = first_words(row.cells)
        if TOTAL.fullmatch(words) and sum(other.cells[at] == row.cells[at] for other in rows) == 1:
            numbers.append(row.number)
        elif any(map(read_text, row.cells[at + 1 :])):
            break
    return sorted(numbers)
