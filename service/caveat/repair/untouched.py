"""The inputs that a change did not touch, as far as a table's features show them.

Each function gives groups of cases, each with its description. No description holds a recorded value.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import scipy

from caveat.arrays import Flags
from caveat.bundle.schema import Feature
from caveat.repair.trial import Check

_FEWEST, _BLOCK = 15, 30
# In standard errors, for the best of a few hundred groups.
_CONCENTRATED = 3.7
# A kind of input that has been absent for this many cases has stopped coming.
_PATIENCE = 150


def spared(check: Check, rows: Sequence[Any], features: Sequence[Feature]) -> tuple[str, Flags] | None:
    """Where the misses of a broken promise fall on a minority of the cases `rows`, the majority."""
    misses, best, found = check.outcomes.misses, _CONCENTRATED, None
    for name, group in _groups(rows, features):
        own = group[check.rows]
        if (
            not max(_FEWEST, len(own) / 2) <= own.sum() < len(own)
            or misses[own].mean() > 1.5 * check.limits[0]
        ):
            continue
        error = misses.std() * math.sqrt(1 / own.sum() + 1 / (~own).sum())
        if (gap := (misses[~own].mean() - misses[own].mean()) / max(error, 1e-12)) > best:
            best, found = gap, (name, group)
    return found


def absent(
    earlier: Sequence[Any], recent: Sequence[Any], features: Sequence[Feature]
) -> tuple[str, Flags] | None:
    """A group of the `earlier` cases that came all the time, and of which the `recent` ones say nothing."""
    if len(recent) > _PATIENCE or (blocks := len(earlier) // _BLOCK) < 3:
        return None
    best, found = 1e-5, None
    for name, group in _groups([*earlier, *recent], features, len(earlier)):
        before, count = group[: len(earlier)], group[len(earlier) :].sum()
        steady = min(block.mean() for block in np.array_split(before, blocks)) > before.mean() / 4
        chance = scipy.special.bdtr(count, len(recent), before.mean())
        if steady and count < len(recent) * before.mean() / 5 and chance < best:
            best, found = chance, (name, before)
    return found


def _groups(
    rows: Sequence[Any], features: Sequence[Feature], first: int | None = None
) -> Iterator[tuple[str, Flags]]:
    """Numbers are cut at the quartiles of the `first` so many rows."""
    for feature in features:
        name, values = f'"{feature.name}"', np.array([row[feature.name] for row in rows], object)
        if feature.type == "number":
            known = np.array([value for value in values[:first] if value is not None], float)
            for cut in np.unique(np.quantile(known, [0.25, 0.5, 0.75])) if len(known) else ():
                yield f"a low {name}", values.astype(float) <= cut
                yield f"a high {name}", values.astype(float) > cut
        choices = getattr(feature, "categories", (True, False) if feature.type == "boolean" else ())
        for choice in filter(set(values.tolist()).__contains__, choices):
            yield f'{name} = "{choice}"', values == choice
            yield f'{name} other than "{choice}"', values != choice
        if choices:
            yield f"a usual {name}", np.array([value in choices for value in values], bool)
