"""`caveat train`."""

import click

from caveat.cli.train.depth import depth
from caveat.cli.train.images import images
from caveat.cli.train.judge import judge
from caveat.cli.train.table import table
from caveat.cli.train.text import text


@click.group(commands=[table, images, text, depth, judge])
def train() -> None:
    """Train, calibrate and evaluate a model on your own data."""
