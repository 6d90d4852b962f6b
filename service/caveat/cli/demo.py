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
    "--audit-share",
    type=FiniteRange(0, 1, min_open=True),
    default=0.2,
    help="The share of answers that is audited and gets its truth.",
)
@click.option(
    "--plot",
    type=click.Path(dir_okay=False, path_type=Path),
    default="caveat-demo.png",
    metavar="FILE.png",
    help="Write the plot to this file.",
)
@data_options
def demo(model: str | None, data: Path | None, audit_share: float, plot: Path, options: DataOptions) -> None:
    """Watch a promise break and be repaired.

    The command starts and stops a real service. With no arguments it sends made-up mixes to `concrete`. The
    cement turns weaker, which is repaired, and later the truths come in a wrong unit, which is held. With MODEL
    and DATA it replays your own rows, texts or depth photos, in their order, to a copy of your model.
    """
    from caveat.demo import story
    from caveat.demo.replay import replay

    if (model is None) != (data is None):
        raise click.UsageError("give both MODEL and DATA, or neither")
    if plot.suffix.lower() != ".png":
        raise CaveatError(f"--plot {plot} must end in .png")
    folder = find_bundle(model or shipped_folder() / "concrete")
    predictor = Predictor(read_bundle(folder), "cpu")
    if predictor.manifest.judges:
        raise CaveatError("the demo plots coverage, which a judge does not promise")
    if len(predictor.manifest.targets) > 1:
        raise CaveatError("the demo takes a model with one target")
    if kind_of(predictor.manifest.input).in_own_files and predictor.manifest.labels:
        raise CaveatError("the demo takes no image classifier: a folder for each label has no order in time")
    asked = {"field_of_view": options.field_of_view} if options.field_of_view else {}
    if data is None:
        click.echo(story.STORY)
        stream, asked = story.weaker_cement(predictor), asked | story.LIMIT
    else:
        stream = load_labelled(data, predictor.manifest, options)
    usual = predictor.options(**asked)
    found = replay(folder, stream if data else story.as_reported(stream), audit_share, click.echo, **asked)
    click.echo(
        "\n" + story.show(found, predictor.predict(stream.inputs, usual), stream, usual.confidence, plot)
    )
