"""The figures of a judge, beside those of the stated confidence alone."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy

from caveat.arrays import Array, Flags, Floats
from caveat.bundle.answers import LabelledAnswers
from caveat.heads.judged import Judged
from caveat.promises.accepted_error import RISK, most_doubt
from caveat.promises.base import Decisions, Limits
from caveat.promises.missed import label_shares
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

# A level is worth more labels if it could then accept this share of the answers.
_WORTHWHILE = 0.1
_MOST_LABELS_SHOWN = 20


class JudgeFigures(Figures):
    region, constant = "", "the share that is right"
    levels = (0.01, 0.02, 0.05, 0.1, 0.15, 0.2)

    def measure(self, answers: LabelledAnswers, decisions: Decisions, limits: Limits) -> Columns:
        return {"badness": _log_losses(answers), "correct": ~_wrong(answers)}

    def width(self, answers: LabelledAnswers, decisions: Decisions) -> float:
        return math.nan

    def headline(self, found: Evaluated) -> dict[str, Any]:
        few = len(labels := self.spec.labels) <= _MOST_LABELS_SHOWN
        shares = label_shares(labels, found.decisions, found.answers.truths) if few else {}
        return {"answers_right": found.columns["correct"].mean(), "label_shares": shares}

    def at_level(self, level: float, calibration: LabelledAnswers, found: Evaluated) -> dict[str, Any]:
        """What the stated confidence accepts under the same promise, and how many more labels the level needs."""
        wrong, figures = _wrong(calibration), dict[str, Any]()
        if np.ptp(stated := _forecast(calibration).stated_doubts):
            limit = most_doubt(stated, 1.0 * wrong, calibration.groups, level, fine=True)
            figures["stated_share"] = np.mean(_forecast(found.answers).stated_doubts <= limit)
        doubts = _forecast(calibration).doubts
        if np.isnan(found.at_levels[level].misses).mean() > 1 - _WORTHWHILE / 2:
            figures["more_labels"] = more_labels(doubts, wrong, level)
        return figures

    def findings(self, found: Evaluated) -> Findings:
        forecast, wrong = _forecast(found.answers), _wrong(found.answers)
        stated, observed, calibration_error = metrics.reliability(1 - forecast.doubts, ~wrong)
        rankings = {
            "the judge": forecast.doubts,
            "stated confidence": forecast.stated_doubts,
            "best possible": 1.0 * wrong,
        }
        kept = {name: metrics.kept_means(1.0 * wrong, ranking, KEPT) for name, ranking in rankings.items()}
        figures = {
            "surest_half_accuracy": 1 - kept["the judge"][HALF],
            "nll": found.columns["badness"].mean(),
            "calibration_error": calibration_error,
        }
        for name, doubts in {"auc": forecast.doubts, "stated_auc": forecast.stated_doubts}.items():
            if np.ptp(doubts) and 0 < wrong.mean() < 1:
                figures[name] = metrics.auroc(doubts[~wrong], doubts[wrong])
        return Findings(figures, {}, stated, observed, kept, "", "", "error rate")

    def losses(self, found: Evaluated, confidence: float) -> dict[str, Floats]:
        return {"log loss": found.columns["badness"]}

    def series(self, answers: LabelledAnswers) -> Floats:
        return np.column_stack([answers.forecast.scores(answers.truths), _wrong(answers)])

    def vagueness(self, found: Evaluated, confidence: float) -> float:
        return 0.0

    def agreements(self, answers: LabelledAnswers) -> Iterator[tuple[Floats, Array]]:
        doubts, wrong = _forecast(answers).doubts[-MOST_PAIRED:], 1.0 * _wrong(answers)[-MOST_PAIRED:]
        yield np.subtract.outer(wrong, wrong) * np.subtract.outer(doubts, doubts), wrong

    def baseline(self, answers: LabelledAnswers) -> dict[str, Any]:
        wrong = _wrong(answers)
        constant = -np.log(np.where(wrong, wrong.mean(), 1 - wrong.mean()))
        return beats_baseline(_log_losses(answers), constant, answers.groups)


def more_labels(doubts: Floats, wrong: Flags, level: float) -> int | None:
    """About how many more would let this judge accept a worthwhile share. None where its surest are too often wrong.

    The error of the surest answers is taken halfway between what was seen and what the judge expects. Chernoff's bound
    gives how many of them would show that it is below `level`, at the risk that one start of the test has.
    """
    shares = KEPT[KEPT >= _WORTHWHILE]
    errors = metrics.kept_means((wrong + doubts) / 2, doubts, shares)
    if not (low := errors < 0.9 * level).any():
        return None
    gaps = scipy.special.rel_entr(errors, level) + scipy.special.rel_entr(1 - errors, 1 - level)
    needed = (math.log(4 / RISK) / gaps[low] / shares[low]).min()
    return int(float(f"{max(needed - len(doubts), len(doubts) / 4):.1g}"))


def _forecast(answers: LabelledAnswers) -> Judged:
    assert isinstance(answers.forecast, Judged)
    return answers.forecast


def _wrong(answers: LabelledAnswers) -> Flags:
    return np.asarray(answers.forecast.prediction != answers.truths)


def _log_losses(answers: LabelledAnswers) -> Floats:
    losses: Floats = -np.log1p(-answers.forecast.scores(answers.truths))
    return losses
