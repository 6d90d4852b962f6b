"""A new bundle from an old one and a little labelled data from where it now runs."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from caveat.arrays import Floats, Integers
from caveat.bundle import Bundle
from caveat.bundle.answers import LabelledAnswers
from caveat.bundle.manifest import FORMAT_VERSION, Defaults
from caveat.bundle.manifest import Coverage as CoverageScope
from caveat.calibration.adapt_ood import MOST_REFERENCES, adapt_ood
from caveat.calibration.bias import bias, corrected, errors_of, expected_bias, with_limits_met
from caveat.calibration.borrow import with_borrowed
from caveat.calibration.calibrate import STORED_PIXELS, calibration
from caveat.calibration.segments import segmented
from caveat.calibration.site import Site, with_categories
from caveat.calibration.timeline import Timeline
from caveat.calibration.unknown_lens import with_allowance, without_allowance
from caveat.datasets.examples import Examples
from caveat.datasets.folds import folds, portion
from caveat.datasets.segments import find_segments, segments_by
from caveat.datasets.splits import calibration_needed
from caveat.engine.predictor import Predictor
from caveat.errors import CaveatError
from caveat.evaluation.evaluator import Evaluator, rounded
from caveat.ood.score import OodScore
from caveat.promises.conformal import examples_needed
from caveat.promises.coverage import Coverage
from caveat.promises.false_alarms import FalseAlarms
from caveat.tasks.figures.base import Evaluated
from caveat.tasks.fitting import OptionFitter
from caveat.tasks.options import read_options

FOLDS = 5
_BIAS_FOLDS = 10
_SET_BY_CONFIDENCE = {
    "coverage",
    "coverage_by_class",
    "mean_width",
    "mean_set_size",
    "median_upper_over_lower",
}


@dataclass(frozen=True)
class Method:
    """How a repair departs from a plain calibration."""

    miss_factor: float = 1
    adapt_ood: bool = True
    correct_bias: bool = True
    borrowing: Literal["none", "gaps", "all"] = "none"
    """Which of the old examples stay: those of the segments and labels that have too few new ones, or all."""


_PLAIN = Method()


@dataclass(frozen=True)
class Recalibration:
    bundle: Bundle
    """Its metrics are the cross-validated figures."""
    before: dict[str, Any]
    """The old bundle's figures on the same examples."""
    shift: Floats
    """What was added to each target's mean."""
    categories: dict[str, tuple[str, ...]]
    """Those that are now known, by feature."""
    out_of_fold: Evaluated
    """The examples in their order, each answered by a calibration that had not seen it."""
    folds: list[tuple[OptionFitter, LabelledAnswers]]
    """Each of those calibrations with the examples that it answered, for trying other options."""
    timeline: Timeline | None = None
    """With one, the figures are of the latest examples alone."""


def recalibrate(
    predictor: Predictor,
    examples: Examples,
    defaults: Defaults,
    coverage: CoverageScope,
    by: str | None = None,
    site: Site | None = None,
    timeline: Timeline | None = None,
    method: Method = _PLAIN,
) -> Recalibration:
    """With no `by`, the segments are of the old bundle's feature, if it has any. `site` spares a second run."""
    old, everyone = predictor.bundle, np.arange(len(examples))
    groups = everyone if examples.groups is None else examples.groups
    _require_enough(groups, defaults)
    site = site or Site.observe(predictor, examples)
    _require_truths(site, defaults)

    observed = site.answers
    start = timeline.timeless(predictor.ood_score) if timeline else predictor.ood_score
    targets, answers = with_limits_met(
        old.manifest.targets, without_allowance(observed, old.manifest.camera, examples)
    )
    site = replace(site, answers=answers)
    base = replace(old, manifest=old.manifest.model_copy(update={"targets": targets}))

    every = segments_by(old.manifest, by) if method.borrowing == "none" else old.manifest.calibration.by
    values = find_segments(old.manifest, every, examples)

    def calibrated(rows: Integers) -> tuple[Bundle, OodScore, Floats, Integers]:
        """The bundle that `rows` give, its OOD score and shift, and every example's segment."""
        new, score, shift = _calibrated(base, start, site, rows, defaults, coverage, method)
        if method.borrowing != "none":
            return (
                with_borrowed(new, old, values[rows], shift, method.borrowing == "all"),
                score,
                shift,
                values,
            )
        new, places = segmented(new, every, values[rows])
        return new, score, shift, places[values]

    # Coverage on the calibration data itself cannot fail, so the whole method is run without each fold.
    tried, answered = [], []
    trials = [timeline.earlier_and_latest(groups)] if timeline else list(folds(everyone, groups, FOLDS))
    for rest, fold in trials:
        trial, score, shift, segments = calibrated(rest)
        evaluator = Evaluator(fitter := OptionFitter(trial.manifest, trial.arrays.examples))
        answers = corrected(site.answers[fold], shift)
        answers = replace(answers, ood_scores=site.ood_scores(score, fold, rest), segments=segments[fold])
        tried.append(evaluator(answers))
        answered.append((fitter, answers))
    judged = np.concatenate([fold for _, fold in trials])
    out_of_fold, judged = Evaluated.join(tried)[np.argsort(judged)], np.sort(judged)
    after = _figures(evaluator, defaults, out_of_fold)

    new, _, shift, _ = calibrated(everyone)
    new = with_allowance(new, examples)
    categories = site.new_categories()
    schema = with_categories(new.manifest.input, categories)
    new = replace(
        new,
        manifest=new.manifest.model_copy(update={"input": schema}),
        metrics=after | {"cross_validated": True},
    )
    before = figures_before(predictor, examples.take(judged), defaults, observed[judged])
    return Recalibration(new, before, shift, categories, out_of_fold, answered, timeline)


