"""`--by`: which value of a feature each example has."""

import numpy as np

from caveat.arrays import Integers
from caveat.bundle.manifest import Manifest, ModelSpec, Segments, segment_values
from caveat.bundle.schema import TableInput
from caveat.datasets.examples import Examples
from caveat.inputs import TableEncoder
from caveat.inputs.columns import Segmenter
from caveat.job import segment_feature


def segments_by(manifest: Manifest, by: str | None) -> Segments | None:
    """Every value of the feature `by`, or else of the one that the bundle was calibrated by."""
    if by is None and manifest.calibration.by:
        by = manifest.calibration.by.feature
    if by is None:
        return None
    features = {feature.name: feature for feature in manifest.input.features}
    name = segment_feature(by, {name: feature.type for name, feature in features.items()})
    return Segments(feature=name, values=segment_values(features[name]))


def find_segments(spec: ModelSpec, by: Segments | None, examples: Examples) -> Integers:
    if by is None:
        return np.zeros(len(examples), int)
    assert isinstance(spec.input, TableInput)
    encoder, segmenter = TableEncoder(spec.input), Segmenter(spec, by)
    return np.concatenate([segmenter(encoder.encode(chunk.inputs).tensor) for chunk in examples.chunks(4096)])
