"""A model's features and targets, from the rows that it trains on."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

import numpy as np

from caveat.arrays import Floats, Integers
from caveat.bundle.manifest import Target
from caveat.bundle.schema import (
    AnswerFeature,
    BooleanFeature,
    CategoryFeature,
    ConfidenceFeature,
    DateFeature,
    Feature,
    NumberFeature,
    TextFeature,
)
from caveat.datasets.tables.columns import Column
from caveat.datasets.tables.limits import limits
from caveat.datasets.tables.stated import confidence_scale
from caveat.inputs.categories import Categories, category_key
from caveat.inputs.features import CYCLE_SECONDS, first_year, seconds

# The rest share one code, so that a column of postcodes does not make the network thousands wide.
# Each code takes memory for every row, so the longer the table, the fewer there are.
FEWEST_CODES, MOST_CODES, _CELLS_OF_A_COLUMN = 100, 500, 10_000_000


def fit_feature(column: Column, train: Integers) -> Feature:
    """From training rows alone: calibration rows must meet unseen categories as often as requests will."""
    present = _present(column, train)
    common: dict[str, Any] = {"name": column.name, "missing": None in column.values}
    match column.type:
        case "boolean":
            return BooleanFeature(**common)
        case "text":
            return TextFeature(**common)
        case "answer":
            return AnswerFeature(open=True, **common)
        case "confidence":
            return ConfidenceFeature(scale=confidence_scale(present), **common)
        case "category":
            ranked = Counter(present).most_common()
            most = min(MOST_CODES, max(FEWEST_CODES, _CELLS_OF_A_COLUMN // len(column.values)))
            own = {name for name, count in ranked[:most] if count > 1} or {ranked[0][0]}
            return CategoryFeature(
                categories=tuple(sorted(own, key=category_key)),
                rare=tuple(sorted(set(present) - own, key=category_key)),
                **common,
            )
        case "date":
            moments = np.array([seconds(datetime.fromisoformat(text)) for text in present])
            cycles: Any = [
                cycle
                for cycle, length in CYCLE_SECONDS.items()
                if np.ptp(moments) >= length and np.ptp(moments % length) > 0
            ]
            mean, scale = _centre_and_scale(moments)
            feature = DateFeature(mean=mean, scale=scale, cycles=tuple(cycles), order=column.order, **common)
            years = sorted(int(text[:4]) for text in column.values if text)
            if 0 <= years[0] - first_year(feature) <= years[-1] - first_year(feature) < 100:
                return feature
            # The hundred years around the mean would leave some out. Of a longer span, the latest are kept.
            start = max((years[0] + years[-1] + 1) // 2 - 50, years[-1] - 99)
            return feature.model_copy(update={"first_year": start})
        case "number":
            numbers = np.array(present)
            mean, scale = _centre_and_scale(numbers)
            return NumberFeature(
                mean=mean,
                scale=scale,
                minimum=numbers.min(),
                maximum=numbers.max(),
                decimal=column.decimal,
                **common,
            )


def as_feature(column: Column, earlier: Feature) -> Column:
    """With an earlier model's spelling of its name and its categories."""
    if not isinstance(earlier, CategoryFeature):
        return replace(column, name=earlier.name)
    return replace(respelled_as(column, (*earlier.categories, *earlier.rare)), name=earlier.name)


def respelled_as(column: Column, names: Sequence[str]) -> Column:
    find = Categories(names).find
    return replace(column, values=[value and (find(value) or value) for value in column.values])


def refit_feature(earlier: Feature, column: Column, train: Integers) -> Feature:
    """It keeps the scale and the categories that weights were fitted to, and the notation that requests use."""
    changes: dict[str, Any] = {"missing": earlier.missing or None in column.values}
    if any(value is not None for value in column.values):
        match earlier, fit_feature(column, train):
            case CategoryFeature() as old, CategoryFeature() as new:
                own = {*old.categories, *new.categories}
                changes["categories"] = tuple(sorted(own, key=category_key))
                changes["rare"] = tuple(sorted({*old.rare, *new.rare} - own, key=category_key))
            case NumberFeature(), NumberFeature() as new:
                changes |= {"minimum": new.minimum, "maximum": new.maximum}
    return earlier.model_copy(update=changes)


def fit_target(column: Column, train: Integers) -> Target:
    mean, scale = _centre_and_scale(np.array(_present(column, train)))
    return Target(name=column.name, unit=column.unit, mean=mean, scale=scale)


def bounded_target(column: Column, train: Integers) -> Target:
    least, most = limits(np.array([value for value in column.values if value is not None]))
    return fit_target(column, train).model_copy(update={"minimum": least, "maximum": most})


def _present(column: Column, train: Integers) -> list[Any]:
    """A column so sparse that no training row has a value still needs a scale."""
    found = [value for row in train.tolist() if (value := column.values[row]) is not None]
    return found or [value for value in column.values if value is not None]


def _centre_and_scale(values: Floats) -> tuple[float, float]:
    """With each 1% tail pulled in, so that one wild cell cannot squeeze all the others into a point."""
    for kept in (values.clip(*np.quantile(values, [0.01, 0.99], method="nearest")), values):
        if np.ptp(kept) > 0:
            return float(kept.mean()), float((kept / np.ptp(kept)).std() * np.ptp(kept))
    return float(values[0]), abs(float(values[0])) or 1.0
