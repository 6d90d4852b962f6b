"""Coverage in a world that keeps moving, where each repair is a little behind.

Both functions take a repaired version's outcomes, oldest first.
The constants were chosen on simulated steps, ramps, seasons and random walks.
"""

from caveat.promises.base import Outcomes
from caveat.promises.live import evidence

# Far less evidence than an alarm takes: a needless repair costs only its own time.
_HINT = 3.0
_STEP, _LEAST_FACTOR = 0.05, 0.25


def sagging(outcomes: Outcomes) -> bool:
    return bool(evidence(outcomes.misses, outcomes.promised)[:, -1].max() > _HINT)


def steered(miss_factor: float, outcomes: Outcomes) -> float:
    """The next version's, by adaptive conformal inference (Gibbs and Candès, 2021), but never above 1."""
    for miss, promised in zip(outcomes.misses.tolist(), outcomes.promised.tolist(), strict=True):
        miss_factor = min(max(miss_factor + _STEP * (promised - miss), _LEAST_FACTOR), 1)
    return round(miss_factor, 3)
