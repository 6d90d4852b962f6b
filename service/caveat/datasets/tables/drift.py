"""Whether a table drifts over time, so that a random split would let a model see the future."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import scipy

from caveat.arrays import Flags, Floats, Integers
from caveat.datasets.tables.columns import Column
from caveat.datasets.tables.plain_model import FOLDS, PlainModel, as_numbers, is_ordered, target_matrix
from caveat.datasets.tables.training import TrainingTable, looks_like_id
from caveat.inputs.cells import quoted
from caveat.progress import warn

_FEWEST_ROWS, _MOST_ROWS = 300, 20_000
# How much larger the squared error on the latest rows must be, and by how many standard errors.
_LEAST_RATIO, _LEAST_Z = 1.15, 3.5
_TIME = re.compile(r"(^|[\W_])(year|month|week|day|date|time|timestamp|period|step|t)($|[\W_])", re.I)
# Dates that describe a case. New rows are not later in these.
_ATTRIBUTE = re.compile(
    r"birth|born|\bdob\b|built|manufact|found|hire|join|sign.?up|regist|since|last|expir", re.I
)
_ADVICE = (
    "The summary describes only the latest rows, and the promises can break as the drift goes on: serve with "
    "--record, and run `caveat repair`. --random-split turns this off"
)


def with_its_time(table: TrainingTable) -> tuple[TrainingTable, str | None]:
    """Where the table drifts: the feature that orders its rows, or else the table marked as in time order."""
    running = [column for column in table.features if _is_sorted(as_numbers(column))]
    dates = [c for c in table.features if c.type == "date" and not _ATTRIBUTE.search(c.name)]
    dates.sort(key=lambda column: (column not in running, -np.nanmedian(as_numbers(column))))
    if clocks := dates + [column for column in running if is_ordered(column) and _TIME.search(column.name)]:
        clock = clocks[0]
        if not (worse := _drift(table, _in_order(as_numbers(clock)))):
            return table, None
        warn(
            f"the table drifts with {quoted(clock.name)}: {worse}. That column is taken as --time. {_ADVICE}"
        )
        return table, clock.name

    rows = _in_order(np.arange(len(table.numbers), dtype=float))
    counters = [column for column in running if column.type == "number" and looks_like_id(column)]
    # A file that is sorted by a feature or by its target is in no order of time.
    keys = [np.diff(as_numbers(column)) for column in running if column not in counters]
    if any(not (steps > 0).any() or not (steps < 0).any() for steps in keys):
        return table, None
    if any(_is_sorted(as_numbers(column)) for column in table.targets) or not (worse := _drift(table, rows)):
        return table, None
    if _is_in_sections([column for column in table.features if column not in counters], rows):
        warn(
            f"{worse}, but the file may just be sorted into sections, so it is split at random. "
            "If it is in time order, add a column that numbers the rows, and pass it as --time"
        )
        return table, None
    warn(
        f"the table drifts from its first row to its last: {worse}. The last rows are taken as the latest. {_ADVICE}"
    )
    return (table, counters[0].name) if counters else (replace(table, in_time_order=True), None)


def _in_order(times: Floats) -> Integers:
    rows = np.flatnonzero(~np.isnan(times))
    return rows[np.argsort(times[rows], kind="stable")][:: len(rows) // _MOST_ROWS + 1]


def _is_sorted(values: Floats) -> bool:
    """Up or down, and perhaps in several runs. A rare value that is scattered over the file is not sorted."""
    values = values[~np.isnan(values)]
    shuffled = np.diff(np.random.default_rng(0).permutation(values))
    return bool(min((np.diff(values) > 0).sum(), (np.diff(values) < 0).sum()) < 0.1 * (shuffled > 0).sum())


def _drift(table: TrainingTable, rows: Integers) -> str | None:
    """In words, how much worse the last fifth of `rows` is predicted from the rest than a random fifth is."""
    if len(rows) < _FEWEST_ROWS:
        return None
    model, targets = PlainModel(table.features, rows), target_matrix(table)[rows]
    at_random = (model.cross_validated(targets) ** 2).sum(axis=1)
    latest = (model.residuals(targets, _last_fifth(rows)) ** 2).sum(axis=1)
    excess, spread = latest.mean() - at_random.mean(), np.hypot(*map(scipy.stats.sem, (latest, at_random)))
    if excess <= max((_LEAST_RATIO - 1) * at_random.mean(), _LEAST_Z * spread):
        return None
    ratio = latest.mean() / at_random.mean()
    return f"a simple model's squared error on the last fifth is {ratio:.1f} times that of a random split"


def _is_in_sections(features: Sequence[Column], rows: Integers) -> bool:
    """Whether the features tell which rows are last. A model that never trained on those could not answer them."""
    last = _last_fifth(rows)[:, None].astype(float)
    return bool((PlainModel(features, rows).cross_validated(last) ** 2).mean() < 0.45 * last.var())


def _last_fifth(rows: Integers) -> Flags:
    return np.arange(len(rows)) >= len(rows) - len(rows) // FOLDS
