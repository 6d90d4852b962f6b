"""`--by`: the values of a feature within which the promises hold."""

from dataclasses import replace

import numpy as np

from caveat.arrays import Integers
from caveat.bundle import Bundle
from caveat.bundle.manifest import Manifest, Segments, segment_values
from caveat.datasets.splits import calibration_needed
from caveat.progress import some

# With fewer, a segment's own threshold is so noisy that the pool's serves it better.
_FEWEST = 30


def fewest_in_a_segment(manifest: Manifest) -> int:
    return max(_FEWEST, calibration_needed(manifest.defaults))


def segmented(bundle: Bundle, every: Segments | None, values: Integers) -> tuple[Bundle, Integers]:
    """The bundle with a segment for each value that has enough examples, and the segment of each of `every` value.

    `values` is each calibration example's place among `every` value, as `find_segments` gives it.
    """
    answers, manifest = bundle.arrays.examples, bundle.manifest
    if every is None:
        return bundle, np.zeros(1, int)
    usable = answers.complete & ~np.isnan(answers.ood_scores)
    counts, needed = (
        np.bincount(values[usable], minlength=len(every.values) + 1),
        fewest_in_a_segment(manifest),
    )
    own = [at for at in np.argsort(-counts[:-1], kind="stable").tolist() if counts[at] >= needed]
    # The pool must be large enough too, so the smallest segment may have to join it.
    if own and not np.isin(values, own).all() and counts.sum() - counts[own].sum() < needed:
        own.pop()
    places = np.full(len(counts), len(own))
    places[own] = range(len(own))
    by = Segments(feature=every.feature, values=tuple(every.values[at] for at in own))
    manifest = manifest.model_copy(update={"calibration": manifest.calibration.model_copy(update={"by": by})})
    arrays = replace(bundle.arrays, examples=replace(answers, segments=places[values]))
    return replace(bundle, manifest=manifest, arrays=arrays), places


def pooling(manifest: Manifest) -> list[str]:
    """What a summary says of the segments."""
    if not (by := manifest.calibration.by):
        return []
    (feature,) = (feature for feature in manifest.input.features if feature.name == by.feature)
    pooled = [
        f'"{value}"'
        for value in (*segment_values(feature), *getattr(feature, "rare", ()))
        if value not in by.values
    ]
    if not by.values:
        return [f'No value of "{by.feature}" has enough calibration examples for promises of its own.']
    rest = f" These have too few examples, and are pooled: {some(pooled, 20)}." if pooled else ""
    return [f'The promises hold within each of {len(by.values)} values of "{by.feature}".{rest}']
