"""Whether the converted model is the one that its owner runs.

A model file leaves much open, such as the order of its columns or the scale of its target. The owner's predictions
settle all of it. Without them, DATA's truths can only rule out a reading that fits clearly worse than another.
"""

import shlex

import numpy as np
import scipy

from caveat.arrays import Array, Floats, Integers
from caveat.errors import CaveatError
from caveat.inputs.cells import quoted
from caveat.progress import some, warn
from caveat_training.importers.checks import LEAST_AGREEMENT, lead
from caveat_training.importers.labels import better_order
from caveat_training.importers.predictions import Predictions, read_predictions
from caveat_training.importers.source import SOFTMAX, Alternative, Converted, Given

# In standard errors: the lead that an alternative needs, and the lead where the model's file points to it too.
_CLEAR, _LIKELY = 3.5, 2.0
# A network has few alternatives, so fewer of them can lead by chance.
_FEWER_MISTAKES = 3.0
_LEAST_GAIN = 0.1
# On few examples, this share of a perfect ranking passes without being significant. It is an AUC of 0.6.
_USEFUL_RANKING = 0.2
_PROVE_IT = "If the model is meant to run as it was read, show that with --predictions"


def check_identity(given: Given, source: Converted, scores: Floats, answers: Floats, truths: Array) -> str:
    """Refuses a model that was probably misread. Returns what the summary says of it."""
    wanted = np.eye(len(source.labels))[truths] if source.labels else truths[:, None]
    if given.predictions:
        return _check_predictions(given, source, scores, answers, truths, wanted)
    if better := _best_alternative(source, scores, answers, wanted):
        raise CaveatError(f"DATA fits the model far better if {better.cause}: {better.remedy}. {_PROVE_IT}")
    # A model that is given the wrong values can also seem to have its labels mixed up.
    if not source.doubts:
        _check_order(source, answers, truths)
    if doubts := [*source.doubts, *_sigmoid_heads(source, scores), *_uselessness(source, answers, wanted)]:
        raise CaveatError(f"{doubts[0]}. {_PROVE_IT}")
    return _unchecked(source, "pass its outputs for DATA as --predictions to check that")


def _check_predictions(
    given: Given, source: Converted, scores: Floats, answers: Floats, truths: Array, wanted: Floats
) -> str:
    owners = read_predictions(given, source, answers)
    same = owners.matched_by(answers)
    if same.mean() < LEAST_AGREEMENT:
        raise CaveatError(
            f"the model does not reproduce --predictions for {(~same).sum():,} of {len(same):,} examples. "
            f"{_example(source, answers, owners, int(same.argmin()))}. {_hint(source, scores, answers, owners)}"
        )
    if not owners.named:
        _check_order(source, answers, truths)
    for reason in _uselessness(source, answers, wanted):
        warn(reason)
    if not np.ptp(owners.values, axis=0).any():
        return _unchecked(source, "--predictions are all the same, so give its probabilities instead")
    said = f"This bundle is your model: it reproduces {same.sum():,} of your {len(same):,} predictions."
    if owners.only_labels:
        said += " Those are labels, so its probabilities were not checked."
    elif given.output == "sigmoids":
        said += " Its probabilities are yours, scaled to sum to 1."
    if source.guessed and not owners.named:
        said += f" They do not say which label is which, so it was assumed that {_order(source)}."
    return said


def _unchecked(source: Converted, advice: str) -> str:
    said = f"It is not confirmed that this bundle answers as your own code does: {advice}."
    assumed = "".join(f"\n  - {each}" for each in _assumed(source))
    return f"{said}\nIt was assumed, and not checked, that:{assumed}" if assumed else said


def _assumed(source: Converted) -> list[str]:
    return [*([f"{_order(source)} (--label)"] if source.guessed else []), *source.assumed]


def _to_check(source: Converted, first: str) -> str:
    return "Check that " + "; that ".join([first, *_assumed(source)])


def _order(source: Converted) -> str:
    return f"the model's outputs stand for {some(map(quoted, source.labels), 12)}, in that order"


def _example(source: Converted, answers: Floats, owners: Predictions, row: int) -> str:
    at = int(owners.values[row].argmax())
    found, theirs = f"{answers[row, at]:.6g}", f"{owners.values[row, at]:.6g}"
    if owners.only_labels:
        found, theirs = (quoted(source.labels[place]) for place in (answers[row].argmax(), at))
    elif source.labels:
        found = f"{quoted(source.labels[at])} a probability of {found}"
    return f"For {source.examples.names[row]} it gives {found}, and they have {theirs}"


def _hint(source: Converted, scores: Floats, answers: Floats, owners: Predictions) -> str:
    if closer := _best_alternative(source, scores, answers, owners.values, not owners.only_labels):
        return f"It comes far closer if {closer.cause}: {closer.remedy}"
    if source.doubts:
        return f"The likely cause is that {source.doubts[0]}"
    if source.labels and (flags := _better_labels(source, answers, owners.values.argmax(axis=1))):
        return f"Its outputs seem to be in another order: pass {flags}"
    return _to_check(source, "the predictions are this model's, and the flags are right")


def _better_labels(source: Converted, answers: Floats, truths: Integers) -> str | None:
    if (order := better_order(answers, truths)) is None:
        return None
    return " ".join(f"--label {shlex.quote(source.labels[at])}" for at in order[:12]) + " ..." * (
        len(order) > 12
    )


