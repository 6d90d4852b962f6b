"""What a target can be, going by the values that it has had."""

import numpy as np

from caveat.arrays import Floats

# This share of the rows at the very end of the range, and this many, mark a floor or a cap.
_PILED_SHARE, _PILED_ROWS = 0.02, 5


def limits(values: Floats) -> tuple[float | None, float | None]:
    """The least and the most. A wrong limit costs coverage, and a missing one only looks odd, so they are few:

    a value at which rows pile up, zero for a target of one sign, and 1 for shares that come close to it.
    """
    least, most = float(values.min()), float(values.max())

    def piled(end: float) -> bool:
        return bool((values == end).sum() >= max(_PILED_ROWS, _PILED_SHARE * len(values)))

    return (
        least if piled(least) else 0.0 if least >= 0 else None,
        most if piled(most) else 0.0 if most <= 0 else 1.0 if least >= 0 and 0.9 < most <= 1 else None,
    )


def winsorised(values: Floats) -> Floats:
    """(N, T) with NaN for a gap. A wild cell is pulled in to twice as far out as the farthest few lie.

    A long tail keeps nearly all of its sum, while one slip of a finger cannot rule a mean.
    """
    middle = np.nanmedian(values, axis=0)
    distances = np.sort(np.nan_to_num(np.abs(values - middle)), axis=0)
    reach = 2 * distances[-max(3, len(values) // 500)]
    reach = np.where(reach > 0, reach, np.inf)
    kept: Floats = values.clip(middle - reach, middle + reach)
    return kept
