"""WENN, figure 4c: a mistake should show as dissonance, and only an unfamiliar image as vacuity."""

import numpy as np

from caveat.arrays import Floats
from caveat.tasks.figures.metrics import auroc
from caveat_training.papers.setup import Setup, Table
from caveat_training.papers.wenn.separation import box_plots, scores
from caveat_training.papers.wenn.study import FIGURE_4, Study, studies


def run(setup: Setup) -> list[Table]:
    return [_table(study) for study in studies(setup, "mnist", "cifar5")]


def _table(study: Study) -> Table:
    other, images = next(iter(study.images.unfamiliar.items()))
    groups: dict[str, dict[str, Floats]] = {"right": {}, "wrong": {}, "unfamiliar": {}}
    rows: list[dict[str, str | float | None]] = []
    for method, detector in study.detectors(FIGURE_4).items():
        opinions, unfamiliar = detector(study.images.test), scores(method, detector(images))
        correct = opinions.labels == study.images.truth
        for score, values in scores(method, opinions).items():
            right, wrong, strange = values[correct], values[~correct], unfamiliar[score]
            row: dict[str, str | float | None] = {"score": score, "mistakes": len(wrong)}
            for group, found in zip(groups, (right, wrong, strange), strict=True):
                groups[group][score] = found
                row[f"{group} median"] = float(np.median(found)) if len(found) else None
            row["AUROC, wrong over right"] = auroc(right, wrong) if len(right) and len(wrong) else None
            row["AUROC, unfamiliar over wrong"] = auroc(wrong, strange) if len(wrong) else None
            rows.append(row)
    box_plots(study.setup, study.name, groups)
    return Table(f"{study.title}, with {other} as the unfamiliar", rows)
