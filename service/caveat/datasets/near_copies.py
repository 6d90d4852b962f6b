"""Finding images that are nearly the same: saved twice, resized, recompressed, or frames of one burst."""

import numpy as np
import scipy

from caveat.arrays import Integers, Pixels

# As a share of the distance between two of the images taken at random. What all of them have in common,
# such as a fixed camera's background, thus makes none a copy of another.
_NEAR = 0.1
_ROUNDS, _BITS, _WINDOW = 8, 24, 4


def copy_groups(thumbnails: Pixels) -> Integers:
    """For thumbnails [N, P], the row of the first image that a chain of near copies links each one to.

    Random hyperplanes sort like images next to each other, so the time grows as N log N and not as N².
    A pair at the very edge of "near" can be missed.
    """
    random = np.random.default_rng(0)
    points = thumbnails - thumbnails.mean(axis=0, dtype=np.float32)
    # Two images at random are, on average, twice the total variance apart.
    limit = _NEAR**2 * 2 * np.einsum("np,np->n", points, points).mean()
    pairs = []
    for _ in range(_ROUNDS):
        planes = random.standard_normal((points.shape[1], _BITS + 1), np.float32)
        heights = points @ planes
        order = np.lexsort((heights[:, -1], (heights[:, :-1] > 0) @ (1 << np.arange(_BITS))))
        ordered = points[order]
        for step in range(1, _WINDOW + 1):
            gaps = ordered[step:] - ordered[:-step]
            near = np.flatnonzero(np.einsum("np,np->n", gaps, gaps) <= limit)
            pairs.append(np.c_[order[near], order[near + step]])
    return linked_groups(len(points), np.concatenate(pairs))


def linked_groups(count: int, pairs: Integers) -> Integers:
    """For each of `count` rows, the first row that a chain of `pairs` (P, 2) links it to."""
    links = scipy.sparse.coo_array((np.ones(len(pairs)), (pairs[:, 0], pairs[:, 1])), (count, count))
    groups = scipy.sparse.csgraph.connected_components(links, directed=False)[1]
    firsts: Integers = np.unique(groups, return_index=True)[1][groups]
    return firsts
