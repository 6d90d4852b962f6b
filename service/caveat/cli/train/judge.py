"""`caveat train judge`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from caveat.cli.job_options import (
    EXISTING,
    by_option,
    check_encoder_flags,
    column_options,
    encoder_options,
    untrained_job_options,
)
from caveat.cli.start import start_option
from caveat.cli.training import train_judge
from caveat.datasets.tables.judged import JudgedTable
from caveat.datasets.tables.training import Roles, read_training_table
from caveat.errors import CaveatError
from caveat.files import Reading, reading_options
from caveat.job import Job

USUAL_MAX_ERROR = 0.1


@click.command()
@click.argument("file", type=EXISTING)
@click.option(
    "--answer", metavar="COLUMN", required=True, help="The column with the outside model's answers."
)
@click.option("--target", metavar="COLUMN", help="The column with the true answers.")
@click.option(
    "--right",
    metavar="COLUMN",
    help="In place of --target, the column that says whether each answer was right, as yes or no.",
)
@click.option(
    "--stated",
    metavar="COLUMN",
    help="The column with the confidence that the outside model stated.  [default: a column named like "
    "confidence or probability]",
)
@column_options
@encoder_options
@reading_options
@by_option
@start_option("Keep this judge's columns and options. The weights are fitted afresh.")
@untrained_job_options
def judge(
    job: Job, file: Path, target: str | None, right: str | None, reading: Reading, **flags: Any
) -> None:
    """Learn which answers of an LLM can be trusted.

    FILE is a CSV, TSV, Excel, Parquet or JSON Lines log of the answers of an LLM, or of any other outside
    model. Every column except the truth is a feature, so --drop any column that a request will not have. A
    judge's default --max-error is 0.1.
    """
    if (target is None) == (right is None):
        raise CaveatError("give either --target, the true answer, or --right, whether the answer was right")
    check_encoder_flags(flags)
    encoder = {name: flags.pop(name) for name in ("backbone", "max_tokens")}
    earlier = job.start.manifest if job.start else None
    kept = earlier.input if earlier else None
    table = read_training_table(file, Roles((target or right or "",), **flags), reading, kept)
    judged = JudgedTable.of(table, right is not None, earlier)
    if dict(job.defaults).get("max_error") is None:
        job = replace(job, defaults=job.defaults.model_copy(update={"max_error": USUAL_MAX_ERROR}))
    job.check("judge", judged.labels, {feature.name: feature.type for feature in judged.features})
    train_judge(job, judged, reading, **encoder)
