"""A bundle calibrated again on the audited truths since the world last changed."""

import math
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from caveat.arrays import Floats
from caveat.bundle import Bundle
from caveat.bundle.answers import LabelledAnswers
from caveat.calibration.bias import errors_of
from caveat.calibration.recalibrate import (
    Recalibration,
    fewest_examples,
    figures_before,
    recalibrate,
)
from caveat.calibration.site import Site
from caveat.calibration.summary import cautions
from caveat.datasets.load import rows_without_unexpected_gaps
from caveat.engine.predictor import Predictor
from caveat.heads.forecast import Labels, Pixels
from caveat.record.database import Record
from caveat.record.examples import Recorded, read_recorded
from caveat.repair.change import last_change
from caveat.repair.widen import widened
from caveat.wording import number, percent

MOST_TRUTHS, _MOST_PHOTOS = 4000, 400
# A change in the inputs alone leaves the older truths true, so it keeps at least this many.
_FEWEST_FOR_NEW_INPUTS = 100
# An interval or set this large, beside that of a model that ignores its input, is of no use.
_USELESS = 0.9


@dataclass(frozen=True)
class Repair:
    used: int
    """How many truths it rests on."""
    lacking: int = 0
    """How many more it needs. There is then no recalibration."""
    done: Recalibration | None = None
    notes: list[str] = field(default_factory=list)


def repair(
    record: Record, model: str, current: Predictor, original: Bundle, since: float | None, miss_factor: float
) -> Repair:
    predictor = current if original is current.bundle else Predictor(original, "cpu")
    manifest = original.manifest
    found = read_recorded(record, model, predictor, since, _MOST_PHOTOS if manifest.has_maps else MOST_TRUTHS)
    found = _without_gaps(found, predictor)
    needed = _needed(found, original)
    if (count := _distinct(found)) < needed:
        return Repair(count, needed - count, notes=found.notes())

    start_from, said = widened(predictor, found.examples)
    if start_from is not original:
        predictor = Predictor(start_from, "cpu")
    site = Site.observe(predictor, found.examples)
    start = last_change(_series(site.answers))
    new_inputs = start + last_change(np.log1p(site.answers.ood_scores[start:, None]))
    rows = np.arange(
        max(start, min(new_inputs, len(found.answers) - max(needed, _FEWEST_FOR_NEW_INPUTS))),
        len(found.answers),
    )
    found, site = found.take(rows.tolist()), site.take(rows)
    if (count := min(_distinct(found), int(site.answers.complete.sum()))) < needed:
        return Repair(count, needed - count, notes=found.notes())

    done = recalibrate(
        predictor,
        found.examples,
        manifest.defaults,
        manifest.calibration.coverage,
        site=site,
        miss_factor=miss_factor,
    )
    if predictor is not current:
        done = replace(done, before=figures_before(current, found.examples, manifest.defaults))
    if miss_factor < 0.9:
        aim = percent(1 - miss_factor * (1 - manifest.defaults.confidence))
        said.append(f"this version aims at a coverage of up to {aim}, to make up for recent misses")
    origin = manifest.calibration.repaired_from or original.version
    calibration = done.bundle.manifest.calibration.model_copy(update={"repaired_from": origin})
    new = replace(done.bundle, manifest=done.bundle.manifest.model_copy(update={"calibration": calibration}))
    return Repair(
        len(rows),
        0,
        replace(done, bundle=new),
        [*found.notes(), *said, *cautions(new, found.examples), *_retrain(new, site.answers)],
    )


def _without_gaps(found: Recorded, predictor: Predictor) -> Recorded:
    rows = rows_without_unexpected_gaps(found.examples, predictor.manifest)
    found.left_out += Counter({"with a gap where training saw none": len(found.answers) - len(rows)})
    return found.take(rows)


def _distinct(found: Recorded) -> int:
    return len(np.unique(found.examples.groups)) if found.examples.groups is not None else 0


def _needed(found: Recorded, original: Bundle) -> int:
    """Enough for the strictest options that callers have lately used, which must not start to be refused."""
    usual = original.manifest.defaults
    asked = [dict(usual), *(answer.options for answer in found.answers[-500:])]
    most, least = max(each["confidence"] for each in asked), min(each["false_alarm_rate"] for each in asked)
    # Only two thirds of the examples rank the OOD score, unless the default rate needs more of them.
    for_alarms = math.ceil(1.5 / least) + 2 if least < usual.false_alarm_rate else 0
    return max(fewest_examples(usual.model_copy(update={"confidence": most})), for_alarms)


def _series(answers: LabelledAnswers) -> Floats:
    """(N, S): what moves when the model goes wrong, in either size or direction."""
    scores = answers.forecast.scores(answers.truths)
    if isinstance(answers.forecast, Labels):
        return np.column_stack([scores, answers.truths])
    sizes = np.median(scores, axis=1) if isinstance(answers.forecast, Pixels) else scores
    return np.column_stack([sizes, errors_of(answers)])


def _retrain(new: Bundle, answers: LabelledAnswers) -> list[str]:
    """Beside what the truths alone would give, with no model."""
    manifest, figures = new.manifest, new.metrics
    confidence = manifest.defaults.confidence
    if manifest.labels:
        shares = np.sort(np.bincount(answers.truths, minlength=len(manifest.labels)))[::-1] / len(answers)
        alone: Any = (
            confidence * len(shares)
            if manifest.calibration.coverage == "per-class"
            else np.searchsorted(shares.cumsum(), confidence) + 1
        )
        what, size = "prediction sets", figures["mean_set_size"]
    else:
        axis = None if manifest.has_maps else 0
        alone = np.diff(
            np.nanquantile(answers.truths, [(1 - confidence) / 2, (1 + confidence) / 2], axis=axis), axis=0
        )[0]
        width = math.log(figures["median_upper_over_lower"]) if axis is None else figures["mean_width"]
        what, size = "intervals", list(width.values()) if isinstance(width, dict) else width
    if (ratio := float(np.min(np.array(size, float) / np.maximum(alone, 1e-300)))) < _USELESS:
        return []
    return [
        f"the {what} are now {number(ratio, 2)} times the size that they would have with no model at all. "
        "A repair keeps the promises but learns nothing, so retrain: `caveat export`, then `caveat train --from`"
    ]
