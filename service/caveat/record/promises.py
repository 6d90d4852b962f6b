"""The promises of the version in service, held to the audited truths as they arrive."""

import threading
from itertools import chain, islice
from typing import Literal, get_args

import numpy as np
from pydantic import BaseModel, Field

from caveat.arrays import Floats
from caveat.engine.predictor import Predictor
from caveat.promises.live import broken_since, tolerances
from caveat.record.database import Record
from caveat.record.entries import Audit
from caveat.record.outcomes import Outcome, Promise, outcomes
from caveat.record.reading import audit_of, audited_truths, get_answer

# How many of the latest truths count, which bounds memory and a replica's start. A photo must be answered again.
_MOST_TRUTHS, _MOST_PHOTOS = 10_000, 300
_FEWEST_TO_HOLD = 30


class Measured(BaseModel):
    observed: float
    examples: int


class Standing(BaseModel):
    promised: float | None = Field(description="The mean of what the examples' requests were promised")
    observed: float | None
    examples: int
    status: Literal["holds", "broken", "unknown"] = "unknown"
    since_break: Measured | None = Field(
        None, description="Of the examples from where a break seems to begin"
    )


class LivePromises(BaseModel):
    model: str
    version: str
    coverage: Standing
    false_alarms: Standing
    accepted_error: Standing
    audited: int = Field(description="This version's audited answers")
    unlabelled: int = Field(description="Those of them that have no truth yet")
    warnings: list[str]

    def standings(self) -> dict[Promise, Standing]:
        return {promise: getattr(self, promise) for promise in get_args(Promise)}


class Auditor:
    """Follows one version. Each look reads only the truths that are new. Safe to share between threads."""

    def __init__(self, record: Record, predictor: Predictor, model: str | None = None) -> None:
        self._record, self._predictor, self._model = record, predictor, model or predictor.bundle.name
        self._photos = predictor.manifest.task == "depth"
        self._outcomes: dict[tuple[str, int], dict[Promise, Outcome]] = {}
        """By the answer's id and the truth's arrival, in order of arrival."""
        self._columns: dict[Promise, Floats] = {}
        self._audit: Audit | None = None
        self._lock = threading.Lock()
        self.latest: LivePromises | None = None
        self.truths_read = 0
        """Corrections too. It never falls, as the record's own counts do when old answers leave."""

    def look(self) -> LivePromises:
        with self._lock:
            audit = audit_of(self._record, self._model, self._predictor.bundle.version)
            if self.latest is None or audit != self._audit:
                if self._read(again=self._audit is None or audit.corrections != self._audit.corrections):
                    self._columns = self._in_order()
                self._audit, self.latest = audit, self._judge(audit)
            return self.latest

    def coverage_outcomes(self) -> Floats:
        """(N, 2) at the last look, oldest first: each miss, and the promised share. No rows for an unfair sample."""
        with self._lock:
            fair = self._audit is not None and not labelling_lean(self._audit)
            return self._columns["coverage"] if fair else np.zeros((0, 2))

    def _read(self, again: bool) -> bool:
        """Returns whether anything has changed."""
        most, known = _MOST_PHOTOS if self._photos else _MOST_TRUTHS, self._outcomes
        after = 0 if again or not known else next(reversed(known))[1]
        found = {}
        for answer in audited_truths(
            self._record, self._model, self._predictor.bundle.version, after, last=most
        ):
            if (key := (answer.id, answer.arrival or 0)) not in known:
                whole = get_answer(self._record, answer.id) if self._photos else answer
                found[key] = outcomes(self._predictor, whole) if whole else {}
                self.truths_read += 1
            else:
                found[key] = known[key]
        self._outcomes = known = found if again else known | found
        for key in list(islice(known, max(len(known) - most, 0))):
            del known[key]
        return again or bool(found)

    def _in_order(self) -> dict[Promise, Floats]:
        """Of the answers' times. Truths arrive in an order of people's choosing, such as the worst first."""
        ordered = [self._outcomes[key] for key in sorted(self._outcomes)]
        return {
            promise: np.fromiter(
                chain.from_iterable([each[promise] for each in ordered if promise in each]), float
            ).reshape(-1, 2)
            for promise in get_args(Promise)
        }

    def _judge(self, audit: Audit) -> LivePromises:
        usual, promises = self._predictor.default_options, self._predictor.promises
        answers = promises.answers
        # Near copies calibrate little better than one of them.
        worth = 1 if answers is None else len(np.unique(answers.groups)) / len(answers)
        ranked, lean = len(promises.false_alarms.scores), labelling_lean(audit)
        coverage = _standing(
            self._columns["coverage"],
            1 - usual.confidence,
            round(worth * promises.coverage.examples),
            lean,
            True,
        )
        warnings = _warnings(audit, lean)
        if self._photos and coverage.examples < len(self._columns["false_alarms"]):
            warnings.append("coverage cannot be judged for photos that the record did not keep")
        return LivePromises(
            model=self._model,
            version=self._predictor.bundle.version,
            coverage=coverage,
            false_alarms=_standing(
                self._columns["false_alarms"], usual.false_alarm_rate, round(worth * ranked), lean
            ),
            accepted_error=_standing(self._columns["accepted_error"], usual.max_error, None, 0),
            audited=sum(audit.labelled.values()) + sum(audit.unlabelled.values()),
            unlabelled=sum(audit.unlabelled.values()),
            warnings=warnings,
        )


