"""A table to train on: which columns are targets and features, and what the task is."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from caveat.arrays import Integers
from caveat.bundle.manifest import ModelSpec
from caveat.bundle.schema import Input, MissingValue
from caveat.datasets.examples import Examples, Lazy
from caveat.datasets.tables.columns import (
    Column,
    ColumnType,
    data_rows,
    guess_type,
    number_truths,
    read_columns,
    read_groups,
    respellings,
)
from caveat.datasets.tables.doubts import doubts, several_labels
from caveat.datasets.tables.schema import as_feature, respelled_as
from caveat.datasets.tables.stated import stated_column
from caveat.datasets.tables.summary import NO_TARGET, describe, summary
from caveat.errors import CaveatError
from caveat.files import Reading, Table
from caveat.files.header import name_key
from caveat.files.table import Row
from caveat.inputs.cells import is_missing, quoted, read_text, whole_form
from caveat.progress import say, some, warn

_ID_NAME = re.compile(r"(^|[\W_])(?i:id|uuid|key|index|no|nr|serial|row)\W*$|[a-z](Id|ID)$")
_FEW_VALUES = 12
_FLAGGED_TYPES: dict[str, ColumnType] = {"--category": "category", "--text": "text"}
_FLAGGED_TYPES |= {"--answer": "answer", "--stated": "confidence"}


@dataclass(frozen=True)
class Roles:
    """What the user said about the columns."""

    targets: tuple[str, ...]
    task: Literal["regression", "classification"] | None = None
    units: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    group: str | None = None
    categories: tuple[str, ...] = ()
    texts: tuple[str, ...] = ()
    answer: str | None = None
    stated: str | None = None
    """These two are for a judge: what an outside model answered, and the confidence that it stated."""
    taken: Mapping[str, ColumnType] | None = None
    """For a model that exists: its columns, each kept just as it is. No other is read."""


@dataclass(frozen=True)
class TrainingTable:
    features: list[Column]
    targets: list[Column]
    """Numbers, or one column of labels."""
    numbers: list[int]
    """Of the rows, as a spreadsheet shows them."""
    groups: Integers | None = None
    missing_values: tuple[MissingValue, ...] = ()
    in_time_order: bool = False
    """Whether the rows are in the order of time, which no feature gives."""

    @property
    def labelled(self) -> bool:
        return self.targets[0].type == "category"

    @property
    def has_texts(self) -> bool:
        return any(column.type == "text" for column in self.features)

    def examples(self) -> Examples:
        inputs = Lazy(range(len(self.numbers)), lambda at: {c.name: c.values[at] for c in self.features})
        values = [target.values for target in self.targets]
        truths = number_truths(values) if self.targets[0].type == "number" else values[0]
        return Examples(inputs, truths, Lazy(self.numbers, "row {}".format), self.groups)


def read_training_table(
    path: Path, roles: Roles, reading: Reading | None = None, kept: Input | None = None
) -> TrainingTable:
    """Prints a summary of what it read. With `kept`, the features are those of an earlier model."""
    given = {
        "--target": roles.targets,
        "--drop": roles.drop,
        "--category": roles.categories,
        "--text": roles.texts,
    }
    single = {"--group": roles.group, "--answer": roles.answer, "--stated": roles.stated}
    given |= {flag: (name,) for flag, name in single.items() if name}
    if kept and (roles.drop or roles.categories):
        raise CaveatError("--from keeps the bundle's columns, so leave out --drop and --category")
    named = [*(name for names in given.values() for name in names), *(roles.taken or ())]
    earlier, missing = (kept.features, kept.missing_values) if kept else ((), ())
    table = Table(path, [*named, *(feature.name for feature in earlier)], reading, missing)
    known = {table.find(feature.name): feature for feature in earlier}
    if kept and {known.get(at) for at in map(table.find, roles.texts)} != set(kept.texts):
        raise CaveatError("--from keeps the bundle's columns, so leave out --text")
    flags: dict[int, str] = {}
    for flag, names in given.items():
        for at in map(table.find, names):
            if at in flags:
                raise CaveatError(
                    f"the column {quoted(table.columns[at])} is given to {flags[at]} and to {flag}"
                )
            flags[at] = flag

    rows = data_rows(table)
    target_types = _target_types(table, rows, roles)
    if roles.units and (len(roles.units) != len(target_types) or "category" in target_types.values()):
        raise CaveatError('give one --unit for each --target that is a number, in their order; "" is no unit')
    units = dict(zip(target_types, roles.units, strict=False))
    rows = _with_targets(table, rows, target_types)
    if roles.answer and not roles.stated and not kept:
        free = set(range(len(table.columns))) - set(flags)
        stated = stated_column(
            {at: (table.columns[at], [row.cells[at] for row in rows]) for at in sorted(free)}
        )
        flags |= {} if stated is None else {stated: "--stated"}
    notes = dict.fromkeys(table.unnamed - set(flags), "skipped: it has no name")
    notes |= {at: "skipped: --drop" for at, flag in flags.items() if flag == "--drop"}
    notes |= {
        at: "groups: each stays on one side of every split" for at, f in flags.items() if f == "--group"
    }
    taken = {table.find(name): kind for name, kind in (roles.taken or {}).items()}
    types = taken | {at: feature.type for at, feature in known.items()}
    if types:
        others = set(range(len(table.columns))) - {*types, *notes, *target_types}
        why = "the --from bundle has no such column" if kept else "the model does not take it"
        notes |= dict.fromkeys(others, f"skipped: {why}")
    feature_types: dict[int, ColumnType] = {
        at: types.get(at)
        or _FLAGGED_TYPES.get(flags.get(at, ""))
        or guess_type([row.cells[at] for row in rows])
        for at in range(len(table.columns))
        if at not in notes and at not in target_types
    }
    advice = dict.fromkeys(
        feature_types, "correct the cell or leave it empty, or pass --category {} or --drop {}"
    )
    advice |= dict.fromkeys([*taken, *map(table.find, roles.texts)], "correct the cell or leave it empty")
    advice |= dict.fromkeys(
        target_types, "correct the cell or leave it empty" + ", or pass --task classification" * (not taken)
    )
    features, targets, warnings = [], {}, []
    for at, column in read_columns(table, rows, feature_types | target_types, advice).items():
        respelled = respellings(column.values) if column.type == "category" and at not in taken else {}
        column = replace(column, values=[respelled.get(value, value) for value in column.values])
        if at in target_types:
            warnings += [] if roles.answer else _check_target(table, column, roles)
            targets[at] = replace(column, unit=units.get(at) or None)
            notes[at] = f"target: {describe(column, respelled)}"
        elif kept:
            features.append(as_feature(column, known[at]))
            notes[at] = describe(column, respelled)
        elif at in taken:
            features.append(column)
            notes[at] = describe(column, {}) if set(column.values) != {None} else "empty"
        elif len(set(column.values)) == 1 and column.type != "answer":
            notes[at] = "skipped: it is empty" if column.values[0] is None else "skipped: it is constant"
        elif at not in flags and column.type == "category" and looks_like_id(column):
            notes[at] = "skipped: nearly every row has a value of its own"
            warnings.append(_left_out(column))
        else:
            features.append(column)
            notes[at] = describe(column, respelled)
            if column.type == "number" and looks_like_id(column):
                warnings.append(
                    f"{quoted(column.name)} looks like an id, and is used as a number; "
                    f"unless it measures something, pass --drop {quoted(column.name)}"
                )

    features.sort(key=lambda column: [feature.name for feature in earlier].index(column.name) if kept else 0)
    used = [column for column in (*features, *targets.values()) if set(column.values) != {None}]
    cells = {
        column.name: [row.cells[at] for row in rows] for column in used for at in [table.find(column.name)]
    }
    warnings += [*doubts(used, cells), *table.notes]
    groups = read_groups(table, rows, roles.group) if roles.group else None
    numbers = [row.number for row in rows]
    found = TrainingTable(features, list(targets.values()), numbers, groups, table.missing_values)
    task = "judge" if roles.answer else "classification" if found.labelled else "regression"
    say(summary(table, len(rows), notes, task))
    for warning in warnings:
        warn(warning)
    if not features:
        raise CaveatError(f"{path} has no column left to learn from")
    return found


def read_labels(
    table: Table, rows: list[Row], at: int
) -> tuple[list[Row], Column, dict[str, str], list[str]]:
    """The rows that have a label in this column, the labels, those that were respelled, and warnings."""
    rows = _with_targets(table, rows, {at: "category"})
    column = read_columns(table, rows, {at: "category"}, {at: "correct the cell or leave it empty"})[at]
    respelled = respellings(column.values)
    column = replace(column, values=[respelled.get(value, value) for value in column.values])
    return rows, column, respelled, _check_target(table, column, None)


def _left_out(column: Column) -> str:
    name, present = quoted(column.name), list(filter(None, column.values))
    if 2 * sum(" " in value for value in present) >= len(present):
        return f"{name} looks like free text, so it is left out; pass --text {name} to learn from its words"
    return (
        f"{name} looks like an id, which would make every new row unfamiliar, so it is left out; "
        f"--category {name} keeps it, and --text {name} reads it as words"
    )


def with_targets_of(earlier: ModelSpec, table: TrainingTable) -> TrainingTable:
    """In its spelling of their names and labels, so that programs that call it can call the new model."""
    names = [target.name for target in earlier.targets] or [earlier.label_column]
    if table.labelled != bool(earlier.labels) or [name_key(column.name) for column in table.targets] != [
        name_key(name) for name in names
    ]:
        raise CaveatError("--from keeps what the bundle predicts, so leave out --target and --task")
    columns = [respelled_as(table.targets[0], earlier.labels)] if table.labelled else table.targets
    return replace(
        table, targets=[replace(column, name=name) for column, name in zip(columns, names, strict=True)]
    )


def _target_types(table: Table, rows: list[Row], roles: Roles) -> dict[int, ColumnType]:
    places = [table.find(name) for name in roles.targets]
    if roles.answer:
        return dict.fromkeys(places, "answer")
    if len(places) > 1 and roles.task == "classification":
        raise CaveatError("a classifier has one --target; train a model for each column of labels")
    labelled = roles.task == "classification"
    if roles.task is None and len(places) == 1:
        cells = [row.cells[places[0]] for row in rows]
        two = len({whole_form(read_text(cell) or "") for cell in cells if not is_missing(cell)}) == 2
        labelled = two or guess_type(cells) in ("category", "boolean")
    return dict.fromkeys(places, "category" if labelled else "number")


def _with_targets(table: Table, rows: list[Row], types: dict[int, ColumnType]) -> list[Row]:
    """Among labels that are words, "None" is one of them. Among 0 and 1, "NA" is a gap."""
    worded = {
        at
        for at in types
        if types[at] in ("category", "answer") and guess_type([row.cells[at] for row in rows]) == "category"
    }
    has = [
        any(read_text(row.cells[at]) if at in worded else not is_missing(row.cells[at]) for at in types)
        for row in rows
    ]
    if not any(has):
        raise CaveatError(f"{table.path}: no row has a target")
    table.skipped[NO_TARGET] = [row.number for row, kept in zip(rows, has, strict=True) if not kept]
    return [row for row, kept in zip(rows, has, strict=True) if kept]


def _check_target(table: Table, column: Column, roles: Roles | None) -> list[str]:
    """Raises for a target that cannot be learned, and returns warnings for one that is doubtful.

    With no `roles`, it can only be labels.
    """
    values, name = set(column.values) - {None}, quoted(column.name)
    if len(values) < 2:
        raise CaveatError(
            f"{table.path}: the target {name} has fewer than two values: there is nothing to learn"
        )
    if column.type == "category":
        several = several_labels(column)
        if len(values) > max(2, len(column.values) / 3):
            advice = several[0] if several else roles and "if it holds numbers, pass --task regression"
            raise CaveatError(
                f"{table.path}: the target {name} has {len(values):,} labels in {len(column.values):,} rows, "
                f"too few rows for each{f'; {advice}' if advice else ''}"
            )
        if gaps := sorted(label for label in values if is_missing(label) and label.lower() != "none"):
            return [
                f"the target {name} has the label {some(map(quoted, gaps))}, which is learned like any other; "
                "if it marks a missing value, empty those cells",
                *several,
            ]
        return several
    if roles and roles.task is None and len(roles.targets) == 1 and len(values) <= _FEW_VALUES:
        return [
            f"the target {name} has only {len(values)} values, and is read as a number; "
            "if they are labels, pass --task classification"
        ]
    return []


def looks_like_id(column: Column) -> bool:
    present = [value for value in column.values if value is not None]
    distinct = len(set(present))
    if distinct <= _FEW_VALUES:
        return False
    if column.type == "category":
        # A text that is mostly left empty is still free text.
        worded = 2 * sum(value.count(" ") >= 2 for value in present) >= len(present)
        return 2 * distinct > len(present if worded else column.values)
    if not all(value.is_integer() for value in present):
        return False
    counts_rows = distinct == len(present) and (
        present == sorted(present) or np.ptp(present) < 1.5 * distinct
    )
    return bool(counts_rows or _ID_NAME.search(column.name))
