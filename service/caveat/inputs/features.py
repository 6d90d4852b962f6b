"""One cell of a row to the network's columns, for each type of feature."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time
from decimal import Decimal
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from caveat.bundle.schema import (
    LONGEST_TEXT,
    AnswerFeature,
    BooleanFeature,
    CategoryFeature,
    ConfidenceFeature,
    DateFeature,
    Feature,
    NumberFeature,
    TextFeature,
)
from caveat.errors import InputError
from caveat.inputs import answers
from caveat.inputs.categories import Categories, category_digests
from caveat.inputs.cells import (
    LONGEST_VALUE,
    CellError,
    is_missing,
    read_boolean,
    read_lone_number,
    read_text,
)
from caveat.inputs.dates import read_lone_date
from caveat.inputs.text import read_text_cell

Read = Callable[[Any], Any]
"""A request's value, in any form that training reads, to its plain one. None where it is missing."""
Encode = Callable[[Any], Sequence[float] | None]
"""The columns for a plain value, or None for a category that training never saw."""

LARGEST_NUMBER = float(np.finfo(np.float32).max)
# In standard deviations. Anything further is as unfamiliar, and could overflow inside the graph.
FURTHEST = 1e4
_LONGEST_LEARNED = 10_000
CYCLE_SECONDS = {"year": 365.2425 * 86400, "week": 7 * 86400, "day": 86400}


def cell_encoder(feature: Feature) -> tuple[int, Read, Encode]:
    """How many columns a present value takes, and the two steps that fill them."""
    match feature:
        case NumberFeature():
            return 1, partial(_read_number, feature), _number_encoder(feature)
        case CategoryFeature():
            return len(feature.categories), category_reader(feature), _category_encoder(feature)
        case BooleanFeature():
            return 1, _read_boolean, lambda value: (1.0 if value else -1.0,)
        case DateFeature():
            return 1 + 2 * len(feature.cycles), partial(_read_date, feature), partial(_encode_date, feature)
        case TextFeature():
            return 1, partial(read_text_cell, feature.max_characters), lambda _: (1.0,)
        case AnswerFeature():
            known = answers.places(feature.categories)
            return (
                answers.IN_TEXT + 1,
                partial(_read_answer, feature, known),
                partial(answers.answer_columns, feature, known),
            )
        case ConfidenceFeature():
            return (
                2,
                partial(answers.plain_confidence, feature.scale),
                partial(answers.confidence_columns, feature.scale),
            )


def category_reader(feature: CategoryFeature) -> Read:
    """A known category comes back in the model's own spelling."""
    known = Categories((*feature.categories, *feature.rare))

    def read(value: Any) -> str | None:
        text = value if isinstance(value, str) else _category_text(value)
        if (name := known.find(text)) is not None:
            return name
        # "NA" may be a category of its own, but where the column has gaps it is more likely one of those.
        if is_missing(text) and (feature.missing or read_text(text) is None):
            return None
        return text

    return read


def first_year(feature: DateFeature) -> int:
    """Of the hundred that a year of two digits can mean."""
    return feature.first_year or 1970 + int(feature.mean // CYCLE_SECONDS["year"]) - 50


def largest_number(feature: Feature) -> float:
    seen = (-feature.minimum, feature.maximum) if feature.type == "number" else ()
    return max((LARGEST_NUMBER, *seen))


def seconds(moment: date) -> float:
    """Since 1970. A time with no zone is read as UTC."""
    if not isinstance(moment, datetime):
        moment = datetime.combine(moment, time())
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def _kind(value: object) -> str:
    names = {str: "text", bool: "true or false", list: "a list", dict: "an object"}
    return names.get(type(value), "a number" if isinstance(value, Real) else type(value).__name__)


def _standardise(value: float, mean: float, scale: float) -> float:
    standard = (value - mean) / scale
    return standard if -FURTHEST < standard < FURTHEST else math.copysign(FURTHEST, standard)


def _read_number(feature: NumberFeature, value: Any) -> Any:
    if type(value) is float or type(value) is int:
        return value
    if isinstance(value, str):
        try:
            return read_lone_number(feature.decimal, str(value))
        except CellError as error:
            raise InputError(error.reason.replace("is not a number", "must be a number, not text")) from None
    if isinstance(value, bool) or not isinstance(value, Real | Decimal):
        raise InputError(f"must be a number, not {_kind(value)}")
    return float(value)


def _number_encoder(feature: NumberFeature) -> Encode:
    mean, scale, largest = feature.mean, feature.scale, largest_number(feature)

    def encode(value: float) -> Sequence[float]:
        if not -largest <= value <= largest:
            raise InputError(f"must be a finite number within ±{largest:.1e}, not NaN or infinity")
        return (_standardise(value, mean, scale),)

    def encode_probability(value: float) -> Sequence[float]:
        if not 0 <= value <= 1:
            raise InputError("must be a probability, from 0 to 1")
        return encode(value)

    return encode_probability if feature.score == "probability" else encode


def _category_text(value: Any) -> str:
    if not isinstance(value, Real | Decimal | np.bool_ | date | time):
        raise InputError(f"must be a category's name, not {_kind(value)}")
    if value in (math.inf, -math.inf) or (text := read_text(value)) is None:
        raise InputError("must be a category, not NaN or infinity")
    return text


def _category_encoder(feature: CategoryFeature) -> Encode:
    places = dict.fromkeys(feature.rare, -1) | {name: at for at, name in enumerate(feature.categories)}
    learned = frozenset(feature.learned)

    def is_learned(name: str) -> bool:
        return len(name) <= _LONGEST_LEARNED and not learned.isdisjoint(category_digests(feature.name, name))

    def encode(name: str) -> Sequence[float] | None:
        if (place := places.get(name)) is None:
            return [0.0] * len(feature.categories) if learned and is_learned(name) else None
        columns = [0.0] * len(feature.categories)
        if place >= 0:
            columns[place] = 1.0
        return columns

    return encode


def _read_answer(feature: AnswerFeature, known: dict[str, int], value: Any) -> str | None:
    """A known answer comes back in the model's own spelling."""
    if (text := read_text_cell(LONGEST_TEXT, value)) is None:
        return None
    return feature.categories[place - 1] if (place := known.get(answers.answer_key(text))) else text


def _read_boolean(value: Any) -> bool | None:
    if type(value) is bool or (isinstance(value, Real | Decimal | np.bool_) and value in (0, 1)):
        return bool(value)
    if isinstance(value, str) and len(value) <= LONGEST_VALUE:
        with suppress(CellError):
            return read_boolean(value)
    raise InputError("must be true or false, or yes or no")


def _read_date(feature: DateFeature, value: Any) -> date | None:
    if isinstance(value, date):
        return None if is_missing(value) else value
    if isinstance(value, str):
        with suppress(ValueError):
            return datetime.fromisoformat(value)
    elif not isinstance(value, Real) or not 0 < value < 100_000:  # type: ignore[operator]
        raise InputError("must be an ISO 8601 date, such as 2024-03-31 or 2024-03-31T14:30")
    try:
        text = read_lone_date(feature.order, first_year(feature), str(value))
    except CellError as error:
        raise InputError(error.reason) from None
    return None if text is None else datetime.fromisoformat(text)


def _encode_date(feature: DateFeature, value: date) -> Sequence[float]:
    moment = seconds(value)
    columns = [_standardise(moment, feature.mean, feature.scale)]
    for cycle in feature.cycles:
        angle = math.tau * (moment / CYCLE_SECONDS[cycle] % 1)
        columns += (math.sin(angle), math.cos(angle))
    return columns
