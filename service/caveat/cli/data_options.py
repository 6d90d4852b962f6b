"""The flags for reading data for a model that exists."""

from functools import wraps
from typing import Any

import click

from caveat.cli.job_options import FiniteRange
from caveat.cli.options import Command, option_flag
from caveat.datasets.load import DataOptions
from caveat.files import reading_options
from caveat.files.depth_maps import MILLIMETRES

depth_scale_option = click.option(
    "--depth-scale",
    type=FiniteRange(min=0, min_open=True),
    default=MILLIMETRES,
    help="For depth, how many stored units make a metre: 1000 for millimetres.",
)


def data_options(command: Command) -> Command:
    """Adds the flags for reading data, and hands them over as one argument, `options`."""

    @click.option(
        "--group",
        metavar="COLUMN",
        help="Treat rows with the same value in this column, such as a patient, as one group of near copies.",
    )
    @depth_scale_option
    @option_flag("field_of_view", "For depth, the horizontal angle of DATA's photos, in degrees")
    @reading_options
    @wraps(command)
    def with_options(**given: Any) -> None:
        options = DataOptions(
            *(given.pop(name) for name in ("reading", "group", "depth_scale", "field_of_view"))
        )
        command(options=options, **given)

    return with_options
