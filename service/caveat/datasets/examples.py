"""Labelled data in the form that the served model takes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, overload

from caveat.arrays import Array, Integers
from caveat.lens import PhotoSize


class Lazy(Sequence[Any]):
    """Items that are made when they are read, so that a folder need not fit in memory."""

    def __init__(self, keys: Sequence[Any], make: Callable[[Any], Any]) -> None:
        self._keys, self._make = keys, make

    def __len__(self) -> int:
        return len(self._keys)

    @overload
    def __getitem__(self, at: int) -> Any: ...
    @overload
    def __getitem__(self, at: slice) -> "Lazy": ...
    def __getitem__(self, at: int | slice) -> Any:
        return Lazy(self._keys[at], self._make) if isinstance(at, slice) else self._make(self._keys[at])


@dataclass(frozen=True)
class Examples:
    inputs: Sequence[Any]
    """What `Predictor.prepare` takes: rows, paths, Pillow images or arrays."""
    truths: Sequence[Any]
    """Labels; numbers; a sequence of numbers each, NaN where missing; or maps in metres, 0 for no reading."""
    names: Sequence[str]
    """How a person finds each one: a file's name, or "row 12"."""
    groups: Integers | None = None
    """Examples with one number are near copies, and stay on one side of every split."""
    outputs: Sequence[dict[str, Array] | None] | None = None
    """What the graph gives for those that a recipe has already run it on, to spare a slow graph a second run."""
    sizes: Sequence[PhotoSize] | None = None
    """Of depth photos, with the lens that each is known or said to have."""

    def __len__(self) -> int:
        return len(self.inputs)

    def take(self, rows: Integers | Sequence[int]) -> "Examples":
        keys = [int(row) for row in rows]
        inputs, truths, names = (
            Lazy(keys, column.__getitem__) for column in (self.inputs, self.truths, self.names)
        )
        groups = None if self.groups is None else self.groups[keys]
        outputs = None if self.outputs is None else Lazy(keys, self.outputs.__getitem__)
        sizes = None if self.sizes is None else [self.sizes[key] for key in keys]
        return Examples(inputs, truths, names, groups, outputs, sizes)

    def chunks(self, size: int) -> Iterator["Examples"]:
        for start in range(0, len(self), size):
            yield self.take(range(start, min(start + size, len(self))))


def codes(values: Sequence[Any]) -> list[int]:
    """A number for each different value, in the order in which they first occur."""
    places: dict[Any, int] = {}
    return [places.setdefault(value, len(places)) for value in values]
