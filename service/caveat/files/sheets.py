"""A file as grids of cells, before anything is known of headers or types."""

import csv
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from caveat.errors import CaveatError
from caveat.files.cell_text import as_text
from caveat.files.delimited import Delimited
from caveat.files.json_records import JSON_SUFFIXES, json_records
from caveat.files.reading import Reading
from caveat.inputs.cells import read_text

WORKBOOK_SUFFIXES = frozenset({".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"})
PARQUET_SUFFIXES = frozenset({".parquet", ".pq"})
TABLE_SUFFIXES = WORKBOOK_SUFFIXES | PARQUET_SUFFIXES | {".csv", ".tsv", ".tab", ".txt"}
# The tab is first, and so wins a tie: in a file of one column a comma is a decimal mark.
SEPARATORS = "\t,;|"
HEADER_WITHIN = 100

Cells = Sequence[Any]


@dataclass(frozen=True)
class Sheet:
    """A workbook's sheet, a Parquet or JSON file, or a text file as one of the separators would split it."""

    top: list[Cells]
    """The first rows, among which is the header."""
    rows_after: Callable[..., Iterator[Cells]]
    """Reads the file anew, past that many rows. With a `separator`, it is `Delimited.rows`."""
    name: str = ""
    separator: str = ""
    first_number: int = 1
    """What a person calls the first row. It is 0 where the names are in no row of the file, as in Parquet."""
    laid_out: bool = True
    """Whether an empty row is there for the eye. In Parquet a row of nulls is a record like any other."""
    notes: list[str] = field(default_factory=list)
    """What was read one way, and could have been meant in another."""

    def sample(self, skip: int) -> list[Cells]:
        """The first rows below a header."""
        return self.top[skip:] or list(islice(self.rows_after(skip), HEADER_WITHIN))


def sheets(path: Path, reading: Reading) -> list[Sheet]:
    if path.exists() and not path.is_file():
        what = "a folder" if path.is_dir() else "not a file"
        raise CaveatError(
            f"{path} is {what}, and this model takes a table: a CSV, Excel, Parquet or JSON Lines file"
        )
    suffix, top = path.suffix.lower(), (reading.header_row or 0) + HEADER_WITHIN
    if suffix in WORKBOOK_SUFFIXES:
        return _workbook(path, reading.sheet, top)
    if suffix in PARQUET_SUFFIXES:
        return [
            Sheet(list(islice(_parquet(path, 0), 1)), partial(_parquet, path), first_number=0, laid_out=False)
        ]
    if suffix in JSON_SUFFIXES:
        return [_json(path, reading.encoding)]
    splits = [Delimited(path, reading.encoding, separator).with_its_quoting() for separator in SEPARATORS]
    return [
        Sheet(
            list(islice(each.rows(0, strict=False), top)),
            each.rows,
            separator=each.separator,
            notes=each.notes,
        )
        for each in splits
    ]


def with_names(path: Path, candidates: list[Sheet], reading: Reading) -> Sheet:
    """The sheet whose rows have as many cells as `--columns` has names, below a header of those."""
    names = next(csv.reader([reading.columns or ""], skipinitialspace=True))
    if reading.header_row or not candidates or candidates[0].first_number == 0:
        raise CaveatError(f"--columns is for a table with no header, and {path} has one or is empty")
    # Empty cells at the end of a row do not count.
    widths = [
        Counter(
            len(cells) if any(map(read_text, cells[len(names) :])) else min(len(cells), len(names))
            for cells in sheet.top
            if any(map(read_text, cells))
        )
        for sheet in candidates
    ]
    fitting = [
        (count[len(names)], -at) for at, count in enumerate(widths) if 2 * count[len(names)] > count.total()
    ]
    if not fitting:
        usual = max((count.most_common(1)[0][0] for count in widths if count), default=0)
        raise CaveatError(f"--columns has {len(names)} name(s), but the rows of {path} have {usual} cell(s)")
    sheet = candidates[-max(fitting)[1]]
    if sheet.name and len(fitting) > 1:
        raise CaveatError(f"{path}: several sheets have {len(names)} columns; choose one with --sheet")
    return replace(
        sheet, top=[names], rows_after=lambda skip, **how: sheet.rows_after(skip - 1, **how), first_number=0
    )


def _json(path: Path, encoding: str | None) -> Sheet:
    """Each key of any record is a column. A bare string is a text, and what is nested stays JSON."""
    records, _ = json_records(path, encoding)

    def objects() -> Iterator[tuple[int, dict[str, Any]]]:
        for number, place, value, problem in records():
            if problem or not isinstance(value, dict | str):
                raise CaveatError(
                    f"{path}, {place}: {problem or 'must be an object with a key for each column'}"
                )
            yield number, value if isinstance(value, dict) else {"text": value}

    def rows(skip: int) -> Iterator[Cells]:
        last = 0
        for number, record in objects():
            yield from [()] * (number - last - 1)  # Empty lines, so that a row's number is its line's.
            yield [
                as_text(cell) if isinstance(cell := record.get(name), list | dict) else cell for name in names
            ]
            last = number

    names = list(dict.fromkeys(name for _, record in objects() for name in record))
    return Sheet([names], rows, first_number=0)


def _workbook(path: Path, only: str | None, top: int) -> list[Sheet]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with path.open("rb") as file:
            workbook = CalamineWorkbook.from_filelike(file)
        names = [name for name in workbook.sheet_names if not only or name.casefold() == only.casefold()]
        grids = {name: workbook.get_sheet_by_name(name) for name in names}
    except CalamineError as error:
        raise CaveatError(f"{path} is not a workbook that can be read: {error}") from None
    if only and not names:
        raise CaveatError(f'{path} has no sheet "{only}"; it has {", ".join(workbook.sheet_names)}')

    def rows(name: str, skip: int) -> Iterator[Cells]:
        return islice(grids[name].iter_rows(), skip, None)

    return [
        Sheet(list(islice(rows(name, 0), top)), partial(rows, name), name)
        for name in names
        if grids[name].height
    ]


def _parquet(path: Path, skip: int) -> Iterator[Cells]:
    import pyarrow.parquet

    try:
        with path.open("rb") as file:
            parquet = pyarrow.parquet.ParquetFile(file)
            if not skip:
                yield parquet.schema_arrow.names
            for batch in parquet.iter_batches(4096, use_threads=False):
                yield from zip(*map(_python_cells, batch.columns), strict=True)
    except (pyarrow.ArrowException, ValueError, OverflowError) as error:
        raise CaveatError(f"{path} is not a Parquet file that can be read: {error}") from None


def _python_cells(column: Any) -> list[Any]:
    """Python's times hold no nanoseconds and no year past 9999. As text, such a timestamp loses nothing."""
    import pyarrow as pa

    try:
        return list(column.to_pylist())
    except (ValueError, OverflowError):
        if pa.types.is_timestamp(column.type):
            return [text and text.replace(" ", "T") for text in column.cast(pa.string()).to_pylist()]
        return list(column.cast(_in_microseconds(column.type), safe=False).to_pylist())


def _in_microseconds(kind: Any) -> Any:
    import pyarrow as pa

    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_in_microseconds(field.type)) for field in kind])
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.large_list(_in_microseconds(kind.value_type))
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz)
    return {pa.time64("ns"): pa.time64("us"), pa.duration("ns"): pa.duration("us")}.get(kind, kind)
