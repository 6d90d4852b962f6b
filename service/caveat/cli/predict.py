"""`caveat predict`."""

from pathlib import Path

import click
import orjson

from caveat.local import load


@click.command()
@click.argument("model")
@click.argument("files", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
def predict(model: str, files: tuple[Path, ...]) -> None:
    """Score image files."""
    for result in load(model).predict(files):
        click.echo(orjson.dumps(result.to_dict()))
