"""One pass over labelled examples, and over any unfamiliar ones, to everything that is said about a bundle."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from caveat.arrays import Floats, Integers
from caveat.bundle.answers import LabelledAnswers
from caveat.bundle.manifest import Segments
from caveat.datasets.examples import Examples
from caveat.datasets.folds import folds
from caveat.datasets.segments import find_segments, segments_by
from caveat.engine.network import Observation
from caveat.engine.predictor import Predictor
from caveat.errors import CaveatError
from caveat.evaluation import depth, labels, numbers, wording
from caveat.evaluation.baseline import baseline
from caveat.evaluation.checking import check_all
from caveat.evaluation.decisions import Decisions
from caveat.evaluation.figures import accepted, headline, joined, measure, rounded, width
from caveat.evaluation.findings import Checks, Columns, Findings
from caveat.evaluation.metrics import auroc
from caveat.evaluation.observe import labelled_answers, observe
from caveat.evaluation.statements import Statement, statements
from caveat.inputs import Batch
from caveat.inputs.columns import Segmenter
from caveat.promises import Promises
from caveat.promises.coverage import covered
from caveat.tasks.options import Options, read_options

# Error and coverage count every pixel. Figures that rank pixels rest on about this many, drawn at random.
_SAMPLED_PIXELS = 2**19
_FOLDS = 10
_CONFIDENCES = (0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.98, 0.99)


@dataclass(frozen=True)
class Assessment:
    predictor: Predictor
    decisions: Decisions
    examples: Examples
    answers: LabelledAnswers
    columns: Columns
    """Those of `measure`, with each example's `ood_score`, `vacuity`, and `value` among those of `by`."""
    unfamiliar: dict[str, Columns]
    """For each OOD set, `ood_score`, `vacuity`, `p_value` and `flagged`. A classifier's have `dissonance` too."""
    by: Segments | None = None
    """The values that are judged apart."""
    periods: Mapping[str, Integers] = field(default_factory=dict)
    """The examples of each stretch of time that is shown apart."""

    @property
    def options(self) -> Options:
        return self.decisions.options

    @cached_property
    def findings(self) -> Findings:
        spec = self.predictor.manifest
        kind = labels if spec.labels else depth if spec.task == "depth" else numbers
        found: Findings = kind.findings(spec, self.answers, self.columns["threshold"], self.columns)
        return found

    @cached_property
    def checks(self) -> Checks:
        return check_all(self.predictor, self.decisions, self.answers, self.columns, self.by)

    @cached_property
    def curves(self) -> tuple[list[float], list[float], list[float]]:
        """Confidences, and the coverage and the width at each."""
        manifest, promises = self.predictor.manifest, self.predictor.promises
        levels = sorted(
            {self.options.confidence, *(c for c in _CONFIDENCES if c <= promises.most_confidence)}
        )
        thresholds = [
            Decisions(manifest, promises, self.decisions.given | {"confidence": level})(self.answers)[
                "threshold"
            ]
            for level in levels
        ]
        return (
            levels,
            [float(np.nanmean(covered(self.answers, each))) for each in thresholds],
            [
                float((width(self.answers, each) / numbers.plotted_units(manifest)).mean())
                for each in thresholds
            ],
        )

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """The figures as `metrics.json` holds them. The same data always gives the same ones."""
        checks = self.checks
        figures = {
            "examples": len(self.examples),
            **self.options.promised,
            **headline(self.predictor.manifest, self.answers, self.columns),
            "coverage_holds": checks.coverage_holds,
            "false_alarms_hold": checks.false_alarms_hold,
            **self.findings.figures,
            **accepted(self.decisions.levels, self.columns),
        }
        if self.predictor.manifest.task != "depth":
            figures |= baseline(self.predictor.manifest, self.answers)
        for name, column in (
            {"coverage": "covered", "false_alarms": "flagged"}.items() if self.periods else ()
        ):
            figures[f"{name}_by_period"] = {
                period: np.nanmean(self.columns[column][rows]) for period, rows in self.periods.items()
            }
        if checks.flagged_by_class:
            figures["false_alarms_by_class"] = {
                name: share.value for name, share in checks.flagged_by_class.items()
            }
        if self.options.max_error:
            figures["accepted_error_holds"] = checks.accepted_error_holds(self.options.max_error)
        if self.by:
            figures["by"], segments = self.by.feature, checks.segments.items()
            figures["coverage_by_segment"] = {name: each.coverage.found.value for name, each in segments}
            figures["false_alarms_by_segment"] = {
                name: 1 - each.unflagged.found.value for name, each in segments
            }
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
        return statements(self.predictor.manifest.task, self.checks, self.metrics)

    def sentences(self) -> list[str]:
        return [statement.text for statement in self.statements()]

    def summary(self) -> str:
        """Whether the promises hold, in plain sentences; the figures; and what can be automated."""
        figures = wording.page(
            self.sentences(), wording.figure_rows(self.metrics, self.predictor.manifest.targets)
        )
        return "\n\n".join([figures, *wording.automation(self.predictor.manifest, self.metrics)])


