"""What a user can say about a file that does not speak for itself."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from functools import reduce, wraps
from pathlib import Path
from typing import Any, TextIO

import click

from caveat.bundle.schema import DateOrder, DecimalMark, MissingValue
from caveat.errors import CaveatError
from caveat.inputs.cells import quoted


@dataclass(frozen=True)
class Reading:
    decimal: DecimalMark | None = None
    dates: DateOrder | None = None
    encoding: str | None = None
    sheet: str | None = None
    header_row: int | None = None
    columns: str | None = None
    """The names for a file with no header, separated by commas."""
    missing: tuple[str, ...] = ()
    """Each is VALUE or COLUMN=VALUE."""

    def missing_values(self, spelled: Callable[[str], str]) -> tuple[MissingValue, ...]:
        """`spelled` gives a column's own name for the one that was typed."""
        found = []
        for given in self.missing:
            column, _, value = given.rpartition("=")
            if not value.strip():
                raise CaveatError(
                    f"--missing {quoted(given)} names no value; an empty cell is always missing"
                )
            found.append(MissingValue(value=value.strip(), column=spelled(column) if column else None))
        return tuple(found)


@contextmanager
def open_text(path: Path, encoding: str | None = None, errors: str = "strict") -> Iterator[TextIO]:
    """UTF-8, 16 or 32, as the first bytes show. Any other encoding is named, since a guess could misread."""
    with path.open("rb") as start:
        detected = json.detect_encoding(start.read(4))
    try:
        with path.open(encoding=encoding or detected, errors=errors, newline="") as file:
            yield file
    except LookupError:
        raise CaveatError(f'--encoding "{encoding}" is not known; try cp1252 or utf-16') from None
    except UnicodeError:
        raise CaveatError(
            f'{path} is not {encoding or "utf-8"} text. Save it as "CSV UTF-8", .xlsx or .parquet, or name its '
            "encoding: Excel on Windows in western countries writes --encoding cp1252"
        ) from None


_OPTIONS = [
    click.option(
        "--decimal",
        type=click.Choice(["point", "comma"]),
        help="A table's decimal mark, where 1,234 could be read both ways.",
    ),
    click.option(
        "--dates",
        type=click.Choice(["day-first", "month-first", "year-first"]),
        help="The order in a table's dates, where 01/02/24 could be read in several ways.",
    ),
    click.option("--encoding", help="The encoding of a text file that is not Unicode, such as cp1252."),
    click.option("--sheet", help="The sheet to read, where several in a workbook have the columns."),
    click.option(
        "--header-row", type=click.IntRange(1), metavar="N", help="The row that names a table's columns."
    ),
    click.option("--columns", metavar="A,B,...", help="Names for the columns of a table that has no header."),
    click.option(
        "--missing",
        metavar="[COLUMN=]VALUE",
        multiple=True,
        help='A value that means "missing", such as -200. Can be repeated.',
    ),
]


def reading_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the flags of a command that reads tables, and hands them over as one argument, `reading`."""

    @wraps(command)
    def with_reading(**given: Any) -> Any:
        reading = Reading(**{field.name: given.pop(field.name) for field in fields(Reading)})
        return command(reading=reading, **given)

    return reduce(lambda inner, option: option(inner), reversed(_OPTIONS), with_reading)
