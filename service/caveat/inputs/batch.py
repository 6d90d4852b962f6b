"""Inputs that have been checked and encoded, so that nothing after this can fail for one of them."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from caveat.arrays import Array
from caveat.lens import PhotoSize

INPUT = "input"
NO_TOKEN = -1


class Layout(NamedTuple):
    """One input's part of an array that the graph takes."""

    shape: tuple[int, ...]
    dtype: type
    ragged: bool = False
    """Its rows end in `NO_TOKEN`s, which the graph never sees: it takes (N, L) for any L, and has no mask."""


class UnseenValue(NamedTuple):
    """A cell of a kind that training never saw, which makes its row unfamiliar."""

    feature: str
    kind: Literal["new_category", "missing"]
    like: str | None = None
    """The known category that a new one resembles, as "road" for "road."."""


@dataclass(slots=True)
class Batch:
    """Plain data, which can go to another process."""

    arrays: dict[str, Array]
    """By the names of the graph's inputs. Each has a row for each input."""
    unseen_values: list[tuple[UnseenValue, ...]]
    """Each input's, in the order of the features; empty for an ordinary one."""
    sizes: list[PhotoSize]
    """The height and width of each upright image; empty for rows."""
    truncated: list[bool] = field(default_factory=list)
    """Whether each text lost its end; empty for a model that reads no text."""
    answers: list[str] = field(default_factory=list)
    """For a judge, the outside model's answer to each input."""

    @property
    def tensor(self) -> Array:
        """The main array: (N, D) for rows, uint8 (N, H, W, C) for images, int32 (N, max_tokens) for texts."""
        return self.arrays[INPUT]

    @property
    def unseen(self) -> list[bool]:
        """Whether each input holds any."""
        return list(map(bool, self.unseen_values))

    def __len__(self) -> int:
        return len(self.unseen_values)

    def __getitem__(self, span: slice) -> "Batch":
        arrays = {name: array[span] for name, array in self.arrays.items()}
        return Batch(
            arrays, self.unseen_values[span], self.sizes[span], self.truncated[span], self.answers[span]
        )

    @staticmethod
    def join(batches: Sequence["Batch"]) -> "Batch":
        if len(batches) == 1:
            return batches[0]
        return Batch(
            {name: np.concatenate([batch.arrays[name] for batch in batches]) for name in batches[0].arrays},
            [values for batch in batches for values in batch.unseen_values],
            [size for batch in batches for size in batch.sizes],
            [cut for batch in batches for cut in batch.truncated],
            [answer for batch in batches for answer in batch.answers],
        )


class Encoder(ABC):
    """Turns one kind of input into a batch."""

    shape: tuple[int, ...]
    """Of one input in the main array."""
    dtype: type
    width: int | None = None
    """How many of the main array's columns an OOD distance may read, if not all."""
    decodes_files = False
    """Whether a small input can take long to decode, mostly outside the interpreter lock."""

    @property
    def layouts(self) -> dict[str, Layout]:
        """Of each of a batch's arrays."""
        return {INPUT: Layout(self.shape, self.dtype)}

    @abstractmethod
    def encode(self, inputs: Iterable[Any]) -> Batch:
        """Raises an `InputError` with the index of the first input that cannot be answered."""
