"""`caveat calibrate`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from caveat.bundle import check_destination, find_bundle, read_bundle
from caveat.bundle.manifest import Coverage, Defaults
from caveat.cli.data_options import data_options
from caveat.cli.job_options import EXISTING, by_option, out_option, recorded_command, time_option
from caveat.cli.options import option_flags
from caveat.datasets.depth_camera import site_camera
from caveat.datasets.known import noting_calibration, warn_of_seen
from caveat.datasets.load import DataOptions, without_unexpected_gaps
from caveat.engine.predictor import Predictor
from caveat.errors import CaveatError
from caveat.kinds.load import load_labelled, remembering
from caveat.progress import warn
from caveat.tasks.fitting import limits_for
from caveat.tasks.options import read_options


@click.command()
@click.argument("model")
@click.argument("data", type=EXISTING)
@out_option
@option_flags()
@click.option(
    "--coverage",
    type=click.Choice(["per-class", "overall"]),
    help="Promise coverage for each class, or only over all classes together.  [default: the bundle's]",
)
@by_option
@time_option
@data_options
def calibrate(
    model: str,
    data: Path,
    out: Path,
    asked: dict[str, Any],
    coverage: Coverage | None,
    by: str | None,
    time: str | None,
    options: DataOptions,
) -> None:
    """Fit a model's promises to new labelled data.

    MODEL is a shipped model's name or a bundle's folder, and is not changed or retrained. DATA is labelled data
    from where the model now runs, in the form that `caveat train` reads. It must be new to the model.
    """
    from caveat.calibration.finish import publish
    from caveat.calibration.recalibrate import recalibrate
    from caveat.calibration.summary import accepts_nothing, cautions, summary
    from caveat.calibration.timeline import Timeline
    from caveat.datasets.segments import segments_by

    folder = find_bundle(model)
    if any(place.exists() and place.samefile(folder) for place in (out.resolve(), *out.resolve().parents)):
        raise CaveatError(f"--out {out} would change the old bundle: choose another folder")
    check_destination(out)
    old = read_bundle(folder)
    old = replace(old, manifest=remembering(old.manifest, options.reading))
    manifest = old.manifest
    if coverage and (manifest.judges or not manifest.labels):
        raise CaveatError(f"--coverage has no meaning for a {manifest.task} model, which has no classes")
    defaults = Defaults(**dict(manifest.defaults) | asked)
    limits_for(manifest.task, manifest.labels, read_options(dict(defaults)))
    segments_by(manifest, by)
    examples = without_unexpected_gaps(load_labelled(data, manifest, options), manifest)
    warn_of_seen(old, examples, data)
    if manifest.camera or options.field_of_view:
        camera = site_camera(manifest.camera, examples)
        old = replace(old, manifest=manifest.model_copy(update={"camera": camera}))
    timeline = None if time is None else Timeline.of(manifest, examples, time)
    coverage = coverage or manifest.calibration.coverage
    done = recalibrate(Predictor(old, "cpu"), examples, defaults, coverage, by, timeline=timeline)

    command = " && ".join(filter(None, [manifest.origin.command, recorded_command()]))
    origin = manifest.origin.model_copy(update={"command": command})
    new = replace(done.bundle, manifest=done.bundle.manifest.model_copy(update={"origin": origin}))
    for caution in [*cautions(new, examples), *accepts_nothing(Predictor(new, "cpu"))]:
        warn(caution)
    publish(noting_calibration(new, examples), out, summary(done))
