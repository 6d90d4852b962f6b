"""Moving the OOD score to a new site, from far fewer examples than it was fitted on."""

import numpy as np

from caveat.arrays import Floats, Integers
from caveat.bundle.calibration import PartArrays
from caveat.bundle.manifest import OodPart
from caveat.bundle.schema import TableInput
from caveat.calibration.fit_ood import standardised
from caveat.calibration.site import Site
from caveat.datasets.folds import folds
from caveat.engine.runtime import INPUT
from caveat.ood.distances import project
from caveat.ood.ranges import Ranges
from caveat.ood.score import OodScore

# A distance keeps no more examples than this, the newest first, so repeated calibration stays as quick.
MOST_REFERENCES = 4096
_FOLDS = 3
_ROUNDS = 3


def adapt_ood(old: OodScore, site: Site, rows: Integers) -> OodScore:
    """Fitted on `rows`, which must then not be ranked."""
    old = _with_ranges(old, site)
    # A part is scaled on values for examples that it was not fitted to.
    groups = site.groups if len(np.unique(site.groups[rows])) > 1 else np.arange(len(site.groups))
    values = [
        site.values(OodScore(old.parts, _moved(old, site, rest)), fold)
        for rest, fold in folds(rows, groups, _FOLDS)
    ]
    parts = tuple(
        # A handful of examples can agree by chance, and so tight a part would drown the others.
        new.model_copy(update={"spread": max(new.spread, was.spread)})
        for new, was in zip(standardised(old.parts, np.hstack(values)), old.parts, strict=True)
    )
    return OodScore(parts, _moved(old, site, rows))


def _with_ranges(old: OodScore, site: Site) -> OodScore:
    """A table model of format 1 or 2 has none yet."""
    if not isinstance(site.schema, TableInput) or old.ranges is not None:
        return old
    ignored = tuple(sorted({at for part in old.parts if part.source == INPUT for at in part.ignored}))
    part = OodPart(kind="range", source=INPUT, ignored=ignored)
    return OodScore(
        [*old.parts, part], old.arrays | {len(old.parts): PartArrays(Ranges.of(site.schema).stored)}
    )


def _moved(old: OodScore, site: Site, rows: Integers) -> dict[int, PartArrays]:
    return {
        at: _moved_part(old.parts[at], arrays, site.sources[old.parts[at].source][rows], site.groups[rows])
        if len(rows)
        else arrays
        for at, arrays in old.arrays.items()
    }


def _moved_part(part: OodPart, old: PartArrays, features: Floats, groups: Integers) -> PartArrays:
    if part.kind == "range":
        return PartArrays(Ranges(*old.references).widened(features, groups).stored)
    points = project(features, old.whitening, part.unit_length)
    if old.whitening is None or part.neighbours > 1:
        references = np.vstack([points, old.references])[: max(MOST_REFERENCES, len(old.references))]
        return PartArrays(references.astype(np.float32), old.whitening)

    # Mahalanobis. The classes' means move together: a few examples of each could not place them apart.
    means, shift = old.references.astype(float), np.zeros(points.shape[1])
    for _ in range(_ROUNDS):
        nearest = (np.square(means).sum(axis=1) - 2 * (points - shift) @ means.T).argmin(axis=1)
        residuals = points - means[nearest]
        shift = residuals.mean(axis=0)
    widening = _widening(residuals - shift)
    return PartArrays(
        ((means + shift) @ widening).astype(np.float32), (old.whitening @ widening).astype(np.float32)
    )


def _widening(residuals: Floats) -> Floats:
    """The (R, R) matrix that whitens (N, R) residuals again, in the directions where they vary more than 1.

    The old covariance, which is the identity here, counts as R examples beside the N new ones.
    """
    count, width = residuals.shape
    _, lengths, directions = np.linalg.svd(residuals, full_matrices=False)
    variances = np.maximum((width + np.square(lengths)) / (width + count), 1)
    widening: Floats = np.eye(width) + directions.T * (variances**-0.5 - 1) @ directions
    return widening
