"""`caveat train text`."""

from pathlib import Path
from typing import Any

import click

from caveat.cli.job_options import (
    EXISTING,
    beta_option,
    coverage_option,
    encoder_options,
    job_options,
    text_example,
    wenn_method_option,
)
from caveat.cli.training import train_text
from caveat.datasets.tables.texts import read_texts
from caveat.errors import CaveatError
from caveat.files import Reading, reading_options
from caveat.job import Job


@click.command()
@click.argument("file", type=EXISTING)
@click.option("--text", "column", metavar="COLUMN", required=True, help="The column that holds the texts.")
@click.option(
    "--target", metavar="COLUMN", required=True, help="The column that holds the labels to predict."
)
@click.option(
    "--group",
    metavar="COLUMN",
    help="Keep rows with the same value in this column, such as a patient, on one side of every split.",
)
@reading_options
@encoder_options
@wenn_method_option
@beta_option
@click.option(
    "--outliers", type=EXISTING, help="A table of texts that the model should learn to flag as unfamiliar."
)
@click.option("--example", help="A text to keep in the bundle, for `/models` and the playground.")
@coverage_option
@job_options
def text(
    job: Job, file: Path, column: str, target: str, group: str | None, reading: Reading, **flags: Any
) -> None:
    """Train a text classifier.

    FILE is a CSV, TSV, Excel, Parquet or JSON Lines table with a column of texts and a column of labels.
    """
    if flags["beta"] is not None and flags["method"] == "enn":
        raise CaveatError(
            "--beta has no meaning for enn: it is the weight of the generated outliers, which only wenn uses"
        )
    if flags["outliers"] and flags["outliers"].samefile(file):
        raise CaveatError(f"--outliers {flags['outliers']} is the training data: keep the two apart")
    flags["example"] = text_example(flags["example"])
    table = read_texts(file, column, target, reading, group)
    if job.start:
        table = table.spelled_as(job.start.manifest)
    job.check("classification", sorted(set(table.examples.truths)))
    train_text(job, table, reading, **flags)
