"""One pass over labelled examples, and over any unfamiliar ones, to everything that is said about a bundle."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from caveat import wording
from caveat.arrays import Floats, Integers
from caveat.bundle.answers import LabelledAnswers
from caveat.bundle.manifest import Segments
from caveat.datasets.examples import Examples
from caveat.datasets.folds import folds
from caveat.datasets.segments import find_segments, segments_by
from caveat.engine.predictor import Predictor
from caveat.errors import CaveatError
from caveat.evaluation.checking import Checks, check_all
from caveat.evaluation.evaluator import Evaluator, rounded
from caveat.evaluation.observe import labelled_answers, observe
from caveat.evaluation.statements import Statement, statements
from caveat.heads.rows import joined
from caveat.promises.base import Outcomes
from caveat.promises.coverage import Coverage
from caveat.tasks.figures.base import Columns, Evaluated, Findings
from caveat.tasks.figures.metrics import auroc
from caveat.tasks.fitting import OptionFitter
from caveat.tasks.options import Options, read_options

# Error and coverage count every pixel. Figures that rank pixels rest on about this many, drawn at random.
_SAMPLED_PIXELS = 2**19
_FOLDS = 10
_CONFIDENCES = (0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.98, 0.99)


@dataclass(frozen=True)
class Assessment:
    predictor: Predictor
    evaluator: Evaluator
    examples: Examples
    found: Evaluated
    """Its columns also have each example's `ood_score`, `vacuity`, and `value` among those of `by`."""
    outcomes: dict[str, Outcomes]
    """Of the examples, and then of any foreign inputs and new labels."""
    unfamiliar: dict[str, Columns]
    """For each OOD set, `ood_score`, `vacuity`, `p_value` and `flagged`. A classifier's have `dissonance` too."""
    by: Segments | None = None
    """The values that are looked at apart."""
    periods: Mapping[str, Integers] = field(default_factory=dict)
    """The examples of each stretch of time that is shown apart."""

    @property
    def options(self) -> Options:
        return self.evaluator.options

    @property
    def answers(self) -> LabelledAnswers:
        return self.found.answers

    @property
    def columns(self) -> Columns:
        return self.found.columns

    @cached_property
    def findings(self) -> Findings:
        return self.evaluator.figures.findings(self.found)

    @cached_property
    def losses(self) -> dict[str, Floats]:
        return self.evaluator.figures.losses(self.found, self.options.confidence)

    @cached_property
    def checks(self) -> Checks:
        return check_all(self.predictor.promises, self.found, self.outcomes, self.by)

    @cached_property
    def curves(self) -> tuple[list[float], list[float], list[float]]:
        """Confidences, and the coverage and the width at each."""
        most, given = self.predictor.promises[Coverage].most_confidence, self.evaluator.given
        levels = sorted({self.options.confidence, *(c for c in _CONFIDENCES if c <= most)})
        decided = [
            self.evaluator.decide(self.answers, self.predictor.fitter.fit(given | {"confidence": level}))
            for level in levels
        ]
        coverages = [float(np.nanmean(each.region.hold(self.answers.truths))) for each in decided]
        return levels, coverages, [self.evaluator.figures.width(self.answers, each) for each in decided]

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """The figures as `metrics.json` holds them. The same data always gives the same ones."""
        checks, evaluator = self.checks, self.evaluator
        figures = {
            "examples": len(self.examples),
            **self.options.promised,
            **evaluator.headline(replace(self.found, outcomes=self.outcomes)),
            **self.findings.figures,
            **evaluator.figures.baseline(self.answers),
        }
        for name, promise in evaluator.promises.each.items():
            if checks.promised[name] or (promise.suspends and self.options.accept_share is not None):
                figures[f"{name}_{'hold' if name.endswith('s') else 'holds'}"] = checks.hold(name)
            if values := checks.values.get(name):
                figures[f"{name}_by_segment"] = {
                    value: promise.shown(1 - check.found.value) for value, check in values.items()
                }
        for name, column in {"coverage": "covered", "false_alarms": "flagged"}.items():
            if not self.periods or name not in figures:
                continue
            figures[f"{name}_by_period"] = {
                period: np.nanmean(self.columns[column][rows]) for period, rows in self.periods.items()
            }
        if checks.flagged_by_class:
            figures["false_alarms_by_class"] = {
                name: share.value for name, share in checks.flagged_by_class.items()
            }
        if self.by:
            figures["by"] = self.by.feature
        if self.unfamiliar:
            figures["ood"] = {
                name: {
                    "examples": len(found["flagged"]),
                    "flagged": found["flagged"].mean(),
                    "auroc": auroc(self.columns["ood_score"], found["ood_score"]),
                    "vacuity_auroc": auroc(self.columns["vacuity"], found["vacuity"]),
                }
                for name, found in self.unfamiliar.items()
            }
        return rounded(figures)

    def statements(self) -> list[Statement]:
        return statements(self.evaluator, self.checks, self.metrics)

    def sentences(self) -> list[str]:
        return [statement.text for statement in self.statements()]

    def summary(self) -> str:
        """Whether the promises hold, in plain sentences; the figures; and what can be automated."""
        manifest = self.predictor.manifest
        figures = wording.page(self.sentences(), wording.figure_rows(self.metrics, manifest.targets))
        return "\n\n".join([figures, *wording.automation(manifest, self.metrics)])


