"""A table in a file: its header, found by the names that it must hold, and the rows below it."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from caveat.bundle.schema import MissingValue
from caveat.errors import CaveatError, InputError
from caveat.files.header import find_header, name_key, second_headers
from caveat.files.reading import Reading
from caveat.files.sheets import Cells, sheets, with_names
from caveat.files.spilled import with_texts_joined
from caveat.inputs.categories import missing_test
from caveat.inputs.cells import CellError, quoted, read_text

_RULE = re.compile(r"[-=_*:+\s]*")


class Row(NamedTuple):
    number: int
    """As a spreadsheet numbers it."""
    cells: Cells
    """One for each column."""
    error: str | None = None
    """Set where the file's row had too few or too many cells."""


class Table:
    """Holds no rows of a text or Parquet file: each call of `rows` reads it anew.

    The sheet, separator and header row are those that show the most of the `wanted` names.
    """

    def __init__(
        self,
        path: Path,
        wanted: Sequence[str],
        reading: Reading | None = None,
        missing_values: Sequence[MissingValue] = (),
    ) -> None:
        self.path, self.reading, self._wanted = path, reading or Reading(), wanted
        found = sheets(path, self.reading)
        if self.reading.columns is not None:
            found = [with_names(path, found, self.reading)]
        sheet, self._header_at = find_header(path, found, wanted, self.reading.header_row)
        self.sheet = with_texts_joined(sheet, self._header_at, wanted, str(path))
        self._header = self.sheet.top[self._header_at]
        names = [read_text(cell) for cell in self._header]
        while self.sheet.separator and not names[-1]:
            names.pop()
        self.columns = [name or f"column {at}" for at, name in enumerate(names, 1)]
        self.unnamed = {at for at, name in enumerate(names) if not name}
        self.header_number = self._header_at + self.sheet.first_number
        self.skipped: dict[str, list[int]] = {}
        """The numbers of the rows that were left out, by the reason, once `rows` has run to its end."""
        self.notes = self.sheet.notes
        name, count = Counter(self.columns).most_common(1)[0]
        if count > 1:
            raise CaveatError(f"{path}: {count} columns are named {quoted(name)}; give each its own name")
        stated = self.reading.missing_values(lambda name: self.columns[self.find(name)])
        self.missing_values = (*missing_values, *stated)
        below = enumerate(self.sheet.top[self._header_at + 1 :], self.header_number + 1)
        first = {number: cells for number, cells in below if not self._layout(cells)}
        self._second_headers = list(first)[: second_headers(list(first.values()))]
        self._note_block_above()

    def find(self, name: str) -> int:
        """The position of the column with this name, or else with another spelling of it."""
        if name in self.columns:
            return self.columns.index(name)
        found = [at for at, column in enumerate(self.columns) if name_key(column) == name_key(name)]
        if len(found) == 1:
            return found[0]
        if found:
            both = " and ".join(quoted(self.columns[at]) for at in found)
            raise CaveatError(f"{self.path}: both {both} could be the column {quoted(name)}; rename one")
        listed = ", ".join(map(quoted, self.columns[:30])) + (", ..." if len(self.columns) > 30 else "")
        headless = self.sheet.first_number and not any(map(self.has, self._wanted))
        advice = ". If it has no header, name its columns with --columns A,B,..." if headless else ""
        raise CaveatError(
            f"{self.path} has no column {quoted(name)}; its header seems to be {listed}{advice}"
        )

    def has(self, name: str) -> bool:
        return name_key(name) in map(name_key, self.columns)

    def cell_reader(self, column: int, read: Callable[[Any], Any]) -> Callable[[Row], Any]:
        """Reads a row's cell, or raises with its place. A value that stands for none gives None."""
        is_marked = self.missing_test(column)

        def read_cell(row: Row) -> Any:
            try:
                return None if is_marked and is_marked(row.cells[column]) else read(row.cells[column])
            except (CellError, InputError) as error:
                raise CaveatError(f"{self.path}, {self.place(row.number, column)}: {error}") from None

        return read_cell

    def place(self, number: int, column: int) -> str:
        return f"row {number}, column {quoted(self.columns[column])}"

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def missing_test(self, column: int) -> Callable[[Any], bool] | None:
        """Whether a cell of the column is one of the values that stand for none, if it has any such."""
        key = name_key(self.columns[column])
        own = [each for each in self.missing_values if each.column is None or name_key(each.column) == key]
        return missing_test([MissingValue(value=each.value) for each in own], key)

    def rows(self) -> Iterator[Row]:
        width, skipped = len(self.columns), dict[str, list[int]]()
        for number, cells in enumerate(self.sheet.rows_after(self._header_at + 1), self.header_number + 1):
            if self.sheet.laid_out and (reason := self._layout(cells)):
                skipped.setdefault(reason, []).append(number)
            elif number in self._second_headers:
                skipped.setdefault("units or a second header", []).append(number)
            elif len(cells) == width:
                yield Row(number, cells)
            elif len(cells) > width and not any(map(read_text, cells[width:])):
                yield Row(number, cells[:width])
            else:
                error = f"row {number}: has {len(cells)} cells, but the header has {width}"
                if width < len(cells) <= len(self._header):
                    at = next(at for at in range(width, len(cells)) if read_text(cells[at]))
                    error = f"row {number}: has {quoted(cells[at])} in column {at + 1}, which has no name"
                yield Row(number, [*cells, *[""] * width][:width], error)
        self.skipped |= skipped

    def _note_block_above(self) -> None:
        """A few rows, a gap, and the header again over many: a summary, or two files that were joined."""
        below = self.sheet.top[self._header_at + 1 :]
        copies = [at for at, cells in enumerate(below) if cells == self._header]
        if len(copies) == 1 and 1 < copies[0] < len(below) / 4 and not self.reading.header_row:
            number = self.header_number + 1 + copies[0]
            self.note(
                f"the header comes again in row {number}. The rows above that are read as data; "
                f"if they are a summary, pass --header-row {number}"
            )

    def _layout(self, cells: Cells) -> str | None:
        """Why a row is only there for the eye."""
        if cells == self._header:
            return "a copy of the header"
        for cell in cells:
            if not isinstance(cell, str) or not _RULE.fullmatch(cell):
                return None
        return "a ruled line" if any(map(read_text, cells)) else "empty"
