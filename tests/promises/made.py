"""Promises of models that have no graph: only their answers are made up."""

import numpy as np

from caveat.bundle.answers import LabelledAnswers
from caveat.bundle.manifest import Manifest
from caveat.heads.forecast import Labels, Pixels
from caveat.promises.base import TruthArrays
from caveat.tasks.fitting import OptionFitter

SEGMENTS = ["s0", "s1", "s2", "s3", "s4"]


def answers_of(forecast, truths, groups=None, ood_scores=None, segments=None):
    zeros = np.zeros(len(truths), int)
    return LabelledAnswers(
        forecast,
        truths,
        1.0 * zeros if ood_scores is None else ood_scores,
        zeros if segments is None else segments,
        np.arange(len(truths)) if groups is None else groups,
    )


def fitter_of(answers, **calibration):
    """Its labels are "0", "1" and so on."""
    table = {"kind": "table", "features": [{"name": "site", "type": "category", "categories": SEGMENTS}]}
    spec = {"task": "regression", "input": table, "targets": [{"name": "y", "mean": 0, "scale": 1}]}
    usual = {
        "examples": len(answers),
        "score": "error-over-student-scale",
        "ood_parts": [{"kind": "vacuity"}],
    }
    if isinstance(answers.forecast, Pixels):
        spec |= {"task": "depth", "input": {"kind": "image", "height": 8, "width": 8, "channels": 3}}
    if isinstance(answers.forecast, Labels):
        spec |= {"task": "classification", "targets": []}
        spec["labels"] = list(map(str, range(answers.forecast.probabilities.shape[1])))
        usual["score"] = "one-minus-probability"
    if answers.segments.any():
        usual["by"] = {"feature": "site", "values": SEGMENTS[: answers.segments.max()]}
    return OptionFitter(Manifest(**spec, method="", calibration=usual | calibration), answers)


def decided(fitter, answers, **asked):
    options = fitter.fit(fitter.defaults | asked)
    return fitter.promises.decide(options.limits, options.fitted, answers)


def outcomes_of(fitter, answers, **asked):
    truths = TruthArrays(answers.truths, np.zeros(len(answers), bool))
    limits = fitter.limits(fitter.defaults | asked)
    return fitter.promises.outcomes(limits, decided(fitter, answers, **asked), truths)


def labelled_cases(random, count, shares, signal=2.5, segments=1):
    """Each label's logit is `signal` higher where it is the truth, and the probabilities are exact."""
    truths = random.choice(len(shares), count, p=shares)
    logits = random.normal(size=(count, len(shares))) + signal * (truths[:, None] == np.arange(len(shares)))
    odds = np.exp(signal * logits) * shares
    return answers_of(
        Labels(odds / odds.sum(axis=1, keepdims=True)),
        truths,
        ood_scores=random.random(count),
        segments=random.integers(segments, size=count),
    )
