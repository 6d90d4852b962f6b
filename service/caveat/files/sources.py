"""What every kind of input file is read into."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, TypeVar

T = TypeVar("T")
ColumnReader = Callable[[Sequence[str]], list[Any]]


@dataclass
class Part:
    """Some inputs in a row. Each sequence has one entry for each."""

    cells: dict[str, Sequence[Any]]
    """The file's own columns."""
    inputs: Sequence[Any]
    errors: Sequence[str | None]
    """Where reading already failed, and the input is not to be scored."""


@dataclass
class Source:
    name: str
    """The path as the user gave it."""
    count: int
    kinds: dict[str, set[type]]
    """Each column, in order, with the types of its cells once they have been through `readers`."""
    parts: Callable[[int], Iterator[Part]]
    """Takes the most inputs that a part may hold."""
    readers: dict[str, ColumnReader] = field(default_factory=dict)
    """For cells that are not yet of their type, as a text file's numbers. Only formats with types use them."""
    declared: dict[str, Any] = field(default_factory=dict)
    """A Parquet file's own Arrow types."""
    options: dict[str, Any] = field(default_factory=dict)
    """Those of a request's body."""
    skipped: list[str] = field(default_factory=list)
    """What gets no row in the output, such as "2 file(s) that are not images"."""
    notes: list[str] = field(default_factory=list)
    """What else the user should know of the reading. Complete once the parts have been read."""


def batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    rest = iter(items)
    return iter(lambda: list(islice(rest, size)), [])


def kinds_of(cells: Sequence[Any]) -> set[type]:
    """A whole number that a float cannot hold, such as a long id, counts as text, which loses no digit."""
    kinds: set[type] = set(map(type, cells)) - {type(None)}
    if int in kinds and any(type(cell) is int and abs(cell) > 2**53 for cell in cells):
        kinds.add(str)
    return kinds
