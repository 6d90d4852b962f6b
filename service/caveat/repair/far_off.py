"""Which recorded inputs must not become familiar: absurd values, and the few that lie far from all the rest."""

from collections import Counter

import numpy as np

from caveat.arrays import Array, Flags
from caveat.bundle.manifest import Manifest
from caveat.bundle.ood_causes import ORDINARY, causes
from caveat.calibration.site import Site
from caveat.datasets.examples import Examples
from caveat.engine.predictor import Predictor
from caveat.inputs.categories import category_key

# In widths of the range that training saw.
_ABSURD = 3
# In multiples of a high OOD score.
_FAR = 3
# So many far-off cases, and such a share of the traffic, are a new kind of input.
_FEWEST_OF_A_KIND, _LEAST_SHARE = 25, 0.05
_FEWEST_OF_A_CATEGORY = 5


def absurd_columns(examples: Examples, manifest: Manifest) -> Array:
    """For each example, the name of a number that is far beyond its range in training, or else an empty string."""
    found = np.full(len(examples), "", object)
    for feature in manifest.input.features:
        if feature.type == "number" and (reach := _ABSURD * (feature.maximum - feature.minimum)):
            values = np.array([row[feature.name] for row in examples.inputs], float)
            found[(values < feature.minimum - reach) | (values > feature.maximum + reach)] = feature.name
    return found


def far_off(site: Site, predictor: Predictor, moved: int) -> Flags:
    """`moved` is the row at which the inputs last changed. Hardly any case of familiar traffic is far off."""
    if not len(rows := np.arange(len(site.answers))):
        return np.zeros(0, bool)
    usual, scores = predictor.promises.answers.ood_scores, site.ood_scores(predictor.ood_score, rows, rows)
    # Some inputs get a huge score by rule, such as for a new category. In some tables that is nothing rare.
    ordinary = usual[causes(usual) == ORDINARY]
    high, highest = np.quantile(ordinary, [0.95, 0.99]) if len(ordinary) else (0, 0)
    rarest = np.nanquantile(usual, [0.99], method="lower")
    far = scores > np.where(causes(scores) == ORDINARY, max(highest, _FAR * high), rarest)
    if (since := far[moved:]).sum() >= max(_FEWEST_OF_A_KIND, _LEAST_SHARE * len(since)):
        far &= scores / _FAR > np.quantile(scores[moved:][since], 0.5, method="higher")
    for column in site.unknown.values() if causes(rarest)[0] == ORDINARY else ():
        counts = Counter(category_key(text) for text in column if text is not None)
        far |= [text is not None and counts[category_key(text)] < _FEWEST_OF_A_CATEGORY for text in column]
    return far
