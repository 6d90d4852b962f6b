"""What would make a calibration row unfamiliar, if the schema had not been fitted to that row too."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from caveat.arrays import Flags, Floats
from caveat.bundle import Bundle
from caveat.bundle.ood_causes import UNSEEN, causes, raised, surprise
from caveat.bundle.schema import TableInput
from caveat.datasets.tables.copies import originals
from caveat.datasets.tables.training import TrainingTable
from caveat.heads.rows import Rows
from caveat.ood.ranges import Ranges

_LONG_TAIL = 10


@dataclass
class LoneValues(Rows):
    """New rows bring such values as often, so the false-alarm promise must count them."""

    unseen: Floats
    """The surprise of a category, or a gap, that no other row or group has in its column."""
    excess: Floats
    """How far the row's numbers lie beyond those of all other rows or groups."""

    @classmethod
    def of(
        cls,
        table: TrainingTable,
        schema: TableInput,
        encoded: Floats,
        ignored: Sequence[int],
        known: Mapping[str, Collection[str]] | None = None,
    ) -> Self:
        """`ignored` are columns of the `encoded` rows. `known` are the categories that an imported model lists."""
        groups = originals(table) if table.groups is None else table.groups
        unseen, surprises = np.zeros(len(groups)), surprise(schema.features)
        for column in table.features:
            marks = column.values if column.type == "category" else [value is None for value in column.values]
            lone = _lone(marks, groups.tolist(), (known or {}).get(column.name, ()))
            unseen = np.maximum(unseen, lone * surprises[column.name])
        return cls(unseen, Ranges.of(schema).ignoring(tuple(ignored)).held_out(encoded, groups))

    def raised(self, scores: Floats) -> Floats:
        return raised(scores, self.unseen, self.excess)


def usual_new_categories(bundle: Bundle) -> list[str]:
    """A caution, where the calibration rows bring more new categories than can be flagged."""
    answers, rate = bundle.arrays.examples, bundle.manifest.defaults.false_alarm_rate
    scores = answers.ood_scores[~np.isnan(answers.ood_scores)]
    if (share := np.mean(causes(scores) == UNSEEN)) <= rate / 2:
        return []
    return [
        f"{share:.0%} of the calibration rows hold a category that no other row has, so new categories are usual "
        "here. Only the oddest rows with one are flagged, and they take half of the false-alarm rate. Merge the "
        "rare categories, or leave their column out"
    ]


def _lone(marks: Sequence[Any], groups: list[int], known: Collection[str]) -> Flags:
    holders = defaultdict(set)
    for mark, group in zip(marks, groups, strict=True):
        holders[mark].add(group)
    lone = [mark for mark, own in holders.items() if len(own) == 1 and mark is not False]
    lone = [lone[at] for at in np.random.default_rng(0).permutation(len(lone))]
    if len(lone) >= _LONG_TAIL and all(mark is None or mark in known for mark in holders):
        # So long a tail is all known only if the list was made with these rows, as pandas does before a split. New
        # rows still bring new categories: by Heaps' law, at this share of the lone rows' rate.
        share = (len(known) / len(holders)) ** (1 - len(holders) / len(lone))
        unseen = set(lone[: math.ceil(share * len(lone))])
    else:
        unseen = set(lone).difference(known)
    return np.array([mark in unseen for mark in marks])
