"""What `caveat calibrate` tells its user."""

import math

import numpy as np

from caveat.bundle import Bundle
from caveat.calibration.lone_values import usual_new_categories
from caveat.calibration.recalibrate import FOLDS, Recalibration
from caveat.calibration.segments import pooling
from caveat.datasets.examples import Examples
from caveat.engine.predictor import Predictor
from caveat.progress import some
from caveat.promises import Promises
from caveat.promises.conformal import examples_needed
from caveat.promises.coverage import Coverage
from caveat.wording import amount, asked, automation, figure_rows, page, printable


def summary(done: Recalibration) -> str:
    """What changed, and the figures before and after."""
    defaults, targets = done.bundle.manifest.defaults, done.bundle.manifest.targets
    method = (
        "The figures are of the latest fifth of the examples, answered by a calibration on the earlier ones. "
        f"A later time no longer makes a row unfamiliar, in {_named(tuple(done.timeline.passing))}."
        if done.timeline
        else f"The figures after are cross-validated in {FOLDS} folds: each example was answered by a calibration "
        "that had not seen it."
    )
    covering = (
        f"a coverage of {asked(defaults.confidence)} and "
        if "coverage" in done.bundle.metrics
        else "the `max_error` and "
    )
    said = [
        *_corrections(done),
        *pooling(done.bundle.manifest),
        *(f'The column "{name}" now also knows {_named(new)}.' for name, new in done.categories.items()),
        f"The promises are {covering}at most {asked(defaults.false_alarm_rate)} false alarms. {method}",
    ]
    # With many classes the two would each list their own lowest, so those are left to `caveat evaluate`.
    before, after = (
        dict(figure_rows(found, targets, worst=0)) for found in (done.before, done.bundle.metrics)
    )
    figures = page(
        said, [("", "before", "after"), *((title, before.get(title, "-"), after[title]) for title in after)]
    )
    return "\n\n".join([figures, *automation(done.bundle.manifest, done.bundle.metrics)])


def accepts_nothing(predictor: Predictor) -> list[str]:
    usual = predictor.default_options
    if not isinstance(usual.max_error, float) or usual.accept_share != 0:
        return []
    least = predictor.fitter.least_error()
    return [
        f"at a --max-error of {usual.max_error:g} no answer can be accepted, so all will go to a person. "
        + (
            f"The lowest limit that this model and its calibration data support is {least:g}"
            if least
            else "Add labelled data"
        )
    ]


def cautions(bundle: Bundle, examples: Examples) -> list[str]:
    """Where the new bundle keeps a promise only loosely, or at a price."""
    manifest, promises, said = bundle.manifest, Promises(bundle.manifest, bundle.arrays.examples), []
    rate = manifest.defaults.false_alarm_rate
    if promises[Coverage].by_class:
        each = examples_needed(manifest.defaults.confidence)
        counts = map(len, promises[Coverage].by_class)
        if rare := [
            f'"{label}" has {n}' for label, n in zip(manifest.labels, counts, strict=True) if n < each
        ]:
            said.append(
                f"a class needs {each} examples for per-class coverage, but {some(rare)}. Such a class will "
                "be in every prediction set. Add examples, lower --confidence, or pass --coverage overall"
            )
    # A third of the groups go to fitting the OOD score.
    enough = math.ceil(1.5 * examples_needed(1 - rate))
    if examples.groups is not None and (count := len(np.unique(examples.groups))) < min(
        enough, len(examples)
    ):
        said.append(
            f"the examples form only {count} groups, so on new groups both promises are approximate and false "
            f"alarms can be above {asked(rate)}. {enough} groups or more are better, even with fewer examples each"
        )
    said += usual_new_categories(bundle)
    return [printable(caution) for caution in said]


def _corrections(done: Recalibration) -> list[str]:
    manifest = done.bundle.manifest
    if not done.shift.any():
        return ["There is no significant bias, so the predictions are unchanged."] if manifest.targets else []
    if manifest.has_maps:
        return [f"Corrected a bias: every depth is multiplied by {math.exp(done.shift[0]):.3f}."]
    moved = (
        f"{t.name} by {'+' * bool(shift > 0)}{amount(shift, t.unit)}"
        for t, shift in zip(manifest.targets, done.shift, strict=True)
        if shift
    )
    return [f"Corrected a bias: the predictions are shifted, {', '.join(moved)}."]


def _named(categories: tuple[str, ...]) -> str:
    return some([f'"{category}"' for category in categories])
