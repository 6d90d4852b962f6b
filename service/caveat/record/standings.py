"""How each promise stands, as `GET /models/{name}/promises` says it."""

from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from caveat.promises.base import TOTAL, Outcomes, Part, Promise
from caveat.promises.checks import Share
from caveat.promises.live import ALARM, PART_ALARM, broken_since, tolerances

FEWEST_TO_HOLD = 30
_FAR_SHORT = 1.5


class Measured(BaseModel):
    observed: float
    examples: int


class _Standing(BaseModel):
    promised: float | None = Field(description="The mean level that the audited requests were promised")
    observed: float | None
    examples: int = Field(description="The number of audited cases. A case that was sent again counts once")
    status: Literal["holds", "broken", "unknown"] = "unknown"
    since_break: Measured | None = Field(
        None, description="The same figures since the break seems to have begun"
    )


class PartStanding(_Standing):
    label: str | None = Field(None, exclude_if=lambda label: label is None)
    segment: str | None = Field(None, exclude_if=lambda segment: segment is None)


class Standing(_Standing):
    """A promise is `broken` when any of its parts is."""

    parts: list[PartStanding] = Field(
        [], description="The same fields for each label and segment that has the promise"
    )


class LivePromises(BaseModel):
    """With a `Standing` under each promise's name."""

    model_config = ConfigDict(extra="allow")

    model: str
    version: str
    suspended: list[str] = Field([], description="The broken promises whose answers now go to a person")
    audited: int = Field(description="This version's audited answers")
    unlabelled: int = Field(description="The audited answers that have no truth yet")
    doubtful: int = Field(description="The model's truths that wait for a person to confirm them")
    warnings: list[str]

    def standings(self) -> dict[str, Standing]:
        return {name: value for name, value in self if isinstance(value, Standing)}


def standing_of(
    promise: Promise[Any], outcomes: Outcomes, usual: float | None, bias: int
) -> tuple[Standing, list[Part]]:
    """For outcomes in order of time, with the parts that are broken. `usual` is the default share of misses.

    `bias` is 1 where the sample has too many misses, so that it cannot show a break, and −1 where it has too few.
    """
    answers = promise.answers
    # Near copies calibrate little better than one of them.
    worth, found = len(np.unique(answers.groups)) / len(answers), {}
    unplaced = promise.unplaced(outcomes)
    for part, rows in outcomes.parts():
        own, is_part = outcomes[rows], part != TOTAL
        limits = tolerances(own, round(worth * promise.calibrated(part)), is_part)
        start = broken_since(own.misses, limits, PART_ALARM if is_part else ALARM)
        label, segment = part.names(promise.manifest)
        found[part] = standing = PartStanding(
            promised=_shown(promise, own.promised),
            observed=_shown(promise, own.misses),
            examples=len(rows),
            label=label,
            segment=segment,
        )
        if start is None:
            # A small calibration set excuses much, which is no reason to say that the promise holds.
            misses = outcomes.misses[np.union1d(rows, unplaced)]
            fewest = Share(float(misses.mean()), len(misses), len(misses)).bounds[0]
            sound = len(rows) >= FEWEST_TO_HOLD and bias >= 0 and fewest <= _FAR_SHORT * own.promised.mean()
            standing.status = "holds" if sound else "unknown"
        else:
            standing.status = "broken" if bias <= 0 else "unknown"
            standing.since_break = Measured(
                observed=_shown(promise, own.misses[start:]), examples=len(rows) - start
            )
    if not found:  # Nothing was promised, but the misses may still be known.
        misses = outcomes.misses[~np.isnan(outcomes.misses)]
        observed = _shown(promise, misses) if len(misses) else None
        return Standing(
            promised=usual and _shown(promise, usual), observed=observed, examples=len(misses)
        ), []
    broken = [part for part, standing in found.items() if standing.status == "broken"]
    total = found.pop(TOTAL).model_dump() | ({"status": "broken"} if broken else {})
    return Standing(**total, parts=list(found.values())), broken


def _shown(promise: Promise[Any], misses: Any) -> float:
    return round(promise.shown(float(np.mean(misses))), 6)
