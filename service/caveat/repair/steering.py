"""Coverage in a world that keeps moving, where each repair is a little behind.

Both functions take a repaired version's (N, 2) outcomes, oldest first: each miss, and the share that was promised.
The constants were chosen on simulated steps, ramps, seasons and random walks.
"""

from caveat.arrays import Floats
from caveat.promises.live import evidence

# Far less evidence than an alarm takes: a needless repair costs only its own time.
_HINT = 3.0
_STEP, _LEAST_FACTOR = 0.05, 0.25


def sagging(outcomes: Floats) -> bool:
    return bool(evidence(*outcomes.T)[:, -1].max() > _HINT)


def steered(miss_factor: float, outcomes: Floats) -> float:
    """The next version's, by adaptive conformal inference (Gibbs and Candès, 2021), but never above 1."""
    for miss, promised in outcomes.tolist():
        miss_factor = min(max(miss_factor + _STEP * (promised - miss), _LEAST_FACTOR), 1)
    return round(miss_factor, 3)
