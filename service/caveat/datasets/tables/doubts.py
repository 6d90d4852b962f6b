"""Warnings for columns that can be read, but may not mean what they were read as."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import date
from typing import Any

import numpy as np

from caveat.datasets.tables.columns import Column
from caveat.inputs.categories import lookalike_key
from caveat.inputs.cells import is_accounting_zero, is_missing, quoted
from caveat.inputs.dates import short_year
from caveat.progress import some

_BETWEEN_LABELS = re.compile(r"[|;,+&/]")
_RECENT_YEARS = 30
# The years 1990 to 2040, as Excel counts their days.
_SERIALS = 32_874, 51_501


def doubts(columns: Sequence[Column], cells: dict[str, list[Any]]) -> Iterator[str]:
    """`cells` has each column's as the file holds them."""
    stand_ins: dict[float, list[str]] = {}
    for column in columns:
        name = quoted(column.name)
        if column.type == "category" and (pairs := _lookalikes(column.values)):
            both = some(f"{quoted(usual)} and {quoted(rare)}" for usual, rare in pairs)
            yield f"{name} has {both}, which are kept as different categories; correct any that mean the same"
        elif column.type == "date":
            yield from _century(column, cells[column.name])
        elif column.type == "number":
            yield from _dashes(name, [cell for cell in cells[column.name] if type(cell) is str])
            values = np.array([value for value in column.values if value is not None])
            if _SERIALS[0] <= values.min() and values.max() <= _SERIALS[1]:
                yield f"{name} is read as numbers; if they are Excel's serial numbers, format them as dates"
            for value, count in _stand_ins(values):
                stand_ins.setdefault(value, []).append(f"{name} ({count:,} times)")
    for value, places in stand_ins.items():
        yield (
            f"{value:.15g} lies far from the other values in {some(places)}, and is used as a real value. "
            f'If it means "no reading", pass --missing={value:.15g}'
        )


def _lookalikes(values: Sequence[str | None]) -> list[tuple[str, str]]:
    """The commoner of each pair is first."""
    usual: dict[str, str] = {}
    texts = [text for text, _ in Counter(filter(None, values)).most_common()]
    return [(first, text) for text in texts if (first := usual.setdefault(lookalike_key(text), text)) != text]


def _century(column: Column, cells: list[Any]) -> Iterator[str]:
    years = [int(value[:4]) for value in column.values if value]
    today = date.today().year
    if (min(years) < today - _RECENT_YEARS or max(years) > today + 1) and any(
        short_year(column.order or "day-first", cell) is not None for cell in cells[:1000]
    ):
        yield (
            f"{quoted(column.name)} has years of two digits, which are read as {min(years)} to {max(years)}; "
            "if they are others, write them with four"
        )


def _dashes(name: str, texts: list[str]) -> Iterator[str]:
    """A bare dash is a gap in most tables, and a zero in accounts."""
    dashes = sum(text.strip() in ("-", "–", "—") and is_missing(text) for text in texts)
    if dashes and any(is_accounting_zero(text) or not set(text).isdisjoint("($€£¥₹") for text in texts):
        yield f"{name} has {dashes:,} bare dash(es) among amounts, read as missing; if they mean 0, write 0"


def _stand_ins(values: np.ndarray[Any, Any]) -> Iterator[tuple[float, int]]:
    """A whole number that recurs at one end: far out, or alone below zero."""
    for end in {values.min(), values.max()}:
        rest = values[values != end]
        count = len(values) - len(rest)
        if count >= 3 and end != 0 and end.is_integer() and len(rest) and np.ptp(rest) > 0:
            gap = np.abs(rest - end).min()
            if (gap > 4 * rest.std() and gap > max(3, np.ptp(rest) / 2)) or (
                end < 0 <= rest.min() and gap > 1
            ):
                yield float(end), count


def several_labels(column: Column) -> list[str]:
    """A warning where cells such as a|b combine labels that also occur alone, or in another order."""
    parts = {
        label: frozenset(filter(None, (part.strip(" \"'[](){}") for part in _BETWEEN_LABELS.split(label))))
        for label in dict.fromkeys(filter(None, column.values))
    }
    spellings, uses = Counter(parts.values()), Counter(part for own in parts.values() for part in own)
    combined = [
        label
        for label, own in parts.items()
        if len(own) > 1
        and min(uses[part] for part in own) > 1
        and (spellings[own] > 1 or any(frozenset([part]) in spellings for part in own))
    ]
    advice = "A model gives one label: keep one in each cell, or train a yes-or-no model for each label"
    found = f"the target {quoted(column.name)} has cells that look like several labels"
    return [f"{found}: {some(map(quoted, combined))}. Each is a class of its own. {advice}"] * bool(combined)
