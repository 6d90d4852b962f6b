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
@click.option("--target", metavar="COLUMN", help="The column of DATA that holds the truth.")
@click.option(
    "--predictions",
    metavar="COLUMN",
    multiple=True,
    help="The column with your own code's output for each row: a number, a label or a probability. Repeat it for a "
    "probability per label. The import is refused unless it reproduces them. For images, name an array of the .npz "
    "file, or a table of paths and outputs.",
)
@click.option("--text", metavar="COLUMN", help="The column that a text classifier reads.")
@click.option(
    "--scores",
    metavar="COLUMN",
    multiple=True,
    help="In place of SOURCE, the column with the output of a model that runs elsewhere: a number or a probability. "
    "Repeat it for a probability per label.",
)
@click.option(
    "--label",
    "labels",
    metavar="NAME",
    multiple=True,
    help="Give the label of each of the model's outputs, in order.  [default: the model's own, or else "
    "DATA's, sorted]",
)
@click.option("--trust-pickle", is_flag=True, help="Open a .joblib or .pkl file, which runs any code in it.")
@click.option("--unit", help="The target's unit, such as MPa.")
@click.option(
    "--drop", metavar="COLUMN", multiple=True, help="Leave out a column that the model does not take."
)
@click.option(
    "--category", "categories", metavar="COLUMN", multiple=True, help="Read this column as categories."
)
@click.option(
    "--group",
    metavar="COLUMN",
    help="Keep rows with the same value in this column, such as a patient, on one side of every split.",
)
@reading_options
@click.option(
    "--feature",
    "features",
    metavar="COLUMN",
    multiple=True,
    help="For a model that does not name its columns, give each column in the model's order.  [default: "
    "DATA's order]",
)
@click.option(
    "--fill",
    metavar="[COLUMN=]VALUE",
    multiple=True,
    help="Fill missing values with this value, as your code's fillna does.",
)
@click.option(
    "--scale",
    metavar="[COLUMN=]N",
    multiple=True,
    help="Multiply a column by N before the model reads it: 100 if it trained on 15% as 15.",
)
@click.option(
    "--shift",
    metavar="[COLUMN=]N",
    multiple=True,
    help="Add N to a column, after --scale: -1 if the model's codes start at 0 and DATA's at 1.",
)
@click.option("--sparse", is_flag=True, help="Treat zeros as missing, as XGBoost does in a sparse matrix.")
@click.option(
    "--rounds",
    type=click.IntRange(1),
    metavar="N",
    help="Predict with a booster's first N rounds.  [default: up to its best round, or else all]",
)
@click.option(
    "--target-transform",
    type=click.Choice(["log", "log1p", "log2", "log10", "sqrt"]),
    help="The function of the target that the model learned. The bundle undoes it.",
)
@click.option(
    "--offset",
    metavar="COLUMN",
    help="Add this column to the model's raw score, as base_margin or init_score does.",
)
@click.option(
    "--exposure",
    metavar="COLUMN",
    help="Multiply the prediction by this column, whose logarithm was the offset.",
)
@click.option(
    "--output",
    type=click.Choice(["logits", "sigmoids"]),
    help="What a classifier's raw outputs are: logits for a softmax, or the inputs of a sigmoid for each label.",
)
@click.option(
    "--max-tokens",
    type=click.IntRange(2, 8192),
    metavar="N",
    help="Cut each text at N tokens.  [default: as the tokenizer's file says, or else all that the model can read]",
)
@click.option(
    "--image-size",
    type=click.IntRange(1, 4096),
    help="The images' side in pixels, for an ONNX graph that takes any size.",
)
@click.option(
    "--resize",
    type=click.IntRange(1, 4096),
    metavar="N",
    help="Resize an image's shorter side to N pixels, and crop its centre.  [default: squeeze the whole image]",
)
@click.option(
    "--channel-order",
    type=click.Choice(["rgb", "bgr"]),
    help="The order of an ONNX graph's channels, and of --pixel-mean and --pixel-std.  [default: rgb]",
)
@click.option(
    "--pixel-mean",
    metavar="R,G,B",
    callback=_numbers,
    help="Subtract this from the pixels, which run from 0 to 1.  [default: the usual one that suits DATA best]",
)
@click.option(
    "--pixel-std",
    metavar="R,G,B",
    callback=_numbers,
    help="Divide the pixels by this, after --pixel-mean is subtracted.",
)
@example_option
@coverage_option
@by_option
@time_option
@untrained_job_options
def import_model(job: Job, paths: tuple[str, ...], example: Path | None, **flags: Any) -> None:
    """Make a bundle from a model that you already have.

    SOURCE is a LightGBM or XGBoost model file, a scikit-learn .joblib or .pkl file, an .onnx file, or the hub
    name or folder of a Hugging Face image or text classifier. DATA holds labelled examples that did not train
    the model.

    A model file does not say how your code prepares its inputs. Put your own outputs in DATA and pass
    --predictions, so that the import can check that the bundle reproduces them.
    """
    if len(paths) != (1 if flags["scores"] else 2):
        raise CaveatError("give SOURCE and DATA, or else --scores and DATA alone")
    data = EXISTING.convert(paths[-1], None, None)
    assert isinstance(data, Path)
    if job.test and job.test.samefile(data):
        raise CaveatError(f"--test {job.test} is DATA itself; leave --test out to cross-validate")

    source = "" if flags["scores"] else paths[0]
    training.import_model(training.Given(job, source, data, example=image_example(example), **flags))
