"""One version's answers to the audited cases, under the options that callers use, and the tests made on them."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import orjson
import scipy

from caveat.arrays import Floats, Integers
from caveat.bundle.answers import LabelledAnswers
from caveat.calibration.site import Site
from caveat.datasets.examples import Examples
from caveat.datasets.segments import find_segments
from caveat.engine.predictor import Predictor
from caveat.errors import InputError
from caveat.evaluation.evaluator import Evaluator
from caveat.heads.rows import Rows
from caveat.promises import Promises
from caveat.promises.base import TOTAL, Outcomes, Part, Promise
from caveat.promises.live import broken_since, tolerances
from caveat.record.entries import Answer
from caveat.tasks.fitting import OptionFitter
from caveat.tasks.options import read_options
from caveat.wording import percent

Asked = Sequence[dict[str, Any]]
# Two thirds of the evidence of the live audit, which has to stay quiet all day.
BROKEN = 7.0
_PART_MORE = 2.0


def options_in_use(answers: Sequence[Answer], fitter: OptionFitter) -> Asked:
    """Of the latest requests, the commonest first. A photo's lens is part of its input."""
    used = Counter(
        orjson.dumps({name: value for name, value in answer.options.items() if name != "field_of_view"})
        for answer in answers[-500:]
    )
    return [_meaningful(orjson.loads(options), fitter) for options, _ in used.most_common(20)]


def _meaningful(options: dict[str, Any], fitter: OptionFitter) -> dict[str, Any]:
    """Those that an earlier model answered may name a label that this one lacks."""
    try:
        fitter.limits(fitter.defaults | read_options(options))
    except InputError:
        return {name: options[name] for name in ("confidence", "false_alarm_rate")}
    return options


class Check(NamedTuple):
    """One promise, or one part of it, under one set of options."""

    promise: Promise[Any]
    part: Part
    rows: Integers
    outcomes: Outcomes
    limits: Floats
    """The share of misses that is tolerated for each."""
    handicap: float
    """The further evidence that it needs, as a part does, since there are many."""

    @property
    def since(self) -> int | None:
        """The row from which it is broken, if it still is at the last one."""
        misses = self.outcomes.misses
        start = broken_since(misses, self.limits, BROKEN + self.handicap)
        if start is None:
            return None
        # A burst of wrong truths may be over long before the test recovers.
        latest = misses[start:][-max(10, (len(misses) - start) // 3) :]
        return int(self.rows[start]) if latest.mean() > self.limits[-1] else None

    @property
    def excess(self) -> float:
        """The log likelihood ratio for more misses than are tolerated, less the handicap."""
        missed, limit = self.outcomes.misses.mean(), self.limits.mean()
        ratio = scipy.special.rel_entr([missed, 1 - missed], [limit, 1 - limit]).sum() * len(self.rows)
        return float(ratio * (missed > limit)) - self.handicap

    def __str__(self) -> str:
        own = self.outcomes[self.rows >= (self.since or 0)]
        part = "".join(f' for "{name}"' for name in self.part.names(self.promise.manifest) if name)
        shown, promised = (percent(self.promise.shown(each.mean())) for each in (own.misses, own.promised))
        return (
            f"{self.promise.name}{part} is {shown} on {len(own.misses):,} cases, where {promised} is promised"
        )


@dataclass
class Trial(Rows):
    outcomes: dict[tuple[int, str], Outcomes]
    """By the options' position and the promise's name."""
    losses: dict[str, Floats]
    """Under the commonest options. The first is a proper score."""
    accepted: Floats
    """The share of the options under which each case is accepted."""

    @classmethod
    def of(cls, parts: Sequence[tuple[OptionFitter, LabelledAnswers]], asked: Asked) -> Self:
        """Each of `parts` is answered by its own calibration, as the folds of a repair are."""
        outcomes, evaluated = dict[tuple[int, str], Outcomes](), []
        for at, options in enumerate(asked[:3]):
            evaluators = [Evaluator(fitter, read_options(options), levels=False) for fitter, _ in parts]
            found = [each(answers) for each, (_, answers) in zip(evaluators, parts, strict=True)]
            evaluated.append(whole := found[0].join(found))
            outcomes |= {(at, name): own for name, own in whole.outcomes.items()}
        losses = evaluators[0].figures.losses(evaluated[0], asked[0]["confidence"])
        return cls(outcomes, losses, np.mean([each.decisions.accepted for each in evaluated], axis=0))

    @classmethod
    def run(cls, predictor: Predictor, examples: Examples, asked: Asked, site: Site | None = None) -> Self:
        """`site` spares a second run of the graph."""
        answers, manifest = (site or Site.observe(predictor, examples)).answers, predictor.manifest
        answers = replace(answers, segments=find_segments(manifest, manifest.calibration.by, examples))
        return cls.of([(predictor.fitter, answers)], asked)

    def checks(self, promises: Promises, one_draw: bool = True) -> Iterator[Check]:
        """With `one_draw` the answers are all of one calibration, whose luck excuses some misses."""
        for (_, name), outcomes in self.outcomes.items():
            promise, parts = promises.each[name], list(outcomes.parts())
            for part, rows in parts:
                own, is_part = outcomes[rows], part != TOTAL
                limits = tolerances(own, promise.calibrated(part) * one_draw, is_part)
                yield Check(promise, part, rows, own, limits, is_part * (_PART_MORE + math.log(len(parts))))

    def broken(self, promises: Promises, handicap: float = 0) -> list[Check]:
        checks = (each._replace(handicap=max(each.handicap, handicap)) for each in self.checks(promises))
        return [check for check in checks if check.since is not None]
