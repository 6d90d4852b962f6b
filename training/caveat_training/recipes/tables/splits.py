"""How a table's rows are divided: into folds where they are few, by time where that orders them, or else once."""

from dataclasses import replace

import numpy as np

from caveat.datasets.splits import Split, cross_fit, split
from caveat.datasets.tables.copies import joined_groups, originals, same_texts
from caveat.datasets.tables.timeline import moments
from caveat.datasets.tables.training import TrainingTable
from caveat.job import Job
from caveat.progress import say

# Beyond this a split leaves thousands of rows to calibrate, and five models would add little but time.
MOST_ROWS_CROSS_FITTED = 20_000


def split_table(
    table: TrainingTable,
    job: Job,
    time: str | None = None,
    fitting: float | None = None,
    strata: list[str] | None = None,
) -> list[Split]:
    """A copy of a row may train, on the side of its original, but tells nothing new and does nothing else.

    Rows with the same texts stay together too. With `strata`, any table is cross-fitted, and they are spread evenly.
    """
    values, first = [target.values for target in table.targets], originals(table)
    own = first == np.arange(len(first))
    if not own.all():
        say(
            f"{(~own).sum():,} row(s) are exact copies of others: each stays with its original, and only trains"
        )
    groups = table.groups if table.groups is not None or own.all() else first
    if (alike := same_texts(table)) is not None:
        groups = alike if groups is None else joined_groups(alike, groups)
    complete = own & np.array([None not in row for row in zip(*values, strict=True)])
    labels = values[0] if table.labelled else strata
    times = next((moments(column.values) for column in table.features if column.name == time), None)
    times = np.arange(len(own), dtype=float) if table.in_time_order else times
    if strata or (times is None and not fitting and own.sum() <= MOST_ROWS_CROSS_FITTED):
        folds = cross_fit(len(own), job, labels, groups, complete)
    else:
        folds = [split(len(own), job, labels, groups, complete, times, fitting)]
    return [
        replace(fold, **{name: rows[own[rows]] for name, rows in vars(fold).items() if name != "train"})
        for fold in folds
    ]
