"""Dividing a site's examples, with each group whole and the same way every time."""

from collections.abc import Iterator

import numpy as np

from caveat.arrays import Integers


def folds(rows: Integers, groups: Integers, count: int) -> Iterator[tuple[Integers, Integers]]:
    """`rows` as the rest and one fold, for each of `count` folds. `groups` has every example's number."""
    places = _shuffled(groups[rows])
    for fold in range(min(count, places.max() + 1)):
        own = places % count == fold
        yield rows[~own], rows[own]


def portion(rows: Integers, groups: Integers, most: int) -> tuple[Integers, Integers]:
    """Whole groups of `most` examples at most together, or else the smallest group; and the other rows."""
    places = _shuffled(groups[rows])
    sizes = np.bincount(places)
    taken = []
    for place, size in enumerate(sizes.tolist()):
        if size <= most:
            taken.append(place)
            most -= size
    own = np.isin(places, taken or sizes.argmin())
    return rows[own], rows[~own]


def _shuffled(groups: Integers) -> Integers:
    """The groups numbered from 0 in random order, since a file is often sorted by time or by label."""
    names, places = np.unique(groups, return_inverse=True)
    return np.random.default_rng(0).permutation(len(names))[places]
