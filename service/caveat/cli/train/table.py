"""`caveat train table`."""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from caveat.bundle.manifest import TaskName
from caveat.cli.job_options import (
    EXISTING,
    WEIGHT,
    by_option,
    check_encoder_flags,
    column_options,
    coverage_option,
    encoder_options,
    job_options,
    lambda1_option,
    lambda_option,
    time_option,
)
from caveat.cli.training import LABEL_METHODS, REGRESSION_METHODS, TABLE_BETA, TableOptions, train_table
from caveat.datasets.tables.drift import with_its_time
from caveat.datasets.tables.near_copies import with_near_copies_grouped
from caveat.datasets.tables.timeline import time_feature
from caveat.datasets.tables.training import Roles, read_training_table, with_targets_of
from caveat.errors import CaveatError
from caveat.files import Reading, reading_options
from caveat.inputs.cells import quoted
from caveat.job import Job
from caveat.progress import warn


@click.command()
@click.argument("file", type=EXISTING)
@click.option(
    "--target",
    "targets",
    metavar="COLUMN",
    multiple=True,
    required=True,
    help="The column to predict. Repeat it to predict several numbers.",
)
@click.option(
    "--task",
    type=click.Choice(["regression", "classification"]),
    help="Whether the target holds labels or numbers.  [default: classification for words or two values, "
    "else regression]",
)
@click.option(
    "--unit", "units", multiple=True, help="The target's unit, such as MPa. Give it once for each --target."
)
@column_options
@encoder_options
@reading_options
@click.option(
    "--method",
    type=click.Choice([*REGRESSION_METHODS, *LABEL_METHODS]),
    help="The training method: ur-ern, ern or nll-ern for numbers, and wenn or enn for labels.  [default: "
    "ur-ern or wenn]",
)
@click.option(
    "--network",
    type=click.Choice(["blend", "ensemble", "light", "mlp"]),
    default="blend",
    help="The network. blend adds boosted trees to an ensemble. ensemble has no trees, and light has only "
    "one perceptron in each fold, so both serve faster. mlp is the papers' plain network.",
)
@lambda_option
@lambda1_option
@click.option(
    "--beta",
    type=WEIGHT,
    help=f"The weight of the generated outliers in the loss (WENN's β).  [default: {TABLE_BETA}]",
)
@click.option(
    "--loss",
    type=click.Choice(["belief", "squared"]),
    help="The loss for labels. squared is the WENN paper's eq. 9, which is slow to learn many classes.  "
    "[default: belief]",
)
@click.option(
    "--outliers", type=EXISTING, help="A table of rows that the model should learn to flag as unfamiliar."
)
@coverage_option
@by_option
@time_option
@click.option(
    "--random-split",
    is_flag=True,
    help="Split at random even if the table drifts or holds near copies. --time and --group still apply.",
)
@job_options
def table(job: Job, file: Path, reading: Reading, random_split: bool, **flags: Any) -> None:
    """Train a model of numbers or labels on a table.

    FILE is a CSV, TSV, Excel, Parquet or JSON Lines table.
    """
    check_encoder_flags(flags)
    roles = Roles(
        **{
            name: flags.pop(name)
            for name in ("targets", "task", "units", "drop", "categories", "group", "texts")
        }
    )
    options = TableOptions(**flags)
    if options.outliers and options.outliers.samefile(file):
        raise CaveatError(f"--outliers {options.outliers} is the training data: keep the two apart")
    earlier = job.start.manifest if job.start else None
    kept = earlier.input if earlier else None
    found = read_training_table(file, roles, reading, kept)
    found = with_targets_of(earlier, found) if earlier else found
    options.method_for(found.labelled, len(found.targets))
    if job.coverage and not found.labelled:
        raise CaveatError("--coverage has no meaning for regression, which has no classes")
    task: TaskName = (
        "classification" if found.labelled else "multi_regression" if found.targets[1:] else "regression"
    )
    labels = sorted(set(found.targets[0].values)) if found.labelled else ()
    types = {column.name: column.type for column in found.features}
    job.check(task, labels, types)
    if options.time is not None:
        options = replace(options, time=time_feature(options.time, types))
    elif not random_split:
        found, time = with_its_time(found)
        options = replace(options, time=time)
        found = found if time or found.in_time_order else with_near_copies_grouped(found)
    if options.time is None and (dates := [name for name, kind in types.items() if kind == "date"]):
        warn(
            f"{quoted(dates[0])} is a date, so rows will become unfamiliar as time passes. "
            f"If it orders the rows, pass --time {shlex.quote(dates[0])}"
        )
    train_table(job, found, options, reading)
