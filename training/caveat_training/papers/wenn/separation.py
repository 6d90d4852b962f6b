"""WENN's figure 4: how each method's uncertainty is spread over groups of images."""

from collections.abc import Mapping

import numpy as np

from caveat.arrays import Floats
from caveat.tasks.figures.metrics import auroc
from caveat_training.papers.setup import Setup, Table
from caveat_training.papers.wenn.detectors import Opinions
from caveat_training.papers.wenn.study import FIGURE_4, Study


def scores(method: str, opinions: Opinions) -> dict[str, Floats]:
    """By "method: measure", the uncertainties that are reported for a method."""
    measures = {
        "softmax": ["1 − top probability", "entropy"],
        **{name: ["1 − top probability"] for name in ("ODIN", "CCC", "ACET", "OE", "CCU")},
        **{name: ["entropy"] for name in ("MC dropout", "deep ensemble", "BBB", "BBH", "MNF")},
        "GEN": ["entropy", "vacuity"],
    }.get(method, list(opinions.uncertainty))
    return {f"{method}: {measure}": opinions.uncertainty[measure] for measure in measures}


def box_plots(setup: Setup, name: str, groups: Mapping[str, Mapping[str, Floats]]) -> None:
    """One panel for each group of images, with a box for each score."""
    with setup.figure(name, 1, len(groups), height=4.5, sharey=True) as grid:
        for (group, found), axes in zip(groups.items(), grid[0], strict=True):
            axes.boxplot(list(found.values()), orientation="horizontal", showfliers=False)
            axes.set(title=group, xlim=(-0.03, 1.03), ylim=(len(found) + 0.5, 0.5))
            axes.set_yticks(range(1, len(found) + 1), list(found), fontsize="small")


def familiar_against_unfamiliar(setup: Setup, name: str) -> list[Table]:
    """The test images of the study `name` against its first OOD set."""
    study = Study(setup, name)
    other, images = next(iter(study.images.unfamiliar.items()))
    groups: dict[str, dict[str, Floats]] = {"familiar": {}, other: {}}
    rows: list[dict[str, str | float]] = []
    for method, detector in study.detectors(FIGURE_4).items():
        opinions = detector(study.images.test)
        groups["familiar"] |= (familiar := scores(method, opinions))
        groups[other] |= (unfamiliar := scores(method, detector(images)))
        rows += [
            {
                "score": score,
                "accuracy": opinions.accuracy(study.images.truth),
                "familiar median": float(np.median(familiar[score])),
                "unfamiliar median": float(np.median(unfamiliar[score])),
                "AUROC": auroc(familiar[score], unfamiliar[score]),
            }
            for score in familiar
        ]
    box_plots(setup, setup.name, groups)
    return [Table(f"{study.title} against {other}", rows)]
