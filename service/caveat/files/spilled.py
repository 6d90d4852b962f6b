"""A text that was split at its commas, and runs on into columns that have no name."""

import re
import sys
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise

from caveat.errors import CaveatError
from caveat.files.cell_text import as_text
from caveat.files.sheets import Cells, Sheet
from caveat.inputs.cells import quoted, read_text

# What a data frame calls a column with a blank header.
_UNNAMED = re.compile(r"|Unnamed: \d+")


def with_texts_joined(sheet: Sheet, header_at: int, wanted: Collection[str], file: str) -> Sheet:
    """The sheet without the unnamed columns that follow a column of texts, or else end a table with one."""
    header = sheet.top[header_at]
    names = [read_text(cell) or "" for cell in header]
    named = [at for at, name in enumerate(names) if name in wanted or not _UNNAMED.fullmatch(name)]
    # From a named column to the next, where unnamed ones lie between them.
    if not (spans := {at: end for at, end in pairwise([*named, len(names)]) if end > at + 1}):
        return sheet
    sample = [cells for cells in sheet.sample(header_at + 1) if len(cells) > named[-1]]
    texts = [at for at in named if _are_texts([cells[at] for cells in sample])]
    own = next((at for at in texts if at in spans), named[-1])
    # A column that every row fills is one of its own.
    if (
        not texts
        or own not in spans
        or all(any(map(read_text, cells[own + 1 : own + 2])) for cells in sample)
    ):
        return sheet
    end = spans[own] if own < named[-1] else sys.maxsize
    read = sheet.rows_after
    if (
        sheet.separator
        and sheet.first_number
        and next(read(header_at, strict=False, keep_spaces=True)) == header
    ):
        read = partial(read, keep_spaces=True)

    def joined(cells: Cells) -> Cells:
        pieces = ["" if cell is None else as_text(cell) for cell in cells[own:end]]
        while len(pieces) > 1 and (cells == header or not pieces[-1].strip()):
            pieces.pop()
        text = [(sheet.separator or ",").join(pieces)] if pieces[1:] else cells[own : own + 1]
        return [*cells[:own], *text, *cells[end:]]

    def rows(skip: int) -> Iterator[Cells]:
        for number, cells in enumerate(read(skip), skip + sheet.first_number):
            if cells != header and any(map(read_text, cells[own + 1 : end])):
                if own not in texts:
                    raise CaveatError(
                        f"{file}, row {number}: has cells in columns with no name. If {quoted(names[texts[-1]])} "
                        "was split at its commas, put it in quotation marks; otherwise name those columns"
                    )
                if not any("runs on" in note for note in sheet.notes):
                    sheet.notes.append(
                        f"{quoted(names[own])} runs on into columns with no name, first in row {number}, and is "
                        "joined again; if those cells are not part of it, name their columns"
                    )
            yield joined(cells)

    return replace(sheet, top=list(map(joined, sheet.top)), rows_after=rows)


def _are_texts(cells: Cells) -> bool:
    """Whether most differ from each other, and have several words."""
    return 2 * len({cell for cell in cells if isinstance(cell, str) and len(cell.split()) > 1}) > len(cells)
