"""Finding images that are nearly the same: saved twice, resized, recompressed, or frames of one burst."""

import numpy as np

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
    firsts = list(range(len(points)))

    def first(row: int) -> int:
        while firsts[row] != row:
            firsts[row] = row = firsts[firsts[row]]
        return row

    for _ in range(_ROUNDS):
        planes = random.standard_normal((points.shape[1], _BITS + 1), np.float32)
        heights = points @ planes
        order = np.lexsort((heights[:, -1], (heights[:, :-1] > 0) @ (1 << np.arange(_BITS))))
        ordered = points[order]
        for step in range(1, _WINDOW + 1):
            gaps = ordered[step:] - ordered[:-step]
            near = np.flatnonzero(np.einsum("np,np->n", gaps, gaps) <= limit)
            for one, other in zip(order[near].tolist(), order[near + step].tolist(), strict=True):
                low, high = sorted((first(one), first(other)))
                firsts[high] = low
    return np.array([first(row) for row in range(len(points))])
