"""Which of a model's outputs is which of DATA's labels."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import scipy

from caveat.arrays import Floats, Integers
from caveat.datasets.examples import Examples
from caveat.errors import CaveatError
from caveat.files.header import name_key
from caveat.inputs.categories import Categories
from caveat.inputs.cells import number_readings, quoted, read_text
from caveat.progress import say, some
from caveat_training.importers.checks import lead
from caveat_training.importers.source import Given

# In standard errors.
_CLEAR_LEAD = 4


def in_order(labels: Iterable[str]) -> list[str]:
    """As scikit-learn sorts them: numbers by their value, and words by their letters, capitals first."""
    values = {label: number_readings(label).get("point") for label in labels}
    return sorted(values, key=None if None in values.values() else lambda label: values[label] or 0)


def match_labels(
    given: Given, names: Sequence[Any] | None, count: int, examples: Examples
) -> tuple[tuple[str, ...], Examples, bool]:
    """The labels of `count` outputs, the examples with their truths spelled so, and whether the order is a guess.

    `names` are the model's own, if it has any.
    """
    truths = list(examples.truths)
    found = in_order(set(truths))
    numbered = [str(at) for at in range(count)]
    labels = [read_text(name) or str(name) for name in given.labels or (numbered if names is None else names)]
    if len(set(labels)) != count or len(labels) != count:
        raise CaveatError(
            f"the model has {count} outputs: give --label for each, in their order, all different"
        )
    unknown = [label for label in found if Categories(labels).find(label) is None]
    guessed = bool(unknown) and not given.labels and labels in (numbered, ["False", "True"])
    if guessed and len(found) == count:
        labels = found
        say(
            f"the model does not name its labels, so they are taken in sorted order: {some(map(quoted, found), 20)}"
        )
    elif unknown:
        raise CaveatError(
            f"{given.data} has {len(found)} labels, and the model's {count} lack {some(map(quoted, unknown))}: "
            f"they are {some(map(quoted, labels), 20)}. Give --label for each of its outputs, in their order"
        )
    spelled = dict(zip(found, map(Categories(labels).find, found), strict=True))
    return tuple(labels), replace(examples, truths=[spelled[truth] for truth in truths]), guessed


def named_in(columns: list[str], labels: list[str]) -> list[str] | None:
    """The labels in the order of the columns, where each column's name holds its own, as p_good does.

    One column for two labels is that of the last.
    """

    def held(column: str) -> list[str]:
        words = f" {_words(column)} "
        return [label for label in labels if _words(label) and f" {_words(label)} " in words] or [
            label for label in labels if len(columns) > 1 and name_key(column).endswith(name_key(label))
        ]

    order = [max(own, key=len) for own in map(held, columns) if own]
    if len(columns) == len(order) == 1:
        order = [*(label for label in labels if label not in order), *order]
    return order if sorted(order) == sorted(labels) else None


def better_order(probabilities: Floats, truths: Integers) -> Integers | None:
    """The label that each output seems to stand for, if that is clearly not its own."""
    order = _order_by_ranking(probabilities, truths)
    return _order_by_shares(probabilities, truths) if order is None else order


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", name.casefold()))


def _order_by_shares(probabilities: Floats, truths: Integers) -> Integers | None:
    """A weak model ranks the examples poorly, but still knows which label is rare."""
    wanted = np.eye(probabilities.shape[1])[truths]
    outputs = scipy.optimize.linear_sum_assignment(wanted.T @ probabilities, maximize=True)[1]
    others = probabilities[:, outputs]
    own, new, constant = (np.square(each - wanted).mean() for each in (probabilities, others, wanted.mean(0)))
    clear = new < min(0.5 * own, 1.5 * constant) and lead(others, probabilities, wanted) > _CLEAR_LEAD
    return np.argsort(outputs) if clear else None


def _order_by_ranking(probabilities: Floats, truths: Integers) -> Integers | None:
    """Each class weighs the same."""
    count, sizes = probabilities.shape[1], np.bincount(truths, minlength=probabilities.shape[1])
    # Centred, so that a model which favours one label everywhere says nothing either way.
    centred = probabilities - probabilities.mean(axis=0)
    weights, means = 1 / sizes[truths], np.zeros((count, count))
    np.add.at(means, truths, weights[:, None] * centred)
    outputs = scipy.optimize.linear_sum_assignment(means + 1e-9 * np.eye(count), maximize=True)[1]
    rows = np.arange(len(truths))
    gains = weights * (centred[rows, outputs[truths]] - centred[rows, truths])
    clear = gains.sum() > max(_CLEAR_LEAD * np.linalg.norm(gains - gains.mean()), 2 * np.trace(means))
    return np.argsort(outputs) if clear else None
