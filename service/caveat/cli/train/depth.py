"""`caveat train depth`."""

from pathlib import Path
from typing import Any

import click

from caveat.cli.data_options import depth_scale_option
from caveat.cli.job_options import (
    EXISTING,
    example_option,
    image_example,
    job_options,
    lambda1_option,
    lambda_option,
)
from caveat.cli.options import option_flag
from caveat.cli.training import REGRESSION_METHODS, train_depth
from caveat.job import Job


@click.command()
@click.argument("folder", type=EXISTING)
@click.option(
    "--backbone",
    help="A pretrained model's hub name or folder, or unet to train the UR-ERN paper's network from scratch.  "
    "[default: facebook/dinov2-small]",
)
@click.option(
    "--image-size",
    type=click.IntRange(32, 1024),
    help="The longer side that the model sees, in pixels.  [default: 224, or 160 for unet]",
)
@depth_scale_option
@option_flag(
    "field_of_view", "The photos' horizontal angle in degrees. By default it is read from their EXIF"
)
@click.option(
    "--method",
    type=click.Choice(list(REGRESSION_METHODS), case_sensitive=False),
    default="ur-ern",
    help="The training method. ur-ern has both regularisers, ern only the evidence regulariser, and "
    "nll-ern neither.",
)
@lambda_option
@lambda1_option
@example_option
@job_options
def depth(job: Job, folder: Path, example: Path | None, **options: Any) -> None:
    """Train a model of depth from one photo.

    FOLDER holds photos in rgb/, and 16-bit depth maps of the same names in depth/. Sub-folders are groups, such
    as rooms, and each group stays on one side of every split.
    """
    job.check("depth")
    train_depth(job, folder, example=image_example(example), **options)
