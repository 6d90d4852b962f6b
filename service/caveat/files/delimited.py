"""A text file's rows, split at one separator."""

import csv
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from caveat.errors import CaveatError
from caveat.files.reading import open_text

# The csv module's own limit, of 131,072 characters, is less than a web page or a log in one cell.
_LONGEST_CELL = 2**26


class QuoteError(CaveatError):
    """A quotation mark is never closed, or has text after it."""


@dataclass(frozen=True)
class Delimited:
    path: Path
    encoding: str | None
    separator: str
    quoted: bool = True
    """Whether quotation marks enclose cells. If not, they are part of the text."""
    notes: list[str] = field(default_factory=list)

    def rows(self, skip: int, strict: bool = True, keep_spaces: bool = False) -> Iterator[list[str]]:
        """Strict below the header, where a stray quote would otherwise swallow the rows after it."""
        number, line = skip, 0
        csv.field_size_limit(_LONGEST_CELL)

        form: dict[str, Any] = {"skipinitialspace": not keep_spaces}
        form["quoting"] = csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE
        try:
            with open_text(self.path, self.encoding) as file:
                # A named encoding, such as utf-8, leaves a byte-order mark in.
                lines = chain([file.readline().removeprefix("\ufeff")], file)
                split = partial(csv.reader, lines, delimiter=self.separator, **form)
                list(islice(split(), skip))
                for number, cells in enumerate(reader := split(strict=strict), skip + 1):
                    if reader.line_num > line + 2 and strict and not self.notes:
                        self._note_swallowed(number, cells)
                    line = reader.line_num
                    yield cells
        except csv.Error as error:
            if strict:
                raise QuoteError(
                    f"{self.path}, row {number + 1}: {error}; look for a stray quotation mark"
                ) from None

    def with_its_quoting(self) -> "Delimited":
        """Spreadsheets put quotation marks around a TSV's cells, and most other programs do not.

        The marks are text if the rows are at least as regular that way, and the other way loses or breaks some.
        """
        if self.separator != "\t":
            return self
        with open_text(self.path, self.encoding) as file:
            start = file.read(2**16)
            is_csv = "\t" not in start and self.path.suffix.lower() == ".csv"
            if is_csv or not any('"' in line for line in chain([start], file)):
                return self
        plain = replace(self, quoted=False, notes=[])
        as_text = plain._widths()
        one_column = as_text.most_common(1)[0][0] == 1
        try:
            as_marks = replace(self, notes=[])._widths()
            if one_column or as_marks == as_text or _misfits(as_marks) < _misfits(as_text):
                return self
        except QuoteError:
            pass
        plain.notes.append("its quotation marks do not enclose cells, so they are read as part of the text")
        return plain

    def _widths(self) -> Counter[int]:
        return Counter(len(cells) for cells in self.rows(0) if cells)

    def _note_swallowed(self, number: int, cells: list[str]) -> None:
        """Two stray marks make a valid cell of all the rows between them."""
        for cell in cells:
            _, *lines = cell.splitlines() or [""]
            if len(lines) > 1 and all(line.count(self.separator) >= len(cells) - 1 for line in lines[:-1]):
                self.notes.append(
                    f"row {number} has a quoted cell of {len(lines) + 1:,} lines. If those are rows of their own, "
                    "look for a stray quotation mark"
                )


def _misfits(widths: Counter[int]) -> int:
    return widths.total() - max(widths.values())
