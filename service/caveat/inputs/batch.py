"""Inputs that have been checked and encoded, so that nothing after this can fail for one of them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from caveat.arrays import Array


@dataclass(slots=True)
class Batch:
    tensor: Array
    """float32 (N, D) for rows; uint8 (N, H, W, C) for images."""
    unseen: list[bool]
    """Whether each input holds a category that training never saw."""
    sizes: list[tuple[int, int]]
    """The height and width of each upright image; empty for rows."""

    def __len__(self) -> int:
        return len(self.unseen)

    def __getitem__(self, span: slice) -> "Batch":
        return Batch(self.tensor[span], self.unseen[span], self.sizes[span])

    @staticmethod
    def join(batches: Sequence["Batch"]) -> "Batch":
        if len(batches) == 1:
            return batches[0]
        return Batch(
            np.concatenate([batch.tensor for batch in batches]),
            [flag for batch in batches for flag in batch.unseen],
            [size for batch in batches for size in batch.sizes],
        )
