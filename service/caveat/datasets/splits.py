"""Which examples train, which steer training, which calibrate, and which judge the result."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from caveat.arrays import Flags, Floats, Integers
from caveat.bundle.manifest import Defaults
from caveat.errors import CaveatError
from caveat.job import Job
from caveat.progress import say, warn
from caveat.promises.conformal import examples_needed

# Calibration takes at most one example in three, of the whole and of a class.
_SPARE = 3
# Examples of one group are near copies, so the promises rest on how many groups calibrate.
_CALIBRATION_GROUPS = 25
_FEWEST_GROUPS = 5


@dataclass(frozen=True)
class Split:
    """Row numbers, in order. Calibration rows are used for nothing else, early stopping included."""

    train: Integers
    validation: Integers
    calibration: Integers
    held_out: Integers
    """Empty where the job brings its own test data."""


def calibration_needed(defaults: Defaults) -> int:
    """The fewest calibration examples that support both promises."""
    return max(examples_needed(defaults.confidence), examples_needed(1 - defaults.false_alarm_rate))


def split(
    count: int,
    job: Job,
    labels: Sequence[str] | None = None,
    groups: Integers | None = None,
    complete: Flags | None = None,
    times: Floats | None = None,
    fitting: float | None = None,
) -> Split:
    """Split `count` examples at random, and say how. Refuses data that is too small for the promises.

    Each of `labels` is spread evenly over the parts, and each of `groups` stays whole. Only `complete`
    examples count for calibration: a row with an empty target cannot show that all its targets are covered.
    With `times`, nothing is random: the earliest train, and the next validate, calibrate and are held out.
    For a model that exists, only the share `fitting` trains and validates, and all that can calibrates.
    """
    if job.known and job.known.seen.any():
        return _with_seen(split(*_unseen(job, labels, groups, complete, times)), job.known.seen)
    complete = np.ones(count, bool) if complete is None else complete
    needed = calibration_needed(job.defaults)
    _require_enough(count, int(complete.sum()), needed, job.defaults)
    names, classes = np.unique(np.zeros(count) if labels is None else np.array(labels), return_inverse=True)
    apart = labels is not None and job.coverage_for(len(names)) == "per-class"
    each = examples_needed(job.defaults.confidence) if apart else 0

    _, units = np.unique(np.arange(count) if groups is None else groups, return_inverse=True)
    sizes, usable = np.bincount(units), np.bincount(units, complete)
    queue, reserved = _queue(units, classes, each, np.random.default_rng(job.origin.seed))
    parts = np.zeros(len(sizes), int)
    wanted = [
        (1, max(needed, min(0.15 * count, 1000 + 0.08 * count)), usable),
        (2, min(0.1 * count, 500 + 0.025 * count), sizes),
        (3, 0 if job.test else min(0.1 * count, 500 + 0.05 * count), sizes),
    ]
    if fitting:
        judging = 0 if times is None else wanted[2][1]
        calibrating = max(needed, (1 - fitting) * complete.sum() - judging)
        wanted = [(1, calibrating, usable), (2, 0.2 * fitting * count, sizes), (3, judging, sizes)]
    if times is not None:
        # A group is as late as its last example, and one with no time trains.
        latest = np.full(len(sizes), -np.inf)
        np.fmax.at(latest, units, times)
        queue, reserved, wanted = np.argsort(latest, kind="stable")[::-1], 0, [wanted[2], *wanted[:2]]
    for part, rows, weights in wanted:
        if rows:
            waiting = queue[(parts[queue] == 0) & ((weights[queue] > 0) | (times is not None))]
            taken = int(np.searchsorted(np.cumsum(weights[waiting]), round(rows))) + 1
            if part == 1:
                grouped = min(_CALIBRATION_GROUPS, len(sizes) // 4) if groups is not None else 0
                taken = max(taken, reserved, grouped)
            parts[waiting[:taken]] = part

    train, calibration, validation, held_out = (np.flatnonzero(parts[units] == part) for part in range(4))
    if len(train) < (fitting or 1) * count / 5:
        raise _too_few_groups(sizes)
    say(
        f"split{'' if times is None else ' by time'}: {len(train):,} to {'fit the head' if fitting else 'train'}, "
        f"{len(validation):,} to validate, {len(calibration):,} to calibrate"
        + (f", {len(held_out):,} held out for the summary" if len(held_out) else "")
    )
    if apart:
        _report_rare_classes(names.tolist(), classes, calibration, each, _SPARE * each)
    return Split(train, validation, calibration, held_out)


def cross_fit(
    count: int,
    job: Job,
    labels: Sequence[str] | None = None,
    groups: Integers | None = None,
    complete: Flags | None = None,
) -> list[Split]:
    """As `split`, but into folds: each example calibrates in one, and trains in others. None is held out."""
    if job.known and job.known.seen.any():
        return [
            _with_seen(fold, job.known.seen) for fold in cross_fit(*_unseen(job, labels, groups, complete))
        ]
    complete = np.ones(count, bool) if complete is None else complete
    _require_enough(count, int(complete.sum()), calibration_needed(job.defaults), job.defaults)
    names, classes = np.unique(np.zeros(count) if labels is None else np.array(labels), return_inverse=True)
    _, units = np.unique(np.arange(count) if groups is None else groups, return_inverse=True)
    sizes = np.bincount(units)
    if len(sizes) < _FEWEST_GROUPS:
        raise _too_few_groups(sizes)
    queue, _ = _queue(units, classes, 0, np.random.default_rng(job.origin.seed))
    stretches = (job.folds * (np.cumsum(sizes[queue]) - sizes[queue] / 2) / count).astype(int)
    # A handful of rows cannot tell when to stop, so a tiny table gives up a larger share.
    validating = max(0.08 * count, min(0.16 * count, 30))
    folds = []
    for stretch in np.unique(stretches):
        # Each fold validates on the start of the next one's stretch, so no example always does.
        rest = np.r_[queue[stretches > stretch], queue[stretches < stretch]]
        taken = int(np.searchsorted(np.cumsum(sizes[rest]), round(validating))) + 1
        parts = rest[taken:], rest[:taken], queue[stretches == stretch], rest[:0]
        folds.append(Split(*(np.flatnonzero(np.isin(units, part)) for part in parts)))
    if min(len(fold.train) for fold in folds) < count / 5:
        raise _too_few_groups(sizes)
    say(f"cross-fitting in {len(folds)} folds: every row trains, and calibrates the fold that did not see it")
    if labels is not None and job.coverage_for(len(names)) == "per-class":
        each = examples_needed(job.defaults.confidence)
        _report_rare_classes(names.tolist(), classes[complete], np.arange(complete.sum()), each, each)
    return folds


def _unseen(job: Job, *columns: Any) -> list[Any]:
    """A split's arguments, for those examples alone that the job's first weights have not seen."""
    assert job.known is not None
    new = ~job.known.seen
    own = [None if column is None else np.asarray(column)[new] for column in columns]
    return [int(new.sum()), replace(job, known=None), *own]


def _with_seen(part: Split, seen: Flags) -> Split:
    """From a split of the unseen examples to one of all, in which the seen ones train."""
    new = np.flatnonzero(~seen)
    train = np.union1d(new[part.train], np.flatnonzero(seen))
    return Split(train, new[part.validation], new[part.calibration], new[part.held_out])


def _too_few_groups(sizes: Integers) -> CaveatError:
    return CaveatError(
        f"the examples form {len(sizes)} groups, the largest with {sizes.max()} of the {sizes.sum()}: too few to "
        "keep whole and still train, validate and calibrate. Use ten or more groups of similar size"
    )


def _require_enough(count: int, complete: int, needed: int, defaults: Defaults) -> None:
    promises = (
        f"a confidence of {defaults.confidence:g} and a false-alarm rate of {defaults.false_alarm_rate:g}"
    )
    if count < _SPARE * needed:
        raise CaveatError(
            f"{count} examples are too few: {promises} need at least {_SPARE * needed}, of which {needed} "
            "calibrate. Add data, lower --confidence or raise --false-alarm-rate"
        )
    if complete < needed:
        raise CaveatError(f"{complete} rows have every target: {promises} need at least {needed} such rows")


def _queue(
    units: Integers, classes: Integers, each: int, random: np.random.Generator
) -> tuple[Integers, int]:
    """The units in an order of which every stretch holds the classes in proportion.

    At its head stand the units that give each class, where it can spare them, `each` calibration examples;
    their number is returned too. A class's last unit goes to the very end, so that it trains.
    """
    sizes, class_sizes = np.bincount(units), np.bincount(classes)
    # A unit with several classes counts as its rarest.
    strata = np.zeros(len(sizes), int)
    commonest_first = np.argsort(-class_sizes[classes], kind="stable")
    strata[units[commonest_first]] = classes[commonest_first]
    own = np.bincount(units, classes == strata[units])
    places = np.zeros(len(sizes))
    for stratum in np.unique(strata):
        members = random.permutation(np.flatnonzero(strata == stratum))
        places[members] = (np.arange(len(members)) + random.random()) / len(members)
        if class_sizes[stratum] >= _SPARE * each:
            places[members[np.cumsum(own[members]) - own[members] < each]] = -1
        places[members[-1]] = 1
    return np.argsort(places, kind="stable"), int((places < 0).sum())


def _report_rare_classes(
    names: list[str], classes: Integers, calibration: Integers, each: int, enough: int
) -> None:
    """A class needs `each` calibration examples, for which it must have `enough` in all."""
    totals, calibrating = np.bincount(classes), np.bincount(classes[calibration], minlength=len(names))
    for name, total, has in zip(names, totals, calibrating, strict=True):
        if has < each:
            lacks = f"{enough - total} more" if total < enough else "examples from more groups or times"
            warn(
                f'the class "{name}" is too rare for per-class coverage: it has {total} examples and needs {lacks}. '
                "The class will be in every prediction set. You can add examples, merge it with another "
                "class, lower --confidence, or pass --coverage overall"
            )
