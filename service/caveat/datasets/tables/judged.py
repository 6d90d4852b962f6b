"""A log of an outside model's answers, with their truths, to train a judge on."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from caveat.arrays import Flags
from caveat.bundle.manifest import ModelSpec
from caveat.bundle.schema import AnswerFeature, Feature
from caveat.datasets.tables.columns import Column
from caveat.datasets.tables.schema import fit_feature, refit_feature
from caveat.datasets.tables.training import TrainingTable
from caveat.errors import CaveatError
from caveat.inputs.answers import RIGHT, WRONG, answer_key, is_right, read_grade
from caveat.inputs.cells import CellError, is_missing, quoted
from caveat.inputs.features import cell_encoder
from caveat.progress import say, some, warn

# Answers are labels if no more than this share of the truths occurs only once, so that a new one is rare too.
_MOST_SINGLE = 0.1
# Among free strings, an answer gets a weight of its own, and so a place in the bundle, if it is this common.
_COMMON = 10
_FEWEST_OF_EACH = 5


@dataclass(frozen=True)
class JudgedTable:
    table: TrainingTable
    """Its one target holds each true answer, `RIGHT` or `WRONG`. Its values are as the judge reads them."""
    features: tuple[Feature, ...]
    labels: tuple[str, ...]
    """Empty where the answers are free strings."""
    right: Flags
    known_truths: list[str | None]
    """The true answer of each row, where it is known."""

    @classmethod
    def of(cls, table: TrainingTable, graded: bool, earlier: ModelSpec | None = None) -> Self:
        """Says what it found. With `graded`, the target says yes or no. `earlier` is the judge of --from."""
        target = _grades(table) if graded else table.targets[0]
        answers = next(column for column in table.features if column.type == "answer").values
        pairs = list(zip(answers, target.values, strict=True))
        right = np.array([is_right(*pair) for pair in pairs])
        known = [answer if truth == RIGHT else None if truth == WRONG else truth for answer, truth in pairs]
        _check(target, right, known, graded)
        labels = _labels(known, earlier.labels if earlier else ())
        say(
            f"{right.mean():.1%} of the answers are right. "
            + (f"They are read as {len(labels):,} labels" if labels else "They are read as free strings")
        )
        spellings = {answer_key(label): label for label in labels}
        target = replace(
            target, values=[spellings.get(answer_key(truth), truth.strip()) for truth in target.values]
        )
        kept = {feature.name: feature for feature in earlier.input.features} if earlier else {}
        features, columns, rows = [], [], np.arange(len(right))
        for column in table.features:
            if column.name not in kept and _gives_away(column, answers, right):
                warn(
                    f"{quoted(column.name)} gives the truth away, and a request would not have it, so it is left out"
                )
                continue
            if column.type == "answer":
                feature: Feature = _answer_feature(column, labels, known).model_copy(
                    update={"graded": graded}
                )
            else:
                feature = (
                    refit_feature(kept[column.name], column, rows) if kept else fit_feature(column, rows)
                )
            if column.type in ("answer", "confidence"):
                read = cell_encoder(feature)[1]
                column = replace(
                    column, values=list(map({v: read(v) for v in set(column.values)}.get, column.values))
                )
                feature = feature.model_copy(update={"missing": None in column.values})
            features.append(feature)
            columns.append(column)
        return cls(replace(table, features=columns, targets=[target]), tuple(features), labels, right, known)


def _grades(table: TrainingTable) -> Column:
    column, grades = table.targets[0], []
    for number, cell in zip(table.numbers, column.values, strict=True):
        try:
            if (grade := read_grade(cell)) is None:
                raise CellError(cell, "is no grade")
        except CellError as error:
            raise CaveatError(
                f"row {number}, column {quoted(column.name)}: {error}; correct the cell or leave it empty. "
                "If the column holds the true answers, give it to --target"
            ) from None
        grades.append(RIGHT if grade["right"] else WRONG)
    return replace(column, values=grades)


def _check(target: Column, right: Flags, known: list[str | None], graded: bool) -> None:
    if (fewest := min(right.sum(), (~right).sum())) < _FEWEST_OF_EACH and right.mean() < 0.5:
        hint = (
            ""
            if graded
            else f". If {quoted(target.name)} says whether each answer is right, give it to --right"
        )
        raise CaveatError(
            f"only {fewest} of the {len(right):,} answers are right, too few to learn from{hint}"
        )
    if gaps := sorted({truth for truth in known if truth and is_missing(truth) and truth.lower() != "none"}):
        warn(
            f"{quoted(target.name)} has the truth {some(map(quoted, gaps))}, which is compared like any other; "
            "if it marks a row with no truth, empty those cells"
        )


def _labels(truths: list[str | None], earlier: tuple[str, ...]) -> tuple[str, ...]:
    """Each in the spelling of an earlier judge, or else in its commonest."""
    spellings = Counter(" ".join(truth.split()) for truth in truths if truth)
    counts, usual = Counter[str](), {answer_key(label): label for label in earlier}
    for spelling, count in spellings.most_common():
        counts[key := answer_key(spelling)] += count
        usual.setdefault(key, spelling)
    if len(usual) < 2 or list(counts.values()).count(1) > _MOST_SINGLE * counts.total():
        return ()
    return tuple(usual[key] for key in sorted(usual))


def _answer_feature(column: Column, labels: tuple[str, ...], truths: list[str | None]) -> AnswerFeature:
    keys = Counter(answer_key(answer) for answer in column.values if answer)
    if labels:
        # A label that is the truth only once shows that there are more to come.
        counts = Counter(answer_key(truth) for truth in truths if truth)
        return AnswerFeature(name=column.name, categories=labels, open=any(counts[key] < 2 for key in keys))
    usual = {answer_key(text): text for text, _ in Counter(filter(None, column.values)).most_common()[::-1]}
    common = tuple(usual[key] for key in sorted(keys) if keys[key] >= _COMMON)
    return AnswerFeature(name=column.name, categories=common, open=True)


def _gives_away(column: Column, answers: list[Any], right: Flags) -> bool:
    """Whether it is a second copy of the truth: the true answers, or a yes or no for each answer."""
    if (
        column.type not in ("category", "boolean", "number")
        or min(right.sum(), (~right).sum()) < _FEWEST_OF_EACH
    ):
        return False
    on_right, on_wrong = (
        {v for v, own in zip(column.values, right, strict=True) if own == side} for side in (1, 0)
    )
    if len(on_right) == len(on_wrong) == 1:
        return on_right != on_wrong
    same = [
        value is not None and is_right(answer, str(value))
        for answer, value in zip(answers, column.values, strict=True)
    ]
    return np.array_equal(same, right)
