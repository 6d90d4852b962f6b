"""A text that was split at its commas, and runs on into columns that have no name."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial

from caveat.errors import CaveatError
from caveat.files.cell_text import as_text
from caveat.files.sheets import Cells, Sheet
from caveat.inputs.cells import quoted, read_text

# What a data frame calls a column with a blank header.
_UNNAMED = re.compile(r"|Unnamed: \d+")


def with_texts_joined(sheet: Sheet, header_at: int, wanted: Collection[str], file: str) -> Sheet:
    """The sheet without the unnamed columns at its end, where those follow a column of texts."""
    header = sheet.top[header_at]
    names = [read_text(cell) or "" for cell in header]
    last = max(
        (at for at, name in enumerate(names) if name in wanted or not _UNNAMED.fullmatch(name)), default=-1
    )
    if last in (-1, len(names) - 1):
        return sheet
    sample = [cells for cells in sheet.sample(header_at + 1) if len(cells) > last]
    texts = [at for at in range(last + 1) if _are_texts([cells[at] for cells in sample])]
    # A column that every row fills is one of its own.
    if not texts or all(any(map(read_text, cells[last + 1 : last + 2])) for cells in sample):
        return sheet
    read = sheet.rows_after
    if (
        sheet.separator
        and sheet.first_number
        and next(read(header_at, strict=False, keep_spaces=True)) == header
    ):
        read = partial(read, keep_spaces=True)

    def joined(cells: Cells) -> Cells:
        end = max((at for at, cell in enumerate(cells) if read_text(cell)), default=0)
        if end <= last or cells == header:
            return cells[: last + 1]
        pieces = ["" if cell is None else as_text(cell) for cell in cells[last : end + 1]]
        return [*cells[:last], (sheet.separator or ",").join(pieces)]

    def rows(skip: int) -> Iterator[Cells]:
        for number, cells in enumerate(read(skip), skip + sheet.first_number):
            if cells != header and any(map(read_text, cells[last + 1 :])):
                if last not in texts:
                    raise CaveatError(
                        f"{file}, row {number}: has cells in columns with no name. If {quoted(names[texts[-1]])} "
                        "was split at its commas, put it in quotation marks; otherwise name those columns"
                    )
                if not any("runs on" in note for note in sheet.notes):
                    sheet.notes.append(
                        f"{quoted(names[last])} runs on into columns with no name, first in row {number}, and is "
                        "joined again; if those cells are no part of it, name their columns"
                    )
            yield joined(cells)

    return replace(sheet, top=list(map(joined, sheet.top)), rows_after=rows)


def _are_texts(cells: Cells) -> bool:
    """Whether most differ from each other, and have several words."""
    return 2 * len({cell for cell in cells if isinstance(cell, str) and len(cell.split()) > 1}) > len(cells)
