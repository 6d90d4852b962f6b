"""What calibration alone could not make familiar: a new lens or category, and the passing of time."""

import math
from dataclasses import replace

import numpy as np

from caveat.bundle import Bundle
from caveat.bundle.schema import CategoryFeature, DateFeature, Input
from caveat.calibration.timeline import Timeline
from caveat.datasets.depth_camera import with_lenses_of
from caveat.datasets.examples import Examples
from caveat.datasets.tables.timeline import moments
from caveat.engine.predictor import Predictor
from caveat.errors import CaveatError
from caveat.inputs.categories import category_digests
from caveat.inputs.columns import feature_columns
from caveat.progress import some

_LATEST, _FEW = 30, 4


def widened(predictor: Predictor, examples: Examples) -> tuple[Bundle, list[str]]:
    """The bundle to calibrate on `examples`, which are oldest first, and what to say of it."""
    old, manifest = predictor.bundle, predictor.manifest
    if (
        manifest.camera
        and (camera := with_lenses_of(manifest.camera, _usual_lenses(examples))) != manifest.camera
    ):
        said = f"lenses from {camera.narrowest:.1f}° to {camera.widest:.1f}° are now familiar"
        return replace(old, manifest=manifest.model_copy(update={"camera": camera})), [said]
    if (clock := _clock(predictor, examples)) is None:
        return old, []
    timeline = Timeline.of(manifest, examples, clock)
    try:
        score = timeline.timeless(predictor.ood_score)
    except CaveatError:
        return old, [f'rows will grow unfamiliar again as "{clock}" moves on: train again with --time']
    calibration = manifest.calibration.model_copy(update={"ood_parts": score.parts})
    new = replace(
        old,
        manifest=manifest.model_copy(update={"calibration": calibration}),
        arrays=replace(old.arrays, parts=score.arrays),
    )
    names = some([f'"{name}"' for name in timeline.passing])
    return new, [
        f"the dates have passed those of training, so a later time no longer makes a row unfamiliar, in {names}"
    ]


def with_digests(schema: Input, categories: dict[str, tuple[str, ...]]) -> Input:
    """The schema that also knows these categories of each feature, without holding their text."""

    def taught(feature: CategoryFeature) -> CategoryFeature:
        new = (digest for text in categories[feature.name] for digest in category_digests(feature.name, text))
        return feature.model_copy(update={"learned": tuple(sorted({*feature.learned, *new}))})

    features = [taught(f) if f.type == "category" and f.name in categories else f for f in schema.features]
    return schema.model_copy(update={"features": tuple(features)}) if categories else schema


def _usual_lenses(examples: Examples) -> Examples:
    """Without the few photos of the widest lenses and of the narrowest."""
    known = sorted((size.reach, row) for row, size in enumerate(examples.sizes or ()) if size.reach)
    return examples.take([row for _, row in known[_FEW:-_FEW]])


def _clock(predictor: Predictor, examples: Examples) -> str | None:
    """A date that the OOD score counts, and that has passed those of training. A date of birth never does.

    No number is taken for one: a sensor that creeps upwards is just what the score should notice.
    """
    schema = predictor.manifest.input
    skipped = {column for part in predictor.ood_score.parts for column in part.ignored}
    for feature, columns in zip(schema.features, feature_columns(schema), strict=True):
        if isinstance(feature, DateFeature) and columns.start not in skipped:
            latest = moments([row[feature.name] for row in examples.inputs[-_LATEST:]])
            # The manifest has no range for a date. An even spread ends at √3.
            if np.mean(latest > feature.mean + math.sqrt(3) * feature.scale) > 0.5:
                return feature.name
    return None
