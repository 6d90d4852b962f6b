"""A constant beside the model: the mean, or the classes' shares, of the very examples that it is judged on."""

from typing import Any

import numpy as np

from caveat.arrays import Floats, Integers
from caveat.bundle.answers import LabelledAnswers
from caveat.bundle.manifest import ModelSpec
from caveat.evaluation.figures import by_target
from caveat.heads.forecast import Labels, Numbers

# In standard errors: a model that learned nothing is this far ahead once in twenty times.
_LEAD = 1.645


def baseline(spec: ModelSpec, answers: LabelledAnswers) -> dict[str, Any]:
    """By their names in `metrics.json`. `beats_baseline` is left out where the truths are all alike."""
    forecast, truths = answers.forecast, answers.truths
    figures: dict[str, Any]
    if isinstance(forecast, Labels):
        shares = np.bincount(truths) / len(truths)
        own, constant = -np.log(forecast.probabilities[range(len(truths)), truths]), -np.log(shares[truths])
        figures = {"baseline_accuracy": shares.max(), "baseline_nll": constant.mean()}
    else:
        assert isinstance(forecast, Numbers)
        own, constant = (
            np.square(truths - forecast.prediction),
            np.square(truths - np.nanmean(truths, axis=0)),
        )
        figures = {"baseline_rmse": by_target(spec, np.sqrt(np.nanmean(constant, axis=0)))}
    if not (np.nansum(constant, axis=0) > 0).all():
        return figures
    gains = np.nan_to_num(constant - own).reshape(len(truths), -1)
    return figures | {"beats_baseline": all(_ahead(gain, answers.groups) for gain in gains.T)}


def _ahead(gains: Floats, groups: Integers) -> bool:
    _, places = np.unique(groups, return_inverse=True)
    return bool(gains.sum() > _LEAD * np.linalg.norm(np.bincount(places, gains - gains.mean())))