def assess(
    predictor: Predictor,
    examples: Examples,
    ood: Mapping[str, Examples] | None = None,
    by: str | None = None,
    **asked: Any,
) -> Assessment:
    """`ood` holds sets of unfamiliar inputs by name; their truths are never read. `by` names a feature."""
    manifest, network = predictor.manifest, predictor.network
    decisions, apart = decisions_for(predictor, asked), segments_by(manifest, by)
    for name, inputs in [("the data", examples), *(ood or {}).items()]:
        if not len(inputs):
            raise CaveatError(f"{name} holds no examples")
    answers, columns, values = [], [], Segmenter(manifest, apart)
    for chunk, batch, seen in observe(network, examples, "evaluating"):
        alarms: Columns = _alarms(predictor, decisions.options, batch, seen) | {"value": values(batch.tensor)}
        whole = replace(
            labelled_answers(network, chunk, seen, alarms["ood_score"]),
            segments=predictor.segments(batch.tensor),
        )
        columns.append(alarms | measure(whole, decisions(whole)))
        answers.append(whole.sampled(int(np.clip(_SAMPLED_PIXELS // len(examples), 16, 4096))))
    if not any(part.complete.any() for part in answers):
        raise CaveatError("no example has a complete truth, so there is nothing to judge the model by")
    unfamiliar = {
        name: joined(
            [
                _alarms(predictor, decisions.options, batch, seen)
                for _, batch, seen in observe(network, inputs, "unfamiliar inputs")
            ]
        )
        for name, inputs in (ood or {}).items()
    }
    return Assessment(
        predictor, decisions, examples, LabelledAnswers.join(answers), joined(columns), unfamiliar, apart
    )


def assess_cross_validated(predictor: Predictor, examples: Examples, vacuity: Floats) -> Assessment:
    """Of the bundle's own calibration examples, in their order. Each fold is held to promises fitted without it."""
    manifest, answers, apart = (
        predictor.manifest,
        predictor.promises.answers,
        segments_by(predictor.manifest, None),
    )
    assert answers is not None
    parts = list(folds(np.arange(len(answers)), answers.groups, _FOLDS))
    tried = [
        Decisions(manifest, Promises.fit(manifest, answers[rest]), {})(answers[fold]) for rest, fold in parts
    ]
    order = np.argsort(np.concatenate([fold for _, fold in parts]))
    columns = measure(answers, {name: values[order] for name, values in joined(tried).items()})
    columns |= {
        "ood_score": answers.ood_scores,
        "vacuity": vacuity,
        "value": find_segments(manifest, apart, examples),
    }
    return Assessment(predictor, decisions_for(predictor, {}), examples, answers, columns, {}, apart)


def decisions_for(predictor: Predictor, asked: Mapping[str, Any]) -> Decisions:
    """Refuses what a request would be refused, but for a `tolerance` alone, which the table of levels needs."""
    given = read_options(asked)
    alone = "max_error" not in predictor.fitter.defaults | given and predictor.promises.answers is not None
    predictor.options(**given | ({"tolerance": None} if alone else {}))
    return Decisions(predictor.manifest, predictor.promises, given)


def _alarms(predictor: Predictor, options: Options, batch: Batch, seen: Observation) -> Columns:
    """The score is kept too, since p-values tie beyond the last calibration score."""
    scores = predictor.ood_score(seen)
    p_values = predictor.promises.p_values(scores, predictor.segments(batch.tensor))
    columns: Columns = {"ood_score": scores, "vacuity": seen.vacuity, "p_value": p_values}
    columns["flagged"] = p_values <= options.false_alarm_rate
    return columns | ({"dissonance": seen.opinion.dissonance()} if predictor.manifest.labels else {})
