"""Which of two models is better on the same examples, and whether that is more than luck."""

from dataclasses import dataclass

import numpy as np
import scipy

from caveat import wording
from caveat.arrays import Floats, Integers
from caveat.bundle.manifest import ModelSpec
from caveat.errors import CaveatError
from caveat.evaluation import Assessment

_SIGNIFICANCE = 0.05


@dataclass(frozen=True)
class Difference:
    """Of a loss, so that lower is better."""

    first: float
    second: float
    low: float
    high: float
    """The 95% interval of the second's less the first's."""
    p_value: float

    @property
    def better(self) -> int | None:
        """0 or 1, or None where it may be luck."""
        return int(self.second < self.first) if self.p_value < _SIGNIFICANCE else None


def require_comparable(first: ModelSpec, second: ModelSpec) -> None:
    asked = [
        (spec.task, spec.input.kind, [target.name for target in spec.targets]) for spec in (first, second)
    ]
    if asked[0] != asked[1]:
        raise CaveatError("the two models must have the same task, kind of input and targets")


def differences(first: Assessment, second: Assessment) -> dict[str, Difference]:
    """The first loss decides. It is a proper score, so a model cannot win by being too sure or too vague."""
    ours, theirs = first.losses, second.losses
    return {name: paired(ours[name], theirs[name], first.answers.groups) for name in ours}


def paired(first: Floats, second: Floats, groups: Integers) -> Difference:
    """Student's test of the differences, with those of one group taken together."""
    known = ~np.isnan(first + second)
    gaps, (_, places) = (second - first)[known], np.unique(groups[known], return_inverse=True)
    means, mean, count = (
        (float(first[known].mean()), float(second[known].mean())),
        float(gaps.mean()),
        places.max() + 1,
    )
    if count < 2:
        raise CaveatError("a comparison needs two or more independent examples")
    error = np.linalg.norm(np.bincount(places, gaps - mean)) * np.sqrt(count / (count - 1)) / len(gaps)
    # A gap that is only rounding is no evidence, however steady it is.
    error = max(error, 1e-6 * max(map(abs, means)), 1e-300)
    reach = float(scipy.special.stdtrit(count - 1, 1 - _SIGNIFICANCE / 2) * error)
    return Difference(
        *means, mean - reach, mean + reach, float(2 * scipy.special.stdtr(count - 1, -abs(mean) / error))
    )


def summary(
    names: tuple[str, str], assessments: tuple[Assessment, Assessment], found: dict[str, Difference]
) -> str:
    loss, decisive = next(iter(found.items()))
    count, chance = (
        f"{len(assessments[0].examples):,}",
        f"p = {decisive.p_value:.2g}" if decisive.p_value > 1e-6 else "p < 0.000001",
    )
    if decisive.better is None:
        said = f"Neither is clearly better: on these {count} examples the difference in {loss} may be luck ({chance})."
    else:
        better = names[decisive.better]
        said = f"{better} is better, by more than luck: its {loss} is lower on these {count} examples ({chance})."
    number = wording.number
    rows = [
        (name, number(d.first), number(d.second), f"{number(d.low, 2)} to {number(d.high, 2)}")
        for name, d in found.items()
    ]
    for key in [key for key in ("coverage", "false_alarms") if key in assessments[0].metrics]:
        rows.append(
            (
                wording.FIGURES[key][0],
                wording.percent(assessments[0].metrics[key]),
                wording.percent(assessments[1].metrics[key]),
                "",
            )
        )
    return wording.page([said], [("", *names, "second less first (95%)"), *rows])
