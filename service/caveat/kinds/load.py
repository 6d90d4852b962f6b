"""Data for a model that already exists, by the readers of its input kind and its task."""

from pathlib import Path

from caveat.bundle.manifest import Manifest, ModelSpec
from caveat.datasets.examples import Examples
from caveat.datasets.load import DataOptions
from caveat.errors import CaveatError
from caveat.files import Reading
from caveat.files.depth_maps import MILLIMETRES
from caveat.kinds import kind_of
from caveat.truths import truths_of


def load_labelled(path: Path, spec: ModelSpec, options: DataOptions) -> Examples:
    truths = truths_of(spec)
    if not truths.maps and (options.field_of_view or options.depth_scale != MILLIMETRES):
        flag = "--field-of-view" if options.field_of_view else "--depth-scale"
        raise CaveatError(f"{flag} has no meaning for a {spec.task} model")
    return truths.checked(kind_of(spec.input).examples(path, truths, options), path)


def load_unlabelled(path: Path, spec: ModelSpec, options: DataOptions) -> Examples:
    """A table with or without its targets, an .npz file, or a folder of images in any layout."""
    return kind_of(spec.input).examples(path, None, DataOptions(options.reading))


def remembering(manifest: Manifest, reading: Reading) -> Manifest:
    """With the values that `--missing` names, beside those of training."""
    schema = kind_of(manifest.input).as_stated(Reading(missing=reading.missing))
    return manifest.model_copy(update={"input": schema})