def figures_before(
    predictor: Predictor, examples: Examples, defaults: Defaults, answers: LabelledAnswers | None = None
) -> dict[str, Any]:
    """Of a bundle as it is, at the new `defaults`. `answers` are its own to the examples."""
    old, was = predictor.bundle, predictor.promises
    answers = answers or Site.observe(predictor, examples).answers
    answers = replace(answers, segments=find_segments(old.manifest, old.manifest.calibration.by, examples))
    same = read_options(dict(defaults))
    if old.manifest.calibration.scores_only:
        same = {name: same[name] for name in Defaults.model_fields}
    evaluator = Evaluator(predictor.fitter, same, levels=False)
    before = _figures(evaluator, defaults, evaluator(answers))
    # What the old bundle would refuse to answer has no figure.
    if defaults.confidence > was[Coverage].most_confidence:
        before = {name: value for name, value in before.items() if name not in _SET_BY_CONFIDENCE}
    if defaults.false_alarm_rate < was[FalseAlarms].least_rate:
        del before["false_alarms"]
    return before


def _calibrated(
    old: Bundle,
    old_score: OodScore,
    site: Site,
    rows: Integers,
    defaults: Defaults,
    coverage: CoverageScope,
    method: Method,
) -> tuple[Bundle, OodScore, Floats]:
    """The bundle that `rows` give, and its shift. No example is scored by anything fitted to its own group."""
    errors, groups = errors_of(site.answers) - expected_bias(old.arrays.examples), site.groups
    errors = errors if method.correct_bias else np.zeros_like(errors)
    shift = bias(errors[rows], groups[rows])
    # One number a target hardly depends on any one fold, so every example can still give a score.
    shifts, ood_scores = np.zeros(errors.shape), np.full(len(errors), np.nan)
    for rest, fold in folds(rows, groups, _BIAS_FOLDS):
        shifts[fold] = bias(errors[rest], groups[rest])

    score, ranked = old_score, rows
    if method.adapt_ood:
        fitting, ranked = _divided(rows, groups, defaults)
        score = adapt_ood(old_score, site, fitting)
    ood_scores[ranked] = site.ood_scores(score, ranked, rows)
    answers = replace(corrected(site.answers, shifts), ood_scores=ood_scores)[rows]
    spec, arrays = calibration(answers.sampled(STORED_PIXELS), score, coverage)
    if not method.adapt_ood:
        spec = spec.model_copy(update={"ood_ranking": old.manifest.calibration.ood_ranking})
    targets = tuple(
        target.model_copy(update={"mean": target.mean + added})
        for target, added in zip(old.manifest.targets, shift.tolist(), strict=True)
    )
    manifest = old.manifest.model_copy(
        update={
            "targets": targets,
            "calibration": spec.model_copy(update={"miss_factor": method.miss_factor}),
            "defaults": defaults,
            "format_version": FORMAT_VERSION,
        }
    )
    return Bundle(manifest, old.graph, arrays, further_files=old.further_files), score, shift


def _divided(rows: Integers, groups: Integers, defaults: Defaults) -> tuple[Integers, Integers]:
    """Those that the OOD score is fitted on, and those that it ranks."""
    spare = len(rows) - examples_needed(1 - defaults.false_alarm_rate)
    return portion(rows, groups, min(len(rows) // 3, spare, MOST_REFERENCES // 2))


def _figures(evaluator: Evaluator, defaults: Defaults, found: Evaluated) -> dict[str, Any]:
    return rounded({"examples": len(found.answers), **dict(defaults), **evaluator.headline(found)})


def fewest_examples(defaults: Defaults) -> int:
    """Enough that, without a fold, the promises are supported and a few are left to fit the OOD score."""
    return math.ceil((calibration_needed(defaults) + 5) * FOLDS / (FOLDS - 1))


def _too_few(found: str, defaults: Defaults) -> CaveatError:
    return CaveatError(
        f"{found} too few: a confidence of {defaults.confidence:g} and a false-alarm rate of "
        f"{defaults.false_alarm_rate:g} need at least {fewest_examples(defaults)}. "
        "Add data, lower --confidence or raise --false-alarm-rate"
    )


def _require_enough(groups: Integers, defaults: Defaults) -> None:
    if len(groups) < fewest_examples(defaults):
        raise _too_few(f"{len(groups)} examples are", defaults)
    sizes, everyone = np.unique_counts(groups).counts, np.arange(len(groups))
    rests = [rest for rest, _ in folds(everyone, groups, FOLDS)]
    if len(sizes) < FOLDS or any(
        len(rest) < calibration_needed(defaults)
        or len(_divided(rest, groups, defaults)[1]) < examples_needed(1 - defaults.false_alarm_rate)
        for rest in rests
    ):
        raise CaveatError(
            f"the {len(groups)} examples form {len(sizes)} group(s), the largest with {sizes.max()}: too few to "
            f"keep whole. Calibration needs {FOLDS} groups or more, and {fewest_examples(defaults)} examples outside "
            "the largest are a safe number"
        )


def _require_truths(site: Site, defaults: Defaults) -> None:
    """A row with an empty target cannot show that all its targets are covered."""
    complete = np.flatnonzero(site.answers.complete)
    rests = (rest for rest, _ in folds(np.arange(len(site.groups)), site.groups, FOLDS))
    if any(np.isin(rest, complete).sum() < examples_needed(defaults.confidence) for rest in rests):
        raise _too_few(f"{len(complete)} examples with every target are", defaults)
