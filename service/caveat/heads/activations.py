"""From a network's raw outputs to positive numbers, without overflow or underflow to zero."""

import numpy as np

from caveat.arrays import Floats

# Far from the data raw outputs run away. Within ±40 every product and ratio of them is finite in float64.
RAW_LIMIT = 40.0


def clamp(raw: Floats, limit: float = RAW_LIMIT) -> Floats:
    """In float64."""
    return raw.clip(-limit, limit).astype(np.float64, copy=False)


def softplus(raw: Floats) -> Floats:
    """log(1 + eˣ), never zero. Several times faster than `np.logaddexp`, which is not vectorised."""
    curved: Floats = np.log1p(np.exp(clamp(raw)))
    return np.maximum(curved, raw, out=curved)