def _check_order(source: Converted, answers: Floats, truths: Array) -> None:
    if source.labels and (flags := _better_labels(source, answers, truths)):
        raise CaveatError(
            f"it was assumed that {_order(source)}, but DATA shows otherwise. Their order seems to be: {flags}"
        )


def _best_alternative(
    source: Converted, scores: Floats, answers: Floats, wanted: Floats, exact: bool = False
) -> Alternative | None:
    """The one that fits `wanted` best, of those that fit it clearly better than `answers` do.

    With `exact`, `wanted` are the owner's own outputs, which the right alternative all but equals.
    """
    rows = np.random.default_rng(0).permutation(len(wanted))[: source.most_tried]
    wanted, answers = wanted[rows], answers[rows]

    def loss(found: Floats) -> float:
        return float(np.square(found - wanted).mean())

    with np.errstate(all="ignore"):
        tried = [
            each
            for each in source.alternatives(rows, scores[rows], wanted)
            if np.isfinite(each.answers).all()
        ]
        if exact and SOFTMAX in source.assumed:
            tried.append(_as_sigmoids(scores[rows]))
        if exact or source.table:
            close = [each for each in tried if exact and loss(each.answers) < 0.01 * loss(answers)]
            better = close or [each for each in tried if _fits_better(each, answers, wanted)]
        else:
            # Other pixels make a network surer or less sure of everything, so only its mistakes count.
            own = _chosen(answers)
            better = [each for each in tried if lead(_chosen(each.answers), own, wanted) > _FEWER_MISTAKES]
    return min(better, key=lambda each: loss(each.answers), default=None)


def _chosen(answers: Floats) -> Floats:
    return np.asarray(np.eye(answers.shape[1])[answers.argmax(axis=1)])


def _fits_better(other: Alternative, answers: Floats, wanted: Floats) -> bool:
    """An overfitted model gains from anything that damps it, so the alternative must also follow `wanted` closely."""
    own, new, constant = (
        np.square(each - wanted).mean() for each in (answers, other.answers, wanted.mean(0))
    )
    ahead = lead(other.answers, answers, wanted)
    if other.suspected:
        return bool(ahead > _LIKELY and new < min(own, 1.5 * constant))
    return bool(
        ahead > _CLEAR
        and new < (1 - _LEAST_GAIN) * constant
        and own - new > _LEAST_GAIN * min(own, constant - new)
        and _correlation(other.answers, wanted) > _correlation(answers, wanted)
    )


def _correlation(first: Floats, second: Floats) -> float:
    first, second = first - first.mean(axis=0), second - second.mean(axis=0)
    return float((first * second).sum() / (np.linalg.norm(first) * np.linalg.norm(second) or 1))


def _as_sigmoids(logits: Floats) -> Alternative:
    """Sigmoids soften any overconfident model, so only the owner's own probabilities can speak for them."""
    answers = scipy.special.softmax(scipy.special.log_expit(logits), axis=1)
    return Alternative("each output has its own sigmoid", "pass --output sigmoids", answers)


def _sigmoid_heads(source: Converted, logits: Floats) -> list[str]:
    """Training through a softmax leaves the mean logit near 0. Sigmoids push all but one far below it."""
    if not source.suspect_sigmoids or np.allclose(np.exp(logits.clip(max=1)).sum(axis=1), 1, atol=1e-3):
        return []
    low = np.median(logits.mean(axis=1)) < -0.1 * np.median(np.ptp(logits, axis=1))
    if logits.shape[1] < 3 or not low or np.median(scipy.special.expit(logits).sum(axis=1)) > 1.25:
        return []
    return [
        "the model's logits look as if each was trained with its own sigmoid: pass --output sigmoids, "
        "or --output logits for a softmax"
    ]


def _uselessness(source: Converted, answers: Floats, wanted: Floats) -> list[str]:
    """An overfitted model can have a larger error than a constant and still rank the examples well. That is kept."""
    error, constant = (np.sqrt(np.square(each - wanted).mean()) for each in (answers, wanted.mean(axis=0)))
    if error < 0.95 * constant:
        return []
    said = "the model is no better than a constant on DATA"
    # Spearman's test, summed over the outputs, with the variance that shuffling the rows would give.
    found, true = (scipy.stats.rankdata(each, axis=0) - (len(each) + 1) / 2 for each in (answers, wanted))
    variance = ((found.T @ found) * (true.T @ true)).sum() / (len(true) - 1)
    perfect = (np.sort(found, axis=0) * np.sort(true, axis=0)).sum()
    if (found * true).sum() <= min(_LIKELY * np.sqrt(variance), _USEFUL_RANKING * perfect):
        return [
            f"{said}: its outputs do not follow the truths. {_to_check(source, 'DATA is for this model')}"
        ]
    errors = answers - wanted
    slope = _correlation(answers, wanted) * wanted.std() / answers.std()
    off_scale = slope > 3 or errors.std() > 1.5 * constant or abs(errors.mean()) > 2 * constant
    if source.labels or error < constant or not off_scale:
        return []
    return [
        f"{said}: its predictions have a mean of {answers.mean():.4g} and a deviation of {answers.std():.3g}, and "
        f"the truths {wanted.mean():.4g} and {wanted.std():.3g}. Was the target or a column scaled outside the model?"
        " See --target-transform and --scale"
    ]
