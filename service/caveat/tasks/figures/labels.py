"""The figures of a classifier."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from caveat.arrays import Array, Floats
from caveat.bundle.answers import LabelledAnswers
from caveat.bundle.manifest import Manifest
from caveat.heads.forecast import Labels
from caveat.heads.regions import Sets
from caveat.promises.base import Decisions, Limits
from caveat.promises.checks import measure_share
from caveat.promises.missed import label_shares
from caveat.promises.rules import LabelRule
from caveat.tasks.figures import metrics
from caveat.tasks.figures.base import (
    HALF,
    KEPT,
    MOST_PAIRED,
    Columns,
    Evaluated,
    Figures,
    Findings,
    beats_baseline,
)


class LabelFigures(Figures):
    region, constant = "prediction set", "the labels' shares"

    def measure(self, answers: LabelledAnswers, decisions: Decisions, limits: Limits) -> Columns:
        assert isinstance(answers.forecast, Labels) and isinstance(limits.rule, LabelRule)
        truths, costs = answers.truths, limits.rule.costs
        columns = {"badness": _log_losses(answers), "correct": decisions.prediction == truths}
        return columns if costs is None else columns | {"cost": ~columns["correct"] * costs[truths]}

    def of_opinion(self, opinion: Any) -> Columns:
        return {"dissonance": opinion.dissonance()}

    def width(self, answers: LabelledAnswers, decisions: Decisions) -> float:
        assert isinstance(decisions.region, Sets)
        return float(decisions.region.members.sum(axis=1).mean())

    def headline(self, found: Evaluated) -> dict[str, Any]:
        columns, truths, labels = found.columns, found.answers.truths, self.spec.labels
        return {
            "accuracy": columns["correct"].mean(),
            "mean_set_size": self.width(found.answers, found.decisions),
            "coverage_by_class": {
                labels[at]: columns["covered"][truths == at].mean() for at in np.unique(truths)
            },
            "label_shares": label_shares(labels, found.decisions, truths),
        } | ({"mean_cost": columns["cost"].mean()} if "cost" in columns else {})

    def findings(self, found: Evaluated) -> Findings:
        spec, answers, columns = self.spec, found.answers, found.columns
        assert isinstance(answers.forecast, Labels)
        chances, wrong = answers.forecast.probabilities, 1.0 - columns["correct"]
        top = chances.max(axis=1)
        stated, observed, calibration_error = metrics.reliability(
            top, chances.argmax(axis=1) == answers.truths
        )
        slices = {
            label: measure_share(columns["covered"][own], answers.groups[own])
            for at, label in enumerate(spec.labels)
            if (own := answers.truths == at).any()
        }
        rankings = {"top probability": -top, "vacuity": columns["vacuity"], "best possible": wrong}
        kept = {name: metrics.kept_means(wrong, ranking, KEPT) for name, ranking in rankings.items()}
        figures = {
            "surest_half_accuracy": 1 - kept["top probability"][HALF],
            "nll": columns["badness"].mean(),
            "calibration_error": calibration_error,
        }
        if len(spec.labels) == len(slices) == 2:
            second = chances[:, 1]
            figures["auc"] = metrics.auroc(second[answers.truths == 0], second[answers.truths == 1])
        return Findings(figures, slices, stated, observed, kept, "class", "mean set size", "error rate")

    def losses(self, found: Evaluated, confidence: float) -> dict[str, Floats]:
        return {"log loss": found.columns["badness"], "error rate": 1.0 - found.columns["correct"]}

    def series(self, answers: LabelledAnswers) -> Floats:
        return np.column_stack([answers.forecast.scores(answers.truths), answers.truths])

    def vagueness(self, found: Evaluated, confidence: float) -> float:
        shares = np.sort(np.bincount(found.answers.truths))[::-1] / len(found.answers)
        alone = float(np.searchsorted(shares.cumsum(), confidence) + 1)
        if isinstance(self.spec, Manifest) and self.spec.calibration.coverage == "per-class":
            alone = confidence * len(self.spec.labels)
        return self.width(found.answers, found.decisions) / alone

    def agreements(self, answers: LabelledAnswers) -> Iterator[tuple[Floats, Array]]:
        """Two examples agree where swapping their truths would make those less likely."""
        assert isinstance(answers.forecast, Labels)
        order = np.argsort(answers.truths, kind="stable")
        # As many of each label as there is room for, so that a rare one is not lost.
        turns = np.arange(len(order)) - np.searchsorted(answers.truths[order], answers.truths[order])
        rows = order[np.argsort(turns, kind="stable")[:MOST_PAIRED]]
        given = answers.forecast.probabilities[rows][:, answers.truths[rows]]
        gain = given.diagonal()[:, None] - given
        yield gain + gain.T, answers.truths[rows]

    def baseline(self, answers: LabelledAnswers) -> dict[str, Any]:
        shares = np.bincount(answers.truths) / len(answers)
        constant = -np.log(shares[answers.truths])
        figures = {"baseline_accuracy": shares.max(), "baseline_nll": constant.mean()}
        return figures | beats_baseline(_log_losses(answers), constant, answers.groups)


def _log_losses(answers: LabelledAnswers) -> Floats:
    assert isinstance(answers.forecast, Labels)
    losses: Floats = -np.log(answers.forecast.probabilities[range(len(answers)), answers.truths])
    return losses
