"""Old calibration examples in a new calibration, for the segments and labels that the new examples are too few for."""

import math
from dataclasses import replace

import numpy as np

from caveat.arrays import Flags, Floats, Integers
from caveat.bundle import Bundle
from caveat.bundle.answers import LabelledAnswers
from caveat.bundle.manifest import Manifest
from caveat.calibration.bias import corrected
from caveat.calibration.segments import fewest_in_a_segment
from caveat.heads.forecast import Labels
from caveat.promises.conformal import examples_needed, threshold

# In standard errors: how many more misses than promised show that the errors have grown.
_GROWN = 1.3


def can_lend(manifest: Manifest) -> bool:
    """Format 1 kept no examples, and those of depth are of one camera."""
    return not (manifest.calibration.scores_only or manifest.has_maps)


def with_borrowed(new: Bundle, old: Bundle, segments: Integers, shift: Floats, everything: bool) -> Bundle:
    """`new` with the segments of `old`. `segments` are those of its own examples, and `shift` its bias."""
    if not can_lend(old.manifest):
        return new
    manifest, earlier = old.manifest, old.arrays.examples
    own = replace(new.arrays.examples, segments=segments)
    thin = _thin_segments(own, old) | everything
    taken = thin[earlier.segments]
    if isinstance(labels := earlier.forecast, Labels):
        earlier = replace(earlier, forecast=replace(labels, predicted=labels.prediction))
        counts = np.bincount(own.truths, minlength=len(manifest.labels))
        rare = (counts < examples_needed(manifest.defaults.confidence))[earlier.truths] & ~taken
        rare &= manifest.calibration.coverage == "per-class"
        # With no OOD score they count only for their own label, and do not make it seem more common.
        earlier = replace(earlier, ood_scores=np.where(rare, np.nan, earlier.ood_scores))[taken | rare]
    elif taken.any() and manifest.targets:
        earlier = earlier[taken]
        stretch = _stretch(own[thin[segments] & own.complete], earlier, manifest.defaults.confidence)
        centre = earlier.forecast.prediction
        truths = (centre + stretch * (earlier.truths - centre) + shift).astype(earlier.truths.dtype)
        earlier = replace(corrected(earlier, shift), truths=truths)
    else:
        earlier = earlier[taken]
    every = LabelledAnswers.join([own, replace(earlier, groups=earlier.groups + own.groups.max() + 1)])
    # Only the segment of all other values can still be thin. With no examples it is answered as by the whole.
    every = every[~_thin_segments(every, old)[every.segments]]
    calibration = new.manifest.calibration.model_copy(
        update={"by": manifest.calibration.by, "examples": int(every.complete.sum())}
    )
    return replace(
        new,
        manifest=new.manifest.model_copy(update={"calibration": calibration}),
        arrays=replace(new.arrays, examples=every),
    )


def _thin_segments(answers: LabelledAnswers, bundle: Bundle) -> Flags:
    calibration, usable = bundle.manifest.calibration, answers.complete & ~np.isnan(answers.ood_scores)
    counts = np.bincount(answers.segments[usable], minlength=calibration.segment_count)
    return (counts < fewest_in_a_segment(bundle.manifest)) & (calibration.segment_count > 1)


def _stretch(own: LabelledAnswers, earlier: LabelledAnswers, confidence: float) -> float:
    """By how much the errors have grown since `earlier`, or 1 where that may be chance."""
    if not len(own := own[np.isin(own.segments, earlier.segments)]):
        return 1
    scores, ratios = earlier.forecast.scores(earlier.truths), own.forecast.scores(own.truths)
    for segment in np.unique(own.segments):
        usual = np.nanquantile(scores[earlier.segments == segment], confidence)
        ratios[own.segments == segment] /= max(usual, 1e-12)
    noise = math.sqrt(confidence * (1 - confidence) / len(own))
    if np.mean(ratios > 1) <= 1 - confidence + _GROWN * noise:
        return 1
    return min(threshold(np.sort(ratios, axis=None), confidence, len(own)), float(ratios.max()))