def _standing(
    found: Floats, usual: float | None, calibrated: int | None, lean: int, hits: bool = False
) -> Standing:
    """`found` is (N, 2), of `Outcome`s. With `hits`, the figures are of the share that is not missed."""

    def shown(share: float) -> float:
        return round(1 - share if hits else share, 6)

    if not len(found):
        return Standing(promised=usual and shown(usual), observed=None, examples=0)
    misses, promised = found.T
    start = broken_since(misses, tolerances(misses, promised, calibrated))
    standing = Standing(promised=shown(promised.mean()), observed=shown(misses.mean()), examples=len(misses))
    # Truths that lean one way can show only the opposite.
    if start is None:
        standing.status = "holds" if len(misses) >= _FEWEST_TO_HOLD and lean >= 0 else "unknown"
    else:
        standing.status = "broken" if lean <= 0 else "unknown"
        standing.since_break = Measured(observed=shown(misses[start:].mean()), examples=len(misses) - start)
    return standing


def labelled_shares(audit: Audit) -> dict[str, float]:
    return {
        verdict: labelled / total
        for verdict, labelled in audit.labelled.items()
        if (total := labelled + audit.unlabelled[verdict])
    }


def labelling_lean(audit: Audit) -> int:
    """1 where the `accept` answers lack their truth more often than the rest, −1 where less often, else 0."""
    have, lack = audit.labelled["accept"], audit.unlabelled["accept"]
    others_have, others_lack = sum(audit.labelled.values()) - have, sum(audit.unlabelled.values()) - lack
    if not (have + others_have and have + lack and others_have + others_lack):
        return 0
    own, others = have / (have + lack), others_have / (others_have + others_lack)
    total, labelled = have + lack + others_have + others_lack, have + others_have
    variance = (
        labelled * (total - labelled) / total**2 * (1 / (have + lack) + 1 / (others_have + others_lack))
    )
    if min(own, others) > 0.7 * max(own, others) or abs(own - others) < 3 * variance**0.5:
        return 0
    return 1 if own < others else -1


def _warnings(audit: Audit, lean: int) -> list[str]:
    lacking, warnings = sum(audit.unlabelled.values()), []
    if lacking > 0.2 * (audited := lacking + sum(audit.labelled.values())):
        warnings.append(
            f"{lacking:,} of the {audited:,} audited answers have no truth yet, and may differ from the rest"
        )
    if lean:
        shares = ", ".join(f"{share:.0%} of `{verdict}`" for verdict, share in labelled_shares(audit).items())
        warnings.append(f"the audited answers with a truth are no fair sample: {shares} have one")
    return warnings
