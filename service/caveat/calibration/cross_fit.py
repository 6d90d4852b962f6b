"""Calibrating on every row, each by the answer of the fold that did not see it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from caveat.arrays import Floats, Integers
from caveat.bundle.answers import LabelledAnswers
from caveat.bundle.manifest import OodPart
from caveat.calibration.fit_ood import PartRecipe, fit_distances, fit_ood
from caveat.calibration.lone_values import LoneValues
from caveat.datasets.examples import Examples
from caveat.datasets.splits import Split
from caveat.engine.network import Network
from caveat.evaluation.observe import labelled_answers, observe
from caveat.ood.score import OodScore


@dataclass(frozen=True)
class OutOfFold:
    ood_score: OodScore
    """For the network of all folds."""
    examples: Examples
    answers: LabelledAnswers
    vacuity: Floats

    @classmethod
    def collect(
        cls,
        served: Network,
        networks: Iterable[Network],
        folds: Sequence[Split],
        recipes: Sequence[PartRecipe],
        examples: Examples,
        lone: LoneValues | None,
        seed: int,
        familiar_examples: int = 2048,
    ) -> Self:

        def familiar(*rows: Integers) -> Examples:
            return examples.take(
                np.random.default_rng(seed).permutation(np.unique(np.r_[rows]))[:familiar_examples]
            )

        networks = list(networks)
        parts = _averaged(
            [
                fit_ood(network, recipes, familiar(fold.train), examples.take(fold.validation)).parts
                for network, fold in zip(networks, folds, strict=True)
            ]
        )
        answers, vacuity = [], []
        for network, fold in zip(networks, folds, strict=True):
            score = OodScore(
                parts, fit_distances(network, recipes, familiar(fold.train, fold.validation)).arrays
            )
            for chunk, _, seen in observe(network, examples.take(fold.calibration), "calibrating"):
                answers.append(labelled_answers(network, chunk, seen, score(seen)))
                vacuity.append(seen.vacuity)
        rows, joined = np.concatenate([fold.calibration for fold in folds]), LabelledAnswers.join(answers)
        if lone is not None:
            joined.ood_scores = lone[rows].raised(joined.ood_scores)
        joined.groups = rows if examples.groups is None else examples.groups[rows]
        score = OodScore(parts, fit_distances(served, recipes, familiar(rows)).arrays)
        return cls(score, examples.take(rows), joined, np.concatenate(vacuity))


def _averaged(fitted: Sequence[Sequence[OodPart]]) -> list[OodPart]:
    """The folds' scores are ranked together, so they need one scale."""
    return [
        same[0].model_copy(
            update={
                name: float(np.mean([getattr(part, name) for part in same])) for name in ("centre", "spread")
            }
        )
        for same in zip(*fitted, strict=True)
    ]
