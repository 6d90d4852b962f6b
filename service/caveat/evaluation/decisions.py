"""The promises applied to labelled answers as the server applies them, but as arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from caveat.bundle.answers import LabelledAnswers
from caveat.bundle.manifest import Manifest
from caveat.evaluation.findings import Columns
from caveat.heads.forecast import Labels
from caveat.promises import Promises
from caveat.promises.accepted_error import LabelRule
from caveat.tasks.fitting import OptionFitter

_USUAL_LEVELS = (0.01, 0.02, 0.05, 0.1)


class Decisions:
    """`asked` are options that have been read already. What the calibration cannot support is not refused."""

    def __init__(self, manifest: Manifest, promises: Promises, asked: Mapping[str, Any]) -> None:
        fitter, self._promises = OptionFitter(manifest, promises), promises
        self.given = given = fitter.defaults | dict(asked)
        self.options = options = fitter.fit(given)
        self._thresholds = np.array([each.threshold for each in options.segments or [options]])
        possible = options.rule is not None and promises.answers is not None
        self.levels = sorted({*_USUAL_LEVELS, options.max_error or 0.1}) if possible else []
        """The values of `max_error` that are tried."""
        fitted = [fitter.fit(given | {"max_error": level}) for level in self.levels]
        self._most_doubts = np.array([[each.most_doubt for each in at.segments or [at]] for at in fitted]).T

    def __call__(self, answers: LabelledAnswers) -> Columns:
        """Each example's `threshold`, `p_value` and `flagged`; and where there is a rule, `wrong` and `accepted`."""
        forecast, rule, thresholds = answers.forecast, self.options.rule, self._thresholds[answers.segments]
        p_values = self._promises.p_values(answers.ood_scores, answers.segments)
        columns: Columns = {
            "threshold": thresholds,
            "p_value": p_values,
            "flagged": p_values <= self.options.false_alarm_rate,
        }
        if isinstance(rule, LabelRule) and rule.costs is not None and isinstance(forecast, Labels):
            predicted = rule.predictions(forecast)[:, None] == np.arange(len(rule.costs))
            columns["threshold"] = np.where(predicted, np.inf, thresholds)
            columns["cost"] = rule.wrong(forecast, answers.truths) * rule.costs[answers.truths]
        if rule:
            columns["wrong"] = rule.wrong(forecast, answers.truths)
        if rule and self.levels:
            sure = rule.doubts(forecast)[:, None] <= self._most_doubts[answers.segments]
            columns["accepted"] = sure & ~columns["flagged"][:, None]
        return columns
