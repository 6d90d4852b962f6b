"""Rows that are exact copies of another, told from rows that merely happen to be equal."""

import hashlib
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

from caveat.arrays import Integers
from caveat.datasets.near_copies import linked_groups
from caveat.datasets.tables.training import TrainingTable

# With fewer distinct rows than this, or one row making more than this share, repeats are what the table is.
_FEWEST_DISTINCT, _LARGEST_SHARE = 60, 0.1
# How many other rows chance must be expected to make equal to one, to explain its repeats.
_BY_CHANCE = 0.5
_SHORTEST_COPY = 30


def originals(table: TrainingTable) -> Integers:
    """For each row the first that it is a copy of, or itself.

    Equal rows are no copies where new rows will repeat them too, since a model may then rightly know them:
    where the same features also come with another target, where the columns have so few values that chance
    explains the repeat, and where the table has hardly any distinct rows. Rows of two groups are not equal.
    """
    features = np.array([_codes(column.values) for column in table.features]).T
    if table.groups is not None:
        features = np.c_[features, table.groups]
    whole = np.c_[features, np.array([_codes(column.values) for column in table.targets]).T]
    _, first, kinds, sizes = np.unique(whole, True, True, True, axis=0)
    _, alike, alike_sizes = np.unique(features, False, True, True, axis=0)
    count = len(whole)
    log_chance = sum(np.log(np.bincount(column)[column] / count) for column in features.T)
    natural = (
        (alike_sizes[alike] > sizes[kinds])
        | (log_chance > np.log(_BY_CHANCE / count))
        | (sizes[kinds] > _LARGEST_SHARE * count)
        | (len(sizes) < _FEWEST_DISTINCT)
        # An answer and a confidence do not tell one case from another.
        | all(column.type in ("answer", "confidence") for column in table.features)
    )
    return np.where(natural, np.arange(count), first[kinds])


def same_texts(table: TrainingTable) -> Integers | None:
    """A number for each row, shared by rows whose texts are all the same. None where no rows share one.

    A short text such as "thanks", or a very common one, will come again in new rows, and so makes no copy.
    """
    texts = zip(*(column.values for column in table.features if column.type == "text"), strict=True)
    joined = [" ".join(filter(None, row)) for row in texts]
    _, first, kinds, sizes = np.unique(list(map(copy_key, joined)), True, True, True)
    copied = (sizes[kinds] > 1) & (sizes[kinds] <= _LARGEST_SHARE * len(joined) / 5)
    copied &= np.array([len(text) >= _SHORTEST_COPY for text in joined], bool)
    return np.where(copied, first[kinds], np.arange(len(joined))) if copied.any() else None


def copy_key(text: str) -> str:
    """The same for texts that differ only in case or spacing."""
    plain = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    return hashlib.blake2b(plain.encode(), digest_size=8).hexdigest()


def joined_groups(first: Integers, second: Integers) -> Integers:
    """The finest groups that keep those of both whole."""
    pairs = [
        np.c_[np.arange(len(own)), firsts[kinds]]
        for own in (first, second)
        for _, firsts, kinds in [np.unique(own, True, True)]
    ]
    return linked_groups(len(first), np.concatenate(pairs))


def _codes(values: Sequence[Any]) -> list[int]:
    places: dict[Any, int] = {}
    return [places.setdefault(value, len(places)) for value in values]
