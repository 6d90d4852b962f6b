"""When two spellings are one category or label."""

import hashlib
import re
import unicodedata
from collections.abc import Callable, Hashable, Iterable
from functools import cached_property
from typing import Any

from caveat.bundle.schema import MissingValue
from caveat.inputs.cells import LONGEST_VALUE, number_readings, read_text

# No more digits than a float tells apart. "1E3" and "(1)" may be codes of their own.
_PLAIN_NUMBER = re.compile(r"[-−]?(?:[.,]?[0-9]){1,15} ?%?")
_CLOCK = re.compile(r"([01]?\d|2[0-3])(?::([0-5]\d)(?::([0-5]\d))?|\.([0-5]\d)\.([0-5]\d)) ?([ap]m)?", re.I)
_PLAIN_PUNCTUATION = str.maketrans("‘’“”–—_", "''\"\"-- ")


def category_key(text: str) -> str:
    """Spellings that differ only in letter case or spacing are one category."""
    return " ".join(text.split()).casefold()


def category_digests(feature: str, text: str) -> set[str]:
    """Two spellings of one category share a digest, as "3" and "3.0" do."""
    key = category_key(unicodedata.normalize("NFC", text))
    return {
        hashlib.blake2b(ascii((feature, str(form))).encode(), digest_size=12).hexdigest()
        for form in list(_values(key)) or [key]
    }


def lookalike_key(text: str) -> str:
    """The same for what a reader would take for one, as "road", "road." and "ｒｏａｄ". They stay apart."""
    letters = unicodedata.normalize("NFKD", text)
    plain = "".join(
        letter for letter in letters if letter.isprintable() and not unicodedata.combining(letter)
    )
    return category_key(plain.translate(_PLAIN_PUNCTUATION).strip(" .,;:!*'\""))


def time_of_day(text: str) -> str | None:
    """As 18:00:00, from that, 18.00.00, 18:00 or 6:00 PM."""
    if not (parts := _CLOCK.fullmatch(text)):
        return None
    hour = int(parts[1]) % 12 + 12 * (parts[6].lower() == "pm") if parts[6] else int(parts[1])
    return f"{hour:02}:{parts[2] or parts[4]}:{parts[3] or parts[5] or '00'}"


class Categories:
    """The categories of a feature, or a model's labels, to be found by any spelling."""

    def __init__(self, names: Iterable[str]) -> None:
        self._exact = {name: name for name in names}
        self._names = {category_key(name): name for name in self._exact} | self._exact
        self._most_words = max(2, *(len(name.split()) for name in self._exact))
        self._longest = max(LONGEST_VALUE, 2 * max(map(len, self._exact)))
        self._by_value: dict[Hashable, set[str]] = {}
        for name in self._exact:
            for value in _values(name):
                self._by_value.setdefault(value, set()).add(name)

    def find(self, text: str) -> str | None:
        """Workbooks and data frames turn 01067 into 1067 and 3 into 3.0, so a value will do where one fits."""
        if (name := self._names.get(text)) is not None:
            return name
        # Split whole, a body of short words would take thirty times its size.
        if len(text.split(maxsplit=self._most_words)) > self._most_words:
            return None
        key = category_key(unicodedata.normalize("NFC", text))
        if (name := self._names.get(key)) is not None or not self._by_value:
            return name
        fitting = {name for value in _values(key) for name in self._by_value.get(value, ())}
        return fitting.pop() if len(fitting) == 1 else None

    def like(self, text: str) -> str | None:
        """For a text that `find` does not know, the category that may have been meant."""
        if len(text) > self._longest:
            return None
        fitting = (name for value in _values(text) for name in self._by_value.get(value, ()))
        return self._lookalikes.get(lookalike_key(text)) or min(fitting, default=None)

    @cached_property
    def _lookalikes(self) -> dict[str, str]:
        return {lookalike_key(name): name for name in self._exact}


def missing_test(missing_values: Iterable[MissingValue], column: str) -> Callable[[Any], bool] | None:
    """Whether a cell of this column is one of the values that stand for none. None where it has no such value."""
    marks = [Categories([each.value]) for each in missing_values if each.column in (None, column)]

    def is_marked(cell: Any) -> bool:
        text = (
            cell if isinstance(cell, str) else "" if isinstance(cell, list | dict) else read_text(cell) or ""
        )
        return any(mark.find(text) is not None for mark in marks)

    return is_marked if marks else None


def _values(text: str) -> Iterable[Hashable]:
    if clock := time_of_day(text):
        return [clock]
    return number_readings(text).values() if _PLAIN_NUMBER.fullmatch(text) else []
