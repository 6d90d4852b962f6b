"""A request's options, held to what a model's calibration supports, and with its promises fitted to them."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import compress
from typing import Any

import numpy as np

from caveat.arrays import Floats
from caveat.bundle.answers import LabelledAnswers
from caveat.bundle.manifest import Manifest, TaskName
from caveat.errors import InputError
from caveat.inputs.categories import Categories
from caveat.promises import Promises, Suspension
from caveat.promises.base import Decisions, Limits, Part, unsupported
from caveat.promises.missed import Missed, label_shares
from caveat.tasks import TASKS
from caveat.tasks.options import OPTIONS, Options, read_options

_NEED_ANSWERS = ("max_error", "max_missed", "tolerance", "costs")
_PLAIN = frozenset((float, int, bool, str))
# Every level with two digits, for naming the least that a model supports.
_LEVELS = [step / 10**digits for digits in (5, 4, 3, 2) for step in range(10, 100)]
# A response gives the shares of the labels that its limits name, and of all where there are no more than this.
_MOST_LABELS_SHOWN = 20


class OptionFitter:
    def __init__(self, manifest: Manifest, answers: LabelledAnswers) -> None:
        self.manifest, self.promises = manifest, Promises(manifest, answers)
        usual = {name: option.default for name, option in OPTIONS.items()}
        self.defaults = read_options(usual | dict(manifest.defaults))
        self._checked = lru_cache(maxsize=256)(self._check)
        self._as_asked = lru_cache(maxsize=256, typed=True)(self._read)
        self.least_error = lru_cache(maxsize=64)(self._least_error)

    def __call__(self, asked: Mapping[str, Any], suspended: tuple[Suspension, ...] = ()) -> Options:
        """Reading the options costs as much as a small model's answer, so plain ones are cached before that too."""
        plain = _PLAIN.issuperset(map(type, asked.values()))
        return (self._as_asked if plain else self._read)(suspended, **asked)

    def limits(self, given: Mapping[str, Any]) -> Limits:
        return limits_for(self.manifest.task, self.manifest.labels, given)

    def fit(self, given: Mapping[str, Any], suspended: tuple[Suspension, ...] = ()) -> Options:
        """Whatever the calibration supports: an interval may be infinite, and nothing may be accepted."""
        limits, answers = self.limits(given), self.promises.answers
        options = Options(**given, limits=limits, fitted=self.promises.fit(limits))
        limited = limits.max_error is not None or limits.max_missed is not None
        if not limited and not suspended:
            return options
        decisions = self.promises.decide(limits, options.fitted, answers)
        if limited:
            usable = answers.complete & ~np.isnan(answers.ood_scores)
            options = replace(options, accept_share=float(decisions.accepted[usable].mean()))
        if by_label := [own for own in (limits.max_error, limits.max_missed) if isinstance(own, np.ndarray)]:
            labels = self.manifest.labels
            named = list(compress(labels, ~np.isnan(np.fmax.reduce(by_label))))
            shares = label_shares(labels, decisions, answers.truths)
            shown = (named if len(labels) > _MOST_LABELS_SHOWN else labels)[:_MOST_LABELS_SHOWN]
            options = replace(
                options, label_shares={label: shares[label] for label in shown if label in shares}
            )
        guarding = [each for each in suspended if self._could_guard(limits, decisions, *each)]
        return replace(options, suspensions=tuple(guarding))

    def _could_guard(self, limits: Limits, calibration: Decisions, name: str, part: Part) -> bool:
        """Tried on an answer of each label in the part's segment, since the calibration examples may have none."""
        labels = len(self.manifest.labels)
        possible = calibration[np.zeros(labels or 1, int)]
        possible.segments = np.full(labels or 1, part.segment)
        if labels:
            possible.prediction = np.arange(labels)
        return bool(self.promises.each[name].guards(limits, possible, part).any())

    def _least_error(self, label: str | None = None, /, **asked: Any) -> float | None:
        """The lowest `max_error` at which some input is accepted, as `label` if that is given."""

        def accepts(level: float) -> bool:
            limits = self.limits(self.defaults | asked | {"max_error": {label: level} if label else level})
            return not self._unaccepted(limits, self.promises.fit(limits))

        at = bisect_left(_LEVELS, True, key=accepts)
        return _LEVELS[at] if at < len(_LEVELS) else None

    def _unaccepted(self, limits: Limits, fitted: Mapping[str, Any]) -> list[str | None]:
        """The labels whose `max_error` accepts nothing, or None for one over all labels that does not."""
        if limits.max_error is None:
            return []
        decisions = self.promises.decide(limits, fitted, self.promises.answers)
        if not isinstance(limits.max_error, np.ndarray):
            return [] if decisions.accepted.any() else [None]
        limited = np.flatnonzero(~np.isnan(limits.max_error))
        return [
            self.manifest.labels[at] for at in np.setdiff1d(limited, decisions.prediction[decisions.accepted])
        ]

    def _read(self, suspended: tuple[Suspension, ...], /, **asked: Any) -> Options:
        return self._checked(suspended, **read_options(asked))

    def _check(self, suspended: tuple[Suspension, ...], /, **asked: Any) -> Options:
        given, calibration = self.defaults | asked, self.manifest.calibration
        if calibration.scores_only and (new := [name for name in _NEED_ANSWERS if name in given]):
            raise InputError(
                "this option needs calibration data that this older bundle does not hold: run `caveat "
                "calibrate` on labelled data",
                field=new[0],
            )
        if "field_of_view" in given and not self.manifest.camera:
            raise InputError(
                "this bundle does not know its own camera's angle: run `caveat calibrate --field-of-view` "
                "on labelled data"
                if self.manifest.has_maps
                else "applies only to a depth model",
                field="field_of_view",
            )
        limits = self.limits(given)
        for promise in self.promises.each.values():
            promise.require_support(limits)
        if "tolerance" in asked and "max_error" not in given:
            raise InputError("has no effect without max_error", field="tolerance")
        options = self.fit(given, suspended)
        # Accepting nothing keeps a promise too. That is right where no caller chose the level for this very
        # version: it is the bundle's default, or a repair has replaced the version that supported it.
        chosen = {
            name for name in asked if asked[name] != self.defaults.get(name) and not calibration.repaired_from
        }
        if "max_missed" in chosen and options.limits.max_missed is not None:
            least = self.promises[Missed].least_levels()
            if (short := options.limits.max_missed < least).any():
                worst = int((least * short).argmax())
                raise unsupported(
                    "max_missed", f'for "{self.manifest.labels[worst]}" no less than {least[worst]:g}'
                )
        if "max_error" in chosen:
            self._require_acceptance(options, {name: asked[name] for name in asked.keys() - {"max_error"}})
        return options

    def _require_acceptance(self, options: Options, others: dict[str, Any]) -> None:
        for label in self._unaccepted(options.limits, options.fitted):
            if self.manifest.labels and options.max_missed is None:
                # Nor did any caller choose the default of `max_missed`.
                loose = self.limits(
                    self.defaults | others | {"max_error": options.max_error, "max_missed": 1.0}
                )
                if label not in self._unaccepted(loose, self.promises.fit(loose)):
                    continue
            level = self.least_error(label, **others)
            limit = f"no less than {level:g}" if level else "no level at all"
            raise unsupported("max_error", f'for "{label}" {limit}' if label else limit)


