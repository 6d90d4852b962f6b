"""Rows that a table model should reject."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from caveat.arrays import Floats
from caveat.bundle.schema import TableInput
from caveat.errors import CaveatError
from caveat.inputs import TableEncoder
from caveat.inputs.columns import feature_columns
from caveat.progress import say


@dataclass(frozen=True)
class Outliers:
    rows: Floats
    """(M, D), encoded."""
    columns: list[int]
    """Those to tell them by. Outliers are mostly found after training, so a date would give them all away."""


def encode_outliers(rows: Sequence[Any], schema: TableInput, passing: Sequence[int]) -> Outliers | None:
    """None where none has anything to teach. `passing` are the columns that move with time."""
    columns = [
        at
        for feature, own in zip(schema.features, feature_columns(schema), strict=True)
        for at in range(own.start, own.stop)
        if feature.type != "date" and at not in passing
    ]
    if not columns:
        raise CaveatError("--outliers needs a feature that is not a date and does not move with time")
    batch = TableEncoder(schema).encode(rows)
    unseen = np.array(batch.unseen)
    known = f"; {unseen.sum():,} hold a new category or a missing value, and are flagged anyway"
    say(f"read {len(batch):,} outliers{known * bool(unseen.any())}")
    return None if unseen.all() else Outliers(batch.tensor[~unseen], columns)
