"""Where a series last changed. Only what came after says anything of the world as it is now."""

import numpy as np

from caveat.arrays import Floats

# In standard deviations of the best of all cuts, which an unchanged series passes about once in a thousand.
_CLEAR = 4.2
_SHORTEST = 5


def last_change(series: Floats) -> int:
    """The first row of the (N, S) series after its last clear change, or 0. NaN is a gap.

    What is left is cut again and again. Ranks say whether, as in Mann and Whitney's test, so that no outlier does.
    The values say where, since ranks would pull a cut near the end towards the middle.
    """
    start = 0
    while len(rest := series[start:]) >= 2 * _SHORTEST:
        evidence = [_evidence(_ranks(column)).max() for column in rest.T]
        if max(evidence) < _CLEAR:
            break
        values = rest[:, np.argmax(evidence)]
        start += _SHORTEST + int(_evidence(values.clip(*np.nanquantile(values, [0.02, 0.98]))).argmax())
    return start


def _ranks(values: Floats) -> Floats:
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.where(np.isnan(values), np.nan, (counts.cumsum() - counts / 2)[places])


def _evidence(values: Floats) -> Floats:
    """For each cut with `_SHORTEST` rows on both sides, how far their means differ."""
    known = ~np.isnan(values)
    centred = np.where(known, values - values[known].sum() / max(known.sum(), 1), 0)
    before = np.arange(_SHORTEST, len(values) - _SHORTEST + 1)
    variances = before * (len(values) - before) / (len(values) - 1) * np.square(centred).mean()
    evidence: Floats = np.abs(centred.cumsum()[before - 1]) / np.sqrt(variances + 1e-300)
    return evidence