def limits_for(task: TaskName, labels: Sequence[str], given: Mapping[str, Any]) -> Limits:
    """`given` has been read. Refuses an option that has no meaning for the model."""
    costs, max_error, max_missed = (
        _for_each_label(labels, name, value) if isinstance(value := given.get(name), Mapping) else value
        for name in ("costs", "max_error", "max_missed")
    )
    if isinstance(max_missed, float):
        max_missed = _for_each_label(labels, "max_missed", dict.fromkeys(labels, max_missed))
    if costs is not None and not (costs := np.where(np.isnan(costs), 1, costs)).any():
        raise InputError("must give at least one label a cost above 0", field="costs")
    rule = TASKS[task].rule(costs, given.get("tolerance"), max_error is not None)
    return Limits(given["confidence"], given["false_alarm_rate"], rule, max_error, max_missed)


def _for_each_label(labels: Sequence[str], option: str, given: Mapping[str, float]) -> Floats | None:
    """NaN for a label that is left out, and None if all are."""
    if not labels:
        raise InputError(
            f"{'with a label ' * (option == 'max_error')}applies only to a classifier", field=option
        )
    known = Categories(labels)
    found = {known.find(label): value for label, value in given.items()}
    if None in found:
        named = ", ".join(f'"{label}"' for label in labels[:20]) + ", …" * (len(labels) > 20)
        raise InputError(f"names a label that this model lacks; it has {named}", field=option)
    if len(found) < len(given):
        raise InputError("names one label twice", field=option)
    return np.array([found.get(label, np.nan) for label in labels]) if found else None
