"""Arrays from a file, refused unless they have the right shape and values."""

import numpy as np

from caveat.arrays import Array


def checked_numbers(named: dict[str, Array], name: str, *shape: int | None, gaps: bool = False) -> Array:
    """None in `shape` is any length. With `gaps`, some of the numbers may be NaN."""
    if name not in named:
        raise ValueError(f'the array "{name}" is absent')
    array = named[name]
    known = array[~np.isnan(array)] if gaps and array.dtype.kind == "f" else array
    if (
        array.ndim != len(shape)
        or not known.size
        or array.dtype.kind not in "fiu"
        or not np.isfinite(known).all()
    ):
        raise ValueError(f'"{name}" must be a {len(shape)}-dimensional array of finite numbers')
    if any(wanted not in (None, found) for wanted, found in zip(shape, array.shape, strict=True)):
        raise ValueError(f'"{name}" has the shape {array.shape}, which does not suit the rest')
    return array


def checked_positions(named: dict[str, Array], name: str, count: int, among: int, what: str) -> Array:
    array = checked_numbers(named, name, count)
    if not np.isin(array, range(among)).all():
        raise ValueError(f'"{name}" must name {what} for each example')
    return array.astype(int)
