"""Data for a model that already exists: whichever reader suits its input and its task."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from caveat.bundle.manifest import Manifest, ModelSpec
from caveat.datasets.depth import read_depth
from caveat.datasets.examples import Examples
from caveat.datasets.images import read_images
from caveat.datasets.tables.labelled import read_examples
from caveat.errors import CaveatError
from caveat.files import Reading
from caveat.files.depth_maps import MILLIMETRES
from caveat.files.requests import as_stated
from caveat.inputs.categories import Categories
from caveat.inputs.cells import quoted
from caveat.progress import some, warn


@dataclass(frozen=True)
class DataOptions:
    reading: Reading = field(default_factory=Reading)
    group: str | None = None
    """The column of a table whose rows with one value are near copies."""
    depth_scale: float = MILLIMETRES
    field_of_view: float | None = None


def load_labelled(path: Path, spec: ModelSpec, options: DataOptions) -> Examples:
    if options.group is not None and spec.input.kind == "image":
        raise CaveatError("--group names a column of a table, and this model takes images")
    if options.depth_scale != MILLIMETRES and spec.task != "depth":
        raise CaveatError(f"--depth-scale has no meaning for a {spec.task} model")
    if options.field_of_view and spec.task != "depth":
        raise CaveatError(f"--field-of-view has no meaning for a {spec.task} model")
    if spec.task == "depth":
        return read_depth(path, options.depth_scale, options.field_of_view)
    if spec.input.kind == "image":
        examples = read_images(path).examples
    else:
        examples = read_examples(path, spec, options.reading, group=options.group)
    return _with_known_labels(examples, spec.labels, path) if spec.labels else examples


def load_unlabelled(path: Path, spec: ModelSpec, options: DataOptions) -> Examples:
    """A table with or without its targets, an .npz file, or a folder of images in any layout."""
    if spec.input.kind != "image":
        return read_examples(path, spec, options.reading, labelled=False)
    # The maps of a depth folder are images too, but they are not inputs.
    folders = {folder.name.lower(): folder for folder in path.glob("*/")}
    return read_images(
        folders["rgb"] if {"rgb", "depth"} <= folders.keys() else path, labelled=False
    ).examples


def rows_without_unexpected_gaps(examples: Examples, spec: ModelSpec) -> list[int]:
    """To calibrate on. A row with a gap that the network cannot be told of stays unfamiliar at any site.

    Counted as familiar, such rows would use up the false-alarm rate, and then nothing could be flagged.
    """
    if not (names := _gapless(spec)):
        return list(range(len(examples)))
    return [at for at, row in enumerate(examples.inputs) if all(row[name] is not None for name in names)]


def without_unexpected_gaps(examples: Examples, spec: ModelSpec) -> Examples:
    kept = rows_without_unexpected_gaps(examples, spec)
    if len(kept) == len(examples):
        return examples
    gaps = [examples.names[at] for at in sorted(set(range(len(examples))) - set(kept))]
    columns = some(
        quoted(name) for name in _gapless(spec) if any(row[name] is None for row in examples.inputs)
    )
    if not kept:
        raise CaveatError(f"every row has a gap in {columns}, where training saw none")
    warn(f"left out {len(gaps):,} row(s) with a gap in {columns}, where training saw none: {some(gaps)}")
    return examples.take(kept)


def _gapless(spec: ModelSpec) -> list[str]:
    features = spec.input.features if spec.input.kind == "table" else ()
    return [feature.name for feature in features if not feature.missing]


def remembering(manifest: Manifest, reading: Reading) -> Manifest:
    """With the values that `--missing` names, beside those of training."""
    if (schema := manifest.input).kind != "table":
        return manifest
    return manifest.model_copy(update={"input": as_stated(schema, Reading(missing=reading.missing))})


def _with_known_labels(examples: Examples, labels: tuple[str, ...], path: Path) -> Examples:
    """Each truth in the model's own spelling."""
    truths, find = list(examples.truths), Categories(labels).find
    known = {truth: find(truth) for truth in set(truths)}
    if unknown := sorted(truth for truth, label in known.items() if label is None):
        first = examples.names[truths.index(unknown[0])]
        raise CaveatError(
            f"{path} has labels that the model does not know: {some(map(quoted, unknown))} (see {first}). It knows "
            f"{some(map(quoted, labels), 20)}. Rename or remove those examples; to see whether a new class is "
            "flagged, give it to `caveat evaluate` as --ood"
        )
    return replace(examples, truths=[known[truth] for truth in truths])
