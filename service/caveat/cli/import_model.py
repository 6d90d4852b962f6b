"""`caveat import`."""

from pathlib import Path
from typing import Any

import click

from caveat.cli import training
from caveat.cli.job_options import (
    EXISTING,
    FiniteRange,
    by_option,
    coverage_option,
    example_option,
    image_example,
    time_option,
    untrained_job_options,
)
from caveat.errors import CaveatError
from caveat.files import reading_options
from caveat.job import Job


def _numbers(context: click.Context, parameter: click.Parameter, text: str | None) -> tuple[float, ...]:
    return tuple(FiniteRange().convert(part, parameter, context) for part in text.split(",")) if text else ()


@click.command("import")
@click.argument("paths", nargs=-1, required=True, metavar="[SOURCE] DATA")
@click.option("--target", metavar="COLUMN", help="The column of a table that holds the truth.")
@click.option("--text", metavar="COLUMN", help="The column that a text classifier reads.")
@click.option(
    "--scores",
    metavar="COLUMN",
    multiple=True,
    help="In place of SOURCE, the column with the model's output: a number, or the probability of the last label "
    "in sorted order. Repeat it to give a probability for each label.",
)
@click.option(
    "--label",
    "labels",
    metavar="NAME",
    multiple=True,
    help="Once for each of the model's outputs, in their order.  [default: the model's own, or else DATA's, sorted]",
)
@click.option("--trust-pickle", is_flag=True, help="Open a .joblib or .pkl file, which runs any code in it.")
@click.option("--unit", help="The target's unit, such as MPa.")
@click.option("--drop", metavar="COLUMN", multiple=True, help="A column that the model does not take.")
@click.option(
    "--category", "categories", metavar="COLUMN", multiple=True, help="Read a column as categories."
)
@click.option("--group", metavar="COLUMN", help="Rows with one value here stay on one side of every split.")
@reading_options
@click.option("--image-size", type=click.IntRange(1, 4096), help="The side, for a graph that takes any size.")
@click.option(
    "--pixel-mean",
    metavar="R,G,B",
    callback=_numbers,
    help="Taken from an ONNX graph's pixels, which run from 0 to 1.  [default: the usual one that suits DATA]",
)
@click.option("--pixel-std", metavar="R,G,B", callback=_numbers, help="What the pixels are then divided by.")
@example_option
@coverage_option
@by_option
@time_option
@untrained_job_options
def import_model(job: Job, paths: tuple[str, ...], example: Path | None, **flags: Any) -> None:
    """Make a bundle of a model that you have, with DATA: labelled examples that did not train it.

    SOURCE is an .onnx file, a scikit-learn .joblib or .pkl, LightGBM's .txt, XGBoost's .json or .ubj, or the hub name
    or folder of a Hugging Face image or text classifier.
    """
    if len(paths) != (1 if flags["scores"] else 2):
        raise CaveatError("give SOURCE and DATA, or else --scores and DATA alone")
    data = EXISTING.convert(paths[-1], None, None)
    assert isinstance(data, Path)
    if job.test and job.test.samefile(data):
        raise CaveatError(f"--test {job.test} is DATA itself; leave --test out to cross-validate")

    source = "" if flags["scores"] else paths[0]
    training.import_model(training.Given(job, source, data, example=image_example(example), **flags))
