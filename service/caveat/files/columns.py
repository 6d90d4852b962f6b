"""A table's columns as values, for training and for a model that exists."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

from caveat.bundle.schema import LONGEST_TEXT, DateOrder, DecimalMark, Feature
from caveat.errors import InputError
from caveat.files.notation import century_start, date_orders, decimal_marks
from caveat.files.table import Table
from caveat.inputs.cells import CellError, read_boolean, read_number, read_text
from caveat.inputs.dates import read_date
from caveat.inputs.features import LARGEST_NUMBER, category_reader, cell_encoder, first_year, largest_number
from caveat.inputs.text import read_text_cell, read_text_input


@dataclass(frozen=True)
class CellReader:
    read: Callable[[Any], Any]
    decimal: DecimalMark | None = None
    order: DateOrder | None = None
    largest: float = LARGEST_NUMBER

    def column(self, cells: Sequence[Any]) -> tuple[list[Any], dict[int, str]]:
        """The values as a request holds them, and by its position what is wrong with each cell that has none."""
        values, problems, read, largest = [], {}, self.read, self.largest
        for at, cell in enumerate(cells):
            try:
                if type(value := read(cell)) is float and abs(value) > largest:
                    raise CellError(cell, f"is beyond ±{largest:.1e}")
            except CellError as error:
                value, problems[at] = None, str(error)
            except InputError as error:
                value, problems[at] = None, error.reason
            values.append(value)
        return values, problems


def cell_readers(table: Table, columns: Mapping[int, Feature | str]) -> dict[int, CellReader]:
    """By each column's position. It comes with a model's feature, or for training with the name of its type."""
    types = {at: given if isinstance(given, str) else given.type for at, given in columns.items()}
    marks = decimal_marks(
        table, {at: getattr(columns[at], "decimal", None) for at in types if types[at] == "number"}
    )
    orders = date_orders(
        table, {at: getattr(columns[at], "order", None) for at in types if types[at] == "date"}
    )
    readers = {}
    for at, given in columns.items():
        feature = None if isinstance(given, str) else given
        read: Callable[[Any], Any] = read_boolean if types[at] == "boolean" else read_text
        if at in marks:
            read = partial(read_number, marks[at])
        elif at in orders:
            start = (
                first_year(feature)
                if feature and feature.type == "date"
                else century_start(table, at, orders[at])
            )
            read = _remembering(partial(read_date, orders[at], start))
        elif feature and feature.type == "category":
            read = _remembering(partial(_read_category, category_reader(feature)))
        elif types[at] in ("text", "answer", "confidence"):
            read = cell_encoder(feature)[1] if feature else partial(read_text_cell, LONGEST_TEXT)
        if is_marked := table.missing_test(at):
            read = partial(_unless, _remembering(is_marked), read)
        largest = largest_number(feature) if feature else LARGEST_NUMBER
        readers[at] = CellReader(read, marks.get(at), orders.get(at), largest)
    return readers


def text_reader(max_characters: int) -> CellReader:
    return CellReader(lambda cell: read_text_input(cell_as_text(cell), max_characters))


def cell_as_text(cell: Any) -> str:
    """A text is kept as it is written, as in a request. A workbook's or Parquet's other cells become text."""
    return cell if isinstance(cell, str) else read_text(cell) or ""


def _read_category(known: Callable[[str], str | None], cell: Any) -> str | None:
    return None if (text := read_text(cell)) is None else known(text)


def _unless(is_marked: Callable[[Any], bool], read: Callable[[Any], Any], cell: Any) -> Any:
    return None if is_marked(cell) else read(cell)


def _remembering(read: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """For cells that repeat, and are slow to read."""
    cached = lru_cache(maxsize=2**14)(read)
    return lambda cell: cached(cell) if type(cell) is str and len(cell) < 100 else read(cell)
