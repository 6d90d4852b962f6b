"""The audited cases that a candidate is made from and judged on: those since the data last changed."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from caveat.arrays import Flags
from caveat.bundle.manifest import Manifest
from caveat.calibration.recalibrate import fewest_examples
from caveat.calibration.site import Site
from caveat.datasets.examples import Examples
from caveat.datasets.load import rows_without_unexpected_gaps
from caveat.engine.predictor import Predictor
from caveat.record.examples import Recorded
from caveat.repair.change import last_change
from caveat.repair.far_off import absurd_columns, far_off
from caveat.tasks import task_for

MOST_TRUTHS, _MOST_PHOTOS = 4000, 400
# A change in the inputs alone leaves the older truths true, so it keeps at least this many.
_FEWEST_FOR_NEW_INPUTS = 100
_MOST_EARLIER, _MOST_JUNK = 600, 50


@dataclass(frozen=True)
class Evidence:
    recent: Recorded
    """The distinct cases since the change, oldest first."""
    site: Site
    """Those cases, run through the graph."""
    earlier: Examples
    """The latest cases from before the change."""
    junk: list[Any]
    """Inputs that must stay unfamiliar."""
    flagged: Flags
    """Which of them have a higher OOD score than the default false-alarm rate allows."""
    absurd: str | None
    """The feature, where most recent cases have an absurd value."""
    unusable: Counter[str]
    """The cases since the change that no calibration may take in, by the reason."""

    def __len__(self) -> int:
        return len(self.recent.answers)

    def since(self, row: int) -> "Evidence":
        rows = np.arange(row, len(self))
        recent = self.recent.take(rows.tolist())
        return replace(self, recent=recent, site=self.site.take(rows), flagged=self.flagged[rows])

    def notes(self) -> list[str]:
        return [*self.recent.notes(), *(f"left out {n:,} case(s) {why}" for why, n in self.unusable.items())]


def most_truths(manifest: Manifest) -> int:
    return _MOST_PHOTOS if manifest.has_maps else MOST_TRUTHS


def fewest_truths(found: Recorded, manifest: Manifest) -> int:
    """Enough for the strictest options that callers have lately used, which must not start to be refused."""
    usual = manifest.defaults
    asked = [dict(usual), *(answer.options for answer in found.answers[-500:])]
    most, least = max(each["confidence"] for each in asked), min(each["false_alarm_rate"] for each in asked)
    # Only two thirds of the examples rank the OOD score, unless the default rate needs more of them.
    for_alarms = math.ceil(1.5 / least) + 2 if least < usual.false_alarm_rate else 0
    return max(fewest_examples(usual.model_copy(update={"confidence": most})), for_alarms)


def gather(found: Recorded, predictor: Predictor, reader: Manifest, needed: int) -> Evidence:
    """`predictor` shows where the data changed. `reader` says which gaps and values the candidate can take."""
    site, everyone = Site.observe(predictor, found.examples), np.arange(len(found.answers))
    whole = np.isin(everyone, rows_without_unexpected_gaps(found.examples, reader))
    columns = absurd_columns(found.examples, reader)
    absurd = columns != ""
    # Where the inputs as a whole have turned absurd, a person must decide whether they are real.
    latest = everyone[whole][-needed:]
    feature = Counter(columns[latest]).most_common(1)[0][0] if absurd[latest].sum() >= 0.9 * needed else None

    rows = everyone[whole & (~absurd | bool(feature))]
    moved = last_change(np.log1p(site.answers.ood_scores[rows, None]))
    far = np.isin(everyone, rows[far_off(site.take(rows), predictor, moved)])
    moved_at, rows = (rows[moved] if len(rows) else 0), rows[~far[rows]]

    start = last_change(task_for(predictor.manifest).figures.series(site.answers[rows])) if len(rows) else 0
    if len(rows[start:]) >= needed:
        longest = len(rows) - max(needed, _FEWEST_FOR_NEW_INPUTS)
        start = max(start, min(int(np.searchsorted(rows, moved_at)), longest))
    earlier, rows = rows[:start], rows[start:]

    since = everyone > (earlier[-1] if len(earlier) else -1)
    unusable = {
        "with a missing value where training saw none": ~whole,
        "far from every familiar input": whole & ~np.isin(everyone, rows),
    }
    junk = [*found.foreign.take(np.arange(len(found.foreign))[-_MOST_JUNK:]).inputs]
    junk += [found.examples.inputs[row] for row in everyone[absurd & (not feature)][-_MOST_JUNK:]]
    usual, rate = predictor.promises.answers.ood_scores, predictor.manifest.defaults.false_alarm_rate
    return Evidence(
        found.take(rows.tolist()),
        site.take(rows),
        found.examples.take(earlier[-_MOST_EARLIER:]),
        junk,
        site.answers.ood_scores[rows] > np.nanquantile(usual, 1 - rate, method="higher"),
        feature,
        +Counter({why: int((own & since).sum()) for why, own in unusable.items()}),
    )
