"""A closer look at a classifier."""

from caveat.arrays import Floats
from caveat.bundle.answers import LabelledAnswers
from caveat.bundle.manifest import ModelSpec
from caveat.evaluation import metrics
from caveat.evaluation.findings import HALF, KEPT, Columns, Findings
from caveat.heads.forecast import Labels
from caveat.promises.checks import measure_share


def findings(spec: ModelSpec, answers: LabelledAnswers, thresholds: Floats, columns: Columns) -> Findings:
    assert isinstance(answers.forecast, Labels)
    chances, wrong = answers.forecast.probabilities, 1.0 - columns["correct"]
    top = chances.max(axis=1)
    stated, observed, calibration_error = metrics.reliability(top, chances.argmax(axis=1) == answers.truths)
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
