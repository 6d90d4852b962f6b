"""How far a measured share can be from the true one, and whether it contradicts a promise."""

import sys
from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import scipy  # Its parts load on first use, and a client never uses them.

from caveat.arrays import Array, Integers
from caveat.promises.base import NO_PART, TOTAL, Outcomes, Part, Promise

# A sound bundle is called broken about this often, for each promise.
SIGNIFICANCE = 0.01
# However evenly photos are covered, one photo's pixels count as no more independent trials than this.
_MOST_TRIALS = 50
# Where chance alone can leave a share this far short, the examples cannot confirm a promise.
_TOO_VAGUE = 0.2

Status = Literal["holds", "too few", "in doubt", "broken"]


@dataclass(frozen=True)
class Share:
    value: float
    examples: int
    trials: float
    """How many independent yes-or-no trials would measure it as well."""

    @property
    def bounds(self) -> tuple[float, float]:
        """The 95% interval of Clopper and Pearson."""
        hits, misses = self.value * self.trials, (1 - self.value) * self.trials
        low = scipy.special.betaincinv(hits, misses + 1, 0.025) if hits else 0
        high = scipy.special.betaincinv(hits + 1, misses, 0.975) if misses else 1
        return float(low), float(high)


@dataclass(frozen=True)
class Check:
    """A share that is promised to be at least `promise`."""

    promise: float
    found: Share
    lowest: float
    """What chance, in the calibration data and in these examples, can bring it down to."""

    @property
    def holds(self) -> bool:
        """Not shown to be broken."""
        return self.found.value >= self.lowest - 1e-12

    @property
    def status(self) -> Status:
        if not self.holds:
            return "broken"
        if self.promise - self.lowest > _TOO_VAGUE and self.found.bounds[1] >= self.promise:
            return "too few"
        # A small calibration set makes much plausible. That is no comfort to whoever has this very bundle.
        excess = (1 - self.found.value) / (1 - self.promise) - 1e-9
        shown = excess > 1.25 and self.found.bounds[1] < self.promise
        return "in doubt" if shown or excess > 2 else "holds"


def measure_share(outcomes: Array, groups: Integers, owners: Integers | None = None) -> Share:
    """The mean of `outcomes`, each from 0 to 1, where those of one group rise and fall together.

    Several outcomes of one example (a photo's pixels) have the same number in `owners`. The effective number
    of trials is Korn and Graubard's (1998): p(1 − p) over the variance of the mean that the groups show.
    """
    examples = len(outcomes) if owners is None else len(np.unique(owners))
    value = float(outcomes.mean())
    _, places = np.unique(groups, return_inverse=True)
    count = int(places.max()) + 1
    binary = owners is None and np.isin(outcomes, (0, 1)).all()
    if count == 1 or value in (0, 1) or (binary and count == examples):
        return Share(value, examples, count)
    variance = np.square(np.bincount(places, outcomes - value)).sum() / len(outcomes) ** 2
    variance *= (
        count / (count - 1) * (scipy.special.stdtrit(count - 1, 0.975) / scipy.special.ndtri(0.975)) ** 2
    )
    most = examples if binary else _MOST_TRIALS * examples
    return Share(value, examples, float(np.clip(value * (1 - value) / max(variance, 1e-300), count, most)))


def check_outcomes(promise: Promise[Any], outcomes: Outcomes, groups: Integers) -> dict[Part, Check]:
    """Of the share that is not missed, in the total and in each part that has an example."""
    parts = list(outcomes.parts())
    alike = Counter(part.label == NO_PART for part, _ in parts if part != TOTAL)
    return {
        part: check_rows(
            outcomes[rows],
            groups[rows],
            promise.calibrated(part),
            1 if part == TOTAL else alike[part.label == NO_PART],
        )
        for part, rows in parts
    }


def check_rows(outcomes: Outcomes, groups: Integers, calibrated: int, comparisons: int = 1) -> Check:
    """A promise for nine draws in ten already allows for the draw of its `calibrated` examples."""
    allowed_for = calibrated if calibrated and outcomes.on_average.any() else sys.maxsize
    promised = round(1 - float(outcomes.promised.mean()), 12)
    return check_share(promised, measure_share(1 - outcomes.misses, groups), allowed_for, comparisons)


def check_share(promise: float, found: Share, calibrated: int, comparisons: int = 1) -> Check:
    """Beside the lowest share that a bundle which keeps `promise` plausibly shows on these examples.

    One bundle's true share is a draw from a Beta distribution that its `calibrated` examples set, so the
    count of hits is beta-binomial. The calibration examples are taken to be grouped as these are.
    """
    trials = max(round(found.trials), 1)
    weight = min(calibrated * found.trials / found.examples + 1, 1e9)
    a, b, hits, betaln = promise * weight, (1 - promise) * weight, np.arange(trials + 1), scipy.special.betaln
    # Not scipy.stats.betabinom: importing it takes longer than evaluating a table does.
    log_choices = -np.log1p(trials) - betaln(hits + 1, trials - hits + 1)
    chances = np.exp(log_choices + betaln(hits + a, trials - hits + b) - betaln(a, b))
    lowest = int(np.searchsorted(chances.cumsum(), SIGNIFICANCE / comparisons)) / trials
    return Check(promise, found, min(lowest, promise))
