"""How much wider a depth interval must be for a photo that does not say what lens took it."""

from bisect import bisect_left
from dataclasses import replace

import numpy as np

from caveat.arrays import Floats
from caveat.bundle import Bundle
from caveat.bundle.answers import LabelledAnswers
from caveat.bundle.manifest import Camera
from caveat.datasets.examples import Examples
from caveat.heads.forecast import Pixels
from caveat.promises.coverage import Coverage

# The default confidence holds for a lens this many times longer or shorter than the bundle's own.
_ZOOM = 1.25
_ALLOWANCES = np.geomspace(1e-3, 1, 256)


def without_allowance(answers: LabelledAnswers, camera: Camera | None, examples: Examples) -> LabelledAnswers:
    """The answers to `examples` as they would be if each photo's lens were taken for the bundle's own."""
    if not camera or not camera.unknown_lens_scale:
        return answers
    return _widened(answers, -camera.unknown_lens_scale * _unknown(examples)[:, None])


def with_allowance(bundle: Bundle, examples: Examples) -> Bundle:
    """For a bundle that was calibrated on `examples`, without any allowance.

    Where most of them do not give their lens either, calibration has measured such photos, and they need none.
    """
    manifest, answers = bundle.manifest, bundle.arrays.examples
    if not manifest.camera:
        return bundle
    confidence = manifest.defaults.confidence
    thresholds = Coverage(manifest, answers).thresholds(confidence)

    def holds(allowance: float) -> bool:
        wider = _widened(answers, np.array([[allowance]])).forecast
        assert isinstance(wider, Pixels)
        # A wrong lens multiplies every depth by its zoom.
        zoomed = (wider.shifted(np.log([[zoom]])) for zoom in (_ZOOM, 1 / _ZOOM))
        regions = (forecast.region(thresholds, forecast.prediction) for forecast in zoomed)
        return all(np.nanmean(region.hold(answers.truths)) >= confidence for region in regions)

    needed = 0.0
    if _unknown(examples).mean() < 0.5:
        needed = float(_ALLOWANCES[bisect_left(_ALLOWANCES[:-1], True, key=holds)])
    camera = manifest.camera.model_copy(update={"unknown_lens_scale": needed})
    return replace(bundle, manifest=manifest.model_copy(update={"camera": camera}))


def _unknown(examples: Examples) -> Floats:
    if examples.sizes is None:
        return np.array([1.0])
    return np.array([size.reach is None for size in examples.sizes], float)


def _widened(answers: LabelledAnswers, allowances: Floats) -> LabelledAnswers:
    forecast = answers.forecast
    assert isinstance(forecast, Pixels) and forecast.reaches is not None
    scale = (forecast.scale + allowances).clip(1e-9).astype(forecast.scale.dtype)
    reaches = forecast.reaches + Pixels.reaches_of(forecast.location, scale - forecast.scale)
    return replace(answers, forecast=replace(forecast, scale=scale, reaches=reaches))
