"""`caveat demo`."""

from pathlib import Path

import click

from caveat.bundle import find_bundle, read_bundle, shipped_folder
from caveat.cli.data_options import data_options
from caveat.cli.job_options import EXISTING, FiniteRange
from caveat.datasets.load import DataOptions
from caveat.engine.predictor import Predictor
from caveat.errors import CaveatError
from caveat.kinds import kind_of
from caveat.kinds.load import load_labelled


@click.command()
@click.argument("model", required=False)
@click.argument("data", type=EXISTING, required=False)
@click.option(
    "--audit-share", type=FiniteRange(0, 1, min_open=True), default=0.2, help="The share that gets its truth."
)
@click.option(
    "--plot", type=click.Path(dir_okay=False, path_type=Path), default="caveat-demo.png", metavar="FILE.png"
)
@data_options
def demo(model: str | None, data: Path | None, audit_share: float, plot: Path, options: DataOptions) -> None:
    """Watch a promise break and be repaired, in a real service that this starts and stops.

    By itself it sends made-up mixes to `concrete`, whose cement turns weaker on the way. Or it replays the rows, texts
    or depth photos of DATA, in their order, to a copy of your own MODEL.
    """
    from caveat.demo.replay import replay
    from caveat.demo.story import CHANGE_AT, WEAKER_BY, show, weaker_cement

    if (model is None) != (data is None):
        raise click.UsageError("give both MODEL and DATA, or neither")
    if plot.suffix.lower() != ".png":
        raise CaveatError(f"--plot {plot} must end in .png")
    folder = find_bundle(model or shipped_folder() / "concrete")
    predictor = Predictor(read_bundle(folder), "cpu")
    if len(predictor.manifest.targets) > 1:
        raise CaveatError("the demo takes a model with one target")
    if kind_of(predictor.manifest.input).in_own_files and predictor.manifest.labels:
        raise CaveatError("the demo takes no image classifier: a folder for each label has no order in time")
    if data is None:
        click.echo(
            f"Made-up mixes of concrete. After {CHANGE_AT:,} of them a new cement makes each {WEAKER_BY:g} MPa weaker."
        )
    stream = weaker_cement(predictor) if data is None else load_labelled(data, predictor.manifest, options)
    asked = {"field_of_view": options.field_of_view} if options.field_of_view else {}
    usual = predictor.options(**asked)
    found, alone = (
        replay(folder, stream, audit_share, click.echo, **asked),
        predictor.predict(stream.inputs, usual),
    )
    click.echo("\n" + show(found, alone, stream, usual.confidence, plot))
