"""A labelled table, read for a model that exists: to test, evaluate or calibrate it."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from caveat.arrays import Integers
from caveat.bundle.manifest import ModelSpec
from caveat.datasets.examples import Examples
from caveat.datasets.tables.columns import data_rows, read_columns, with_gaps
from caveat.datasets.tables.summary import NO_TARGET, skipped_rows
from caveat.errors import CaveatError
from caveat.files import Reading, Table, request_chunks, table_for
from caveat.files.requests import cell_as_text, text_column
from caveat.files.table import Row
from caveat.files.unseen import UnseenTally
from caveat.inputs.categories import Categories, category_key
from caveat.inputs.cells import is_missing, quoted, read_text, whole_form
from caveat.inputs.text import is_blank
from caveat.progress import say, warn


def read_examples(
    path: Path,
    spec: ModelSpec,
    reading: Reading | None = None,
    labelled: bool = True,
    group: str | None = None,
) -> Examples:
    """Rows with no target are skipped, and said so. A label that the model lacks is kept as it is spelled.

    Unless `labelled`, no target is read and each truth is None.
    """
    assert spec.input.kind != "image"
    table = table_for(spec.input, path, reading)
    rows = text_rows(table, text_column(table, spec.input)) if spec.input.kind == "text" else data_rows(table)
    truths = _truths(table, rows, spec) if labelled else dict.fromkeys(row.number for row in rows)
    table.skipped[NO_TARGET] = [row.number for row in rows if row.number not in truths]
    if not truths:
        raise CaveatError(f"{path}: no row has a target")
    if 2 * len(truths) < len(rows):
        warn(
            f"{path.name}: only {len(truths):,} of {len(rows):,} rows have a target. Rows that people chose to label "
            "are seldom a fair sample, and promises fitted to them or measured on them mislead: label a random share"
        )
    rows = [row for row in rows if row.number in truths]
    inputs: list[dict[str, Any]] = []
    for chunk in request_chunks(table, spec.input, rows=rows):
        if error := next(filter(None, chunk.errors), None):
            raise CaveatError(f"{path}, {error}")
        inputs += filter(None, chunk.inputs)
    notes = [*skipped_rows(table), *table.notes]
    if spec.input.kind == "table":
        unseen = UnseenTally(spec.input)
        unseen.add(inputs)
        notes += unseen.notes()
    for line in notes:
        say(f"{path.name}: {line}")
    groups = read_groups(table, rows, group) if group else None
    return Examples(inputs, list(truths.values()), [f"row {number}" for number in truths], groups)


def text_rows(table: Table, column: int) -> list[Row]:
    """Those with a text. The others join `table.skipped`."""
    rows = with_gaps(table, list(table.rows()))
    if error := next((row.error for row in rows if row.error), None):
        raise CaveatError(f"{table.path}, {error}; mend or delete that row")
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
                f"{table.path}, {table.place(row.number, at)}: is empty; --group needs every row's"
            )
        groups.append(places.setdefault(category_key(whole_form(text)), len(places)))
    return np.array(groups)


def _truths(table: Table, rows: list[Row], spec: ModelSpec) -> dict[int, Any]:
    """By the row's number, for the rows that have one."""
    if not spec.labels:
        places = [table.find(target.name) for target in spec.targets]
        advice = dict.fromkeys(places, "mend the cell or leave it empty")
        columns = read_columns(table, rows, dict.fromkeys(places, "number"), advice)
        values = [column.values for column in columns.values()]
        return {
            row.number: truth
            for row, truth, *cells in zip(rows, number_truths(values), *values, strict=True)
            if any(cell is not None for cell in cells)
        }
    at = table.find(spec.label_column)
    find, texts = Categories(spec.labels).find, [read_text(row.cells[at]) or "" for row in rows]
    labels = [find(text) for text in texts]
    found = zip(rows, labels, texts, strict=True)
    return {row.number: label or text for row, label, text in found if label or not is_missing(text)}
