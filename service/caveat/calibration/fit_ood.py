"""Fitting the OOD score: its distances on training data, and their scales on validation data."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from caveat.arrays import Floats, Integers
from caveat.bundle.calibration import PartArrays
from caveat.bundle.manifest import OodPart
from caveat.bundle.schema import TableInput
from caveat.datasets.examples import Examples
from caveat.engine.network import Network
from caveat.engine.runtime import INPUT
from caveat.evaluation.observe import observe
from caveat.ood.distances import project
from caveat.ood.ranges import Ranges
from caveat.ood.score import OodScore, standardisation


@dataclass(frozen=True)
class Vacuity:
    weight: float = 1.0


@dataclass(frozen=True)
class Mahalanobis:
    """The distance to the nearest class's mean, or to the one mean, under a covariance that all share."""

    source: str
    weight: float = 1.0
    unit_length: bool = False
    shrinkage: float = 0.01
    """The share of the mean variance that is added in every direction, so that none has zero."""

    def fit(self, features: Floats, classes: Integers) -> tuple[OodPart, PartArrays]:
        points = project(features, None, self.unit_length)
        present, classes = np.unique(classes, return_inverse=True)
        means = np.array([points[classes == at].mean(axis=0) for at in range(len(present))])
        residuals = points - means[classes]
        variances, directions = np.linalg.eigh(residuals.T @ residuals / len(points))
        floor = self.shrinkage * variances.mean() + 1e-12
        whitening = (directions / np.sqrt(variances.clip(0) + floor)).astype(np.float32)
        part = OodPart(kind="distance", source=self.source, unit_length=self.unit_length, weight=self.weight)
        return part, PartArrays((means @ whitening).astype(np.float32), whitening)


@dataclass(frozen=True)
class Neighbours:
    """The distance to the nearest training examples, which also sees gaps inside the data."""

    source: str
    weight: float = 1.0
    unit_length: bool = False
    neighbours: int = 3
    references: int = 2048
    """At most this many examples are kept in the bundle. Each request's cost grows with it."""
    ignored: tuple[int, ...] = ()

    def fit(self, features: Floats, classes: Integers) -> tuple[OodPart, PartArrays]:
        points = project(features[: self.references], None, self.unit_length).astype(np.float32)
        part = OodPart(
            kind="distance",
            source=self.source,
            neighbours=min(self.neighbours, len(points)),
            unit_length=self.unit_length,
            weight=self.weight,
            ignored=self.ignored,
        )
        return part, PartArrays(points)


@dataclass(frozen=True)
class Length:
    """The distance from zero, for an output that is itself a measure of strangeness."""

    source: str

    def fit(self, features: Floats, classes: Integers) -> tuple[OodPart, PartArrays]:
        origin = np.zeros((1, features.shape[1]), np.float32)
        return OodPart(kind="distance", source=self.source), PartArrays(origin)


@dataclass(frozen=True)
class Range:
    """How far a row's numbers lie beyond the ranges in its schema."""

    schema: TableInput
    ignored: tuple[int, ...] = ()
    source: str = INPUT

    def fit(self, features: Floats, classes: Integers) -> tuple[OodPart, PartArrays]:
        part = OodPart(kind="range", source=self.source, ignored=self.ignored)
        return part, PartArrays(Ranges.of(self.schema).stored)


PartRecipe = Vacuity | Mahalanobis | Neighbours | Length | Range


def fit_ood(
    network: Network, recipes: Sequence[PartRecipe], train: Examples, validation: Examples
) -> OodScore:
    score = fit_distances(network, recipes, train)
    values = np.hstack(
        [score.values(seen) for _, _, seen in observe(network, validation, "scaling the OOD score")]
    )
    return OodScore(standardised(score.parts, values), score.arrays)


def fit_distances(network: Network, recipes: Sequence[PartRecipe], train: Examples) -> OodScore:
    """Not yet scaled. `train` must be in random order: a part that keeps only some examples takes the first."""
    found: dict[str, list[Floats]] = {r.source: [] for r in recipes if not isinstance(r, Vacuity)}
    for _, _, seen in observe(network, train, "fitting the OOD score"):
        for source, chunks in found.items():
            chunks.append(seen.tensors[source])
    labelled = network.task.spec.labels and not network.task.spec.judges
    classes = np.unique(list(train.truths), return_inverse=True)[1] if labelled else np.zeros(len(train), int)

    parts, arrays = [], {}
    for at, recipe in enumerate(recipes):
        if isinstance(recipe, Vacuity):
            part = OodPart(kind="vacuity", weight=recipe.weight)
        else:
            part, arrays[at] = recipe.fit(np.concatenate(found[recipe.source]), classes)
        parts.append(part)
    return OodScore(parts, arrays)


def standardised(parts: Sequence[OodPart], values: Floats) -> tuple[OodPart, ...]:
    """The parts, centred and scaled on their (P, N) values for familiar inputs that they were not fitted to."""
    return tuple(
        part.model_copy(update=dict(zip(("centre", "spread"), standardisation(own), strict=True)))
        for part, own in zip(parts, values, strict=True)
    )
