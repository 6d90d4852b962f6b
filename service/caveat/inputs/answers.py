"""What an outside model said: its answer, and how confident it claimed to be."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from caveat.bundle.schema import AnswerFeature, ConfidenceScale
from caveat.errors import InputError
from caveat.inputs.categories import category_key
from caveat.inputs.cells import (
    LONGEST_VALUE,
    CellError,
    is_missing,
    read_boolean,
    read_lone_number,
    read_text,
    whole_form,
)

PLACE, REFUSAL, LENGTH, DIGITS, IN_TEXT = range(5)
"""An answer's columns. Its place among the feature's categories counts from 1, and is 0 for any other answer."""
RIGHT, WRONG = "(right)", "(wrong)"
"""In place of a true answer that is not known: only whether the given one was right."""
_WRAPPING = " \"'`*“”‘’«»"
_REFUSAL = re.compile(
    r"(i am |i'm )?(sorry|afraid|unable|not (sure|able))\b|as an? (ai|language model)\b|unknown$|no answer$"
    r"|(unfortunately,? )?(i )?(can ?not|can't|won't|do not know|don't know|apologi[sz]e)\b"
)
_WORDS = {"very low": 0.1, "low": 0.3, "medium": 0.6, "moderate": 0.6, "high": 0.85, "very high": 0.95}
_WORDS |= {"unsure": 0.3, "uncertain": 0.3, "likely": 0.75, "confident": 0.85, "sure": 0.9, "certain": 0.99}
_WORDS |= {"medium low": 0.45, "medium high": 0.75, "very confident": 0.95}
_GRADES = dict.fromkeys(("right", "correct", "pass", RIGHT), True)
_GRADES |= dict.fromkeys(("wrong", "incorrect", "fail", WRONG), False)
# Keeps the log odds of a stated 0 or 1 near those of 1% and 99%.
_MARGIN = 0.005


def answer_key(text: str) -> str:
    """Two answers are the same if their keys are.

    Letter case, spacing, underscores for spaces, Unicode form, quotes or asterisks around the answer, closing
    punctuation and the ".0" of a whole number make no difference.
    """
    plain = category_key(unicodedata.normalize("NFKC", text).replace("_", " ").replace("’", "'"))
    return whole_form(plain.lstrip(_WRAPPING).rstrip(_WRAPPING + ".,;:!")) or plain


def is_right(answer: str | None, truth: str) -> bool:
    return truth == RIGHT or (truth != WRONG and answer_key(answer or "") == answer_key(truth))


def read_grade(cell: Any) -> dict[str, bool] | None:
    if (right := _GRADES.get(answer_key(str(cell)))) is None:
        try:
            right = read_boolean(cell)
        except CellError:
            raise CellError(cell, "is not yes, no, right or wrong") from None
    return None if right is None else {"right": right}


def is_refusal(key: str) -> bool:
    return is_missing(key) or bool(_REFUSAL.match(key))


def places(categories: Iterable[str]) -> dict[str, int]:
    """By each answer's key."""
    return {answer_key(name): at for at, name in enumerate(categories, 1)}


def answer_columns(feature: AnswerFeature, known: dict[str, int], answer: str) -> Sequence[float] | None:
    """None for an answer that is unfamiliar. `IN_TEXT` is left for the row's encoder, which has the texts."""
    place = known.get(key := answer_key(answer), 0)
    if not place and not feature.open:
        return None
    digits = sum(map(str.isdigit, key)) / max(1, len(key))
    return place, not place and is_refusal(key), math.log1p(len(key)) - 2, digits, 0


def read_confidence(scale: ConfidenceScale, cell: Any) -> float | str | None:
    """A probability, or a word for one. None for anything else that an LLM may write there."""
    if isinstance(cell, list | dict | bool):
        raise InputError("must be a number, a percentage or a word such as high")
    if type(cell) is not float:
        if len(text := read_text(cell) or "") > LONGEST_VALUE:
            return None
        if (word := answer_key(text).replace("-", " ").removesuffix(" confidence")) in _WORDS:
            return word
        top, _, bottom = answer_key(text).partition("/")
        if (cell := stated_number(top)) is None:
            return None
        if bottom or top.endswith("%"):
            cell /= (stated_number(bottom) or math.nan) if bottom else 1
            return cell if 0 <= cell <= 1 else None
    if scale == "log" and cell <= 0:
        return math.exp(cell)
    # A number with a fraction, below 1, is a probability on any scale, and one above the scale is a percentage.
    most = 1 if scale == "log" or 0 < cell < 1 else scale
    return cell / (most if cell <= most else 100) if 0 <= cell <= 100 else None


def stated_number(text: str) -> float | None:
    with suppress(CellError):
        return read_lone_number("point", text.strip())
    return None


def plain_confidence(scale: ConfidenceScale, cell: Any) -> float | str | None:
    """As `read_confidence`, in a form that is read the same way a second time, whatever the scale."""
    value = read_confidence(scale, cell)
    return f"{value:.0%}" if scale != 1 and value in (0, 1) else value


def confidence_columns(scale: ConfidenceScale, plain: float | str) -> Sequence[float]:
    """Its log odds, and whether it is a word."""
    worded = plain in _WORDS
    chance = _WORDS[str(plain)] if worded else float(read_confidence(scale, plain) or 0)
    return math.log((chance + _MARGIN) / (1 - chance + _MARGIN)), worded