def assess(
    predictor: Predictor,
    examples: Examples,
    ood: Mapping[str, Examples] | None = None,
    by: str | None = None,
    outside: Examples | None = None,
    **asked: Any,
) -> Assessment:
    """`ood` holds sets of unfamiliar inputs by name, and `by` names a feature.

    `outside` are inputs of the same traffic as `examples` whose truth is a new label, or None for a foreign one.
    They count for the promises alone.
    """
    evaluator, apart = evaluator_for(predictor, asked), segments_by(predictor.manifest, by)
    for name, inputs in [("the data", examples), *(ood or {}).items()]:
        if not len(inputs):
            raise CaveatError(f"{name} holds no examples")
    pixels, parts = int(np.clip(_SAMPLED_PIXELS // len(examples), 16, 4096)), []
    for answers, columns in served_answers(predictor, examples):
        parts.append(evaluator(answers, pixels))
        parts[-1].columns |= columns
    found = Evaluated.join(parts)
    if not found.answers.complete.any():
        raise CaveatError("no example has a complete truth, so there is nothing to judge the model by")
    found.columns["value"] = find_segments(predictor.manifest, apart, examples)
    further = (
        [evaluator.outcomes(a, c["foreign"]) for a, c in served_answers(predictor, outside)]
        if outside
        else []
    )
    unfamiliar = {name: _alarms(predictor, evaluator, inputs) for name, inputs in (ood or {}).items()}
    return Assessment(
        predictor, evaluator, examples, found, joined([found.outcomes, *further]), unfamiliar, apart
    )


def assess_cross_validated(predictor: Predictor, examples: Examples, vacuity: Floats) -> Assessment:
    """Of the bundle's own calibration examples, in their order. Each fold is held to promises fitted without it."""
    manifest, answers, apart = (
        predictor.manifest,
        predictor.promises.answers,
        segments_by(predictor.manifest, None),
    )
    parts = list(folds(np.arange(len(answers)), answers.groups, _FOLDS))
    tried = [Evaluator(OptionFitter(manifest, answers[rest]))(answers[fold]) for rest, fold in parts]
    found = Evaluated.join(tried)[np.argsort(np.concatenate([fold for _, fold in parts]))]
    values = find_segments(manifest, apart, examples)
    found.columns |= {"ood_score": answers.ood_scores, "vacuity": vacuity, "value": values}
    return Assessment(predictor, evaluator_for(predictor, {}), examples, found, found.outcomes, {}, apart)


def evaluator_for(predictor: Predictor, asked: Mapping[str, Any]) -> Evaluator:
    """Refuses what a request would be refused, but for a `tolerance` alone, which the table of levels needs."""
    given = read_options(asked)
    alone = (
        "max_error" not in predictor.fitter.defaults | given
        and not predictor.manifest.calibration.scores_only
    )
    predictor.options(**given | ({"tolerance": None} if alone else {}))
    return Evaluator(predictor.fitter, given)


def served_answers(predictor: Predictor, examples: Examples) -> Iterator[tuple[LabelledAnswers, Columns]]:
    """A batch at a time, with each example's `ood_score`, its `vacuity`, and whether it is `foreign`."""
    for chunk, batch, seen in observe(predictor.network, examples, "evaluating"):
        chunk = replace(chunk, truths=list(chunk.truths))  # They may be read from files.
        answers = labelled_answers(predictor.network, chunk, seen, predictor.ood_score(seen))
        answers.segments = predictor.segments(batch.tensor)
        foreign = np.array([truth is None for truth in chunk.truths])
        columns = {"ood_score": answers.ood_scores, "vacuity": seen.vacuity, "foreign": foreign}
        yield answers, columns | predictor.network.task.figures.of_opinion(seen.opinion)


def _alarms(predictor: Predictor, evaluator: Evaluator, inputs: Examples) -> Columns:
    """The score is kept too, since p-values tie beyond the last calibration score."""
    parts = []
    for answers, columns in served_answers(predictor, replace(inputs, truths=[None] * len(inputs))):
        decisions = evaluator.decide(answers)
        parts.append(columns | {"p_value": decisions.p_values, "flagged": decisions.flagged})
    found: Columns = joined(parts)
    return found
