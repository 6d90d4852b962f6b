"""`--reference` and `--context`: the columns that go into a server's record beside each input."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from caveat.errors import CaveatError, InputError
from caveat.files.cell_text import as_text
from caveat.files.header import name_key
from caveat.files.sources import Part, Source
from caveat.inputs.cells import is_missing, quoted, read_text, whole_form
from caveat.progress import some
from caveat.record.entries import read_context, read_reference

# A spreadsheet saves a long number so, and then many rows have the same one.
_ROUNDED = re.compile(r"\d[.,]\d+[eE]\+\d+")


@dataclass(frozen=True)
class RecordedColumns:
    reference: str | None = None
    context: Sequence[str] = ()

    def spelled_as(self, source: Source) -> "RecordedColumns":
        """Raises if the source lacks one of them."""

        def find(name: str) -> str:
            alike = [column for column in source.kinds if name_key(column) == name_key(name)]
            if name not in alike and len(alike) != 1 and source.count:
                columns = some(map(quoted, source.kinds), 30)
                raise CaveatError(f"{source.name} has no column {quoted(name)}; its columns are {columns}")
            return name if name in alike or not alike else alike[0]

        return RecordedColumns(self.reference and find(self.reference), list(map(find, self.context)))

    def read(self, part: Part, at: int) -> dict[str, Any]:
        """One input's entry in each of a request's lists. Raises `InputError`."""
        entries: dict[str, Any] = {}
        try:
            if name := self.reference:
                entries["references"] = _reference(part.cells[name][at])
            if self.context:
                name = ", ".join(self.context)
                cells = {column: _plain(part.cells[column][at]) for column in self.context}
                read_context(filled := {column: cell for column, cell in cells.items() if cell is not None})
                entries["context"] = filled or None
        except InputError as error:
            raise InputError(f"column {quoted(name)}: {error.reason}") from None
        return entries


def _reference(cell: Any) -> str | None:
    """A data frame writes 1001 as 1001.0 once its column has a gap."""
    if is_missing(cell):
        return None
    if _ROUNDED.fullmatch(text := read_text(cell) or ""):
        raise InputError(f"{quoted(text)} has lost its last digits: save the column as text")
    return read_reference(whole_form(text))


def _plain(cell: Any) -> Any:
    if cell is None or cell != cell or cell == "":
        return None
    return (
        cell
        if isinstance(cell, str | int | float) and not (type(cell) is int and abs(cell) > 2**53)
        else as_text(cell)
    )
