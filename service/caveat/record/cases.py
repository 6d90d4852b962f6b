"""Which of a record's audited truths are a fair sample of distinct cases. The audit, evaluation and repair agree."""

import hashlib
import math
import re
import zlib
from collections.abc import Sequence

import numpy as np

from caveat.arrays import Array, Flags
from caveat.bundle.answers import LabelledAnswers
from caveat.bundle.ood_causes import ORDINARY, causes
from caveat.record.entries import Answer, Audit

# Where more than this share of the calibration examples equal another, equal inputs are usually different cases.
_RECURRING = 0.1
_UNLIKELY_RUN = 1e-3
_FRACTION = re.compile(r"\d+\.\d+(?:e-?\d+)?")
_SAID = (
    "prediction",
    "probability_right",
    "vacuity",
    "ood_p_value",
    "aleatoric_variance",
    "epistemic_variance",
)


def case_key(answer: Answer) -> int:
    """The same for a case that is sent again. Odd if the caller has named the case, with a reference.

    An input that is not at hand is known by what the model said of it, rounded since batch-mates move the last digits.
    """
    if answer.reference is not None:
        content = answer.reference.encode()
    elif answer.input is not None:
        content = answer.input if isinstance(answer.input, bytes) else ascii(answer.input).encode()
    else:
        said = ascii([answer.result.get(name) for name in _SAID])
        content = _FRACTION.sub(lambda found: f"{float(found[0]):.4g}", said).encode()
    digest = int.from_bytes(hashlib.blake2b(content, digest_size=7).digest())
    return 2 * digest + (answer.reference is not None)


def first_of_each_case(keys: Array, calibration: LabelledAnswers) -> Flags:
    """For keys in order of time.

    Some tables have so few distinct rows that equal ones are different cases, and to count each once would leave
    mostly odd ones. There, with no reference, only a longer run of equal inputs than chance explains is one case.
    """
    first = np.zeros(len(keys), bool)
    first[np.unique(keys, return_index=True)[1]] = True
    if not len(keys) or not (commonest := _commonest_share(calibration)):
        return first
    starts = np.r_[True, keys[1:] != keys[:-1]]
    runs = starts.cumsum() - 1
    by_chance = np.bincount(runs)[runs] - 1 <= math.log(_UNLIKELY_RUN) / math.log(commonest)
    return np.where(keys % 2 == 1, first, starts | by_chance)


def _commonest_share(calibration: LabelledAnswers) -> float:
    """Of the input that recurs most, or 0 where inputs seldom do."""
    scores = calibration.ood_scores[np.unique(calibration.groups, return_index=True)[1]]
    counts = np.unique_counts(scores[causes(scores) == ORDINARY]).counts
    recurring = counts[counts > 1].sum() > _RECURRING * len(scores)
    return min(float(counts.max() / len(scores)), 0.99) if recurring else 0.0


def labelled_shares(audit: Audit) -> dict[str, float]:
    return {
        verdict: labelled / total
        for verdict, labelled in audit.labelled.items()
        if (total := labelled + audit.unlabelled[verdict])
    }


def labelling_bias(audit: Audit) -> int:
    """1 where the `accept` answers get their truth clearly more often than the rest, −1 where less often, else 0."""
    have, lack = audit.labelled["accept"], audit.unlabelled["accept"]
    others_have, others_lack = sum(audit.labelled.values()) - have, sum(audit.unlabelled.values()) - lack
    if not (have + others_have and have + lack and others_have + others_lack):
        return 0
    own, others = have / (have + lack), others_have / (others_have + others_lack)
    total, labelled = have + lack + others_have + others_lack, have + others_have
    variance = (
        labelled * (total - labelled) / total**2 * (1 / (have + lack) + 1 / (others_have + others_lack))
    )
    if min(own, others) > 0.7 * max(own, others) or abs(own - others) < 3 * variance**0.5:
        return 0
    return 1 if own > others else -1


def fair_sample(audit: Audit, ids: Sequence[str], verdicts: Sequence[str]) -> Flags:
    """Of one version's labelled answers. If one verdict is labelled more often, its examples are downsampled."""
    if not labelling_bias(audit):
        return np.ones(len(ids), bool)
    shares = labelled_shares(audit)
    chances = [min(shares.values()) / (shares.get(verdict) or 1) for verdict in verdicts]
    return np.array([zlib.crc32(id.encode()) / 2**32 for id in ids]) < np.array(chances)
