"""`caveat train images`."""

from pathlib import Path
from typing import Any

import click

from caveat.cli.job_options import (
    EXISTING,
    beta_option,
    coverage_option,
    example_option,
    image_example,
    job_options,
    wenn_method_option,
)
from caveat.cli.training import train_images
from caveat.job import Job


@click.command()
@click.argument("data", type=EXISTING)
@click.option(
    "--backbone",
    help="The network: a pretrained model's hub name or folder, or cnn, lenet5, resnet10 or resnet20 to "
    "train from scratch.  [default: facebook/dinov2-small, or cnn for small grey images]",
)
@click.option(
    "--image-size",
    type=click.IntRange(16, 2048),
    help="The longer side that the model sees, in pixels.  [default: 224 if pretrained, else at most 64]",
)
@wenn_method_option
@beta_option
@click.option(
    "--loss",
    type=click.Choice(["belief", "squared"]),
    default="belief",
    help="The loss for labels. squared is the WENN paper's eq. 9, which is slow to learn many classes.",
)
@click.option(
    "--flip", is_flag=True, help="Also train on mirror images, if the network is trained from scratch."
)
@click.option(
    "--outliers",
    type=EXISTING,
    help="A folder or .npz file of images that the model should learn to flag as unfamiliar.",
)
@click.option(
    "--teacher", help="A pretrained model's hub name or folder, for a network from scratch to learn from."
)
@coverage_option
@example_option
@job_options
def images(job: Job, data: Path, example: Path | None, **options: Any) -> None:
    """Train an image classifier.

    DATA is a folder with a sub-folder for each class, or an .npz file.
    """
    train_images(job, data, example=image_example(example), **options)
