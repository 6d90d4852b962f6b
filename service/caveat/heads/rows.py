"""Dataclasses of arrays that can be sliced and joined as one."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from caveat.arrays import Array


class Rows:
    """A dataclass whose arrays, and those of any `Rows` or dict inside it, each have a row for each input."""

    def __getitem__(self, rows: Array | slice) -> Self:
        return type(self)(**_taken(vars(self), rows))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(**joined([vars(part) for part in parts]))


def joined(parts: Sequence[Any]) -> Any:
    """Arrays, `Rows`, or dicts of either, one after the other."""
    if isinstance(first := parts[0], dict):
        return {name: joined([part[name] for part in parts]) for name in first}
    if isinstance(first, Rows):
        return first.join(parts)
    return None if first is None else np.concatenate(parts)


def _taken(values: Any, rows: Array | slice) -> Any:
    if isinstance(values, dict):
        return {name: _taken(own, rows) for name, own in values.items()}
    return None if values is None else values[rows]
