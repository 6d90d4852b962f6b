"""Rows that are nearly the same: copies with a little noise, or several measurements of one subject."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import scipy

from caveat.arrays import Array, Flags, Floats, Integers
from caveat.datasets.near_copies import linked_groups
from caveat.datasets.tables.copies import originals
from caveat.datasets.tables.plain_model import PlainModel, as_numbers, is_ordered, target_matrix
from caveat.datasets.tables.training import TrainingTable
from caveat.progress import say

_NEIGHBOURS, _SORTED_COLUMNS, _WINDOW, _DIMENSIONS, _SAMPLE = 24, 6, 4, 10, 500
# How much closer than any other row a row's copies are: as a ratio of distances, and in nats of surprise.
_CLOSER, _MORE_SURPRISING = 2.5, 5
# Once a table is known to hold copies, this part of either is enough.
_LENIENT = 0.6
# A copy gives a target away if it is off by less than this share of what the next closest row is.
_TELLING = 0.7
_FEWEST_ROWS, _LEAST_SHARE, _LARGEST_GROUP = 100, 0.15, 0.03

Closeness = Callable[[Integers, Integers], Array]
"""Of rows (N, 1) to others (N, K), in units of the gap that sets a row's copies apart from the rest."""


def with_near_copies_grouped(table: TrainingTable) -> TrainingTable:
    """Only where many rows have near copies, and those give their targets away."""
    values = np.array([as_numbers(column) for column in table.features]).T
    # Equal rows are for `originals` to judge. A gap counts as a value below all others.
    values = np.where(np.isnan(values), np.nanmin(values, axis=0, initial=0) - 1, values)
    values, first, kinds = np.unique(values, True, True, axis=0)
    if table.groups is not None or (count := len(values)) < _FEWEST_ROWS:
        return table
    space = _Space(values, ordered := np.array(list(map(is_ordered, table.features))))
    # In few dimensions, chance puts many rows that close.
    least = _LEAST_SHARE + 1.6 * _CLOSER ** -int(max(1, ordered.sum()))
    targets, sample = target_matrix(table)[first], np.random.default_rng(0).permutation(count)[:_SAMPLE]

    def tells(closeness: Closeness) -> bool:
        others, copies = space.closest(sample, closeness, 1)
        if len(found := np.flatnonzero(copies)) < least * len(sample):
            return False
        own, copy, other = sample[found], others[found, 0], others[found, copies[found]]
        return any(
            np.abs(each[own] - each[copy]).sum() < _TELLING * np.abs(each[own] - each[other]).sum()
            for each in (targets, PlainModel(table.features, first).cross_validated(targets))
        )

    links = []
    for closeness in filter(tells, (space.nearness, space.surprise)):
        for rows in np.array_split(np.arange(count), count // _SAMPLE + 1):
            others, copies = space.closest(rows, closeness, _LENIENT)
            links.append(np.c_[np.repeat(rows, copies), others[np.arange(others.shape[1]) < copies[:, None]]])
    if not links:
        return table
    linked = linked_groups(count, np.concatenate(links))
    groups, largest = linked[kinds], max(_LARGEST_GROUP * len(kinds), _NEIGHBOURS / 2)
    # A long chain is a dense region, and no set of copies.
    if not (near := (np.bincount(linked)[groups] > 1) & (np.bincount(groups)[groups] <= largest)).any():
        return table
    one, other = (table.numbers[at] for at in np.flatnonzero(groups == groups[near][0])[[0, -1]])
    say(
        f"{near.sum():,} rows have near copies, such as rows {one} and {other}, and stay with them in every "
        "split. If a column says which rows belong together, pass it as --group; --random-split turns this off"
    )
    return replace(table, groups=np.where(near, groups, count + originals(table)))


class _Space:
    def __init__(self, values: Floats, ordered: Flags) -> None:
        self._ordered, count = ordered, len(values)
        codes = [np.unique(column, return_inverse=True)[1] for column in values.T]
        self._codes, shares = np.array(codes).T, np.array([np.bincount(own)[own] / count for own in codes]).T
        self._nats = -np.log(shares)
        centred = values - values.mean(axis=0)
        self._scaled = np.arcsinh(centred / (np.abs(centred).mean(axis=0) + 1e-30)).astype(np.float32)
        self._points = self._scaled @ np.linalg.eigh(self._scaled.T @ self._scaled)[1][:, -_DIMENSIONS:]
        self._tree = scipy.spatial.KDTree(self._points)
        finest = np.argsort(shares.mean(axis=0))[:_SORTED_COLUMNS]
        orders = [np.lexsort(values[:, np.roll(finest, -at)[::-1]].T) for at in range(len(finest))]
        self._orders = [(order, np.argsort(order)) for order in orders]

    def nearness(self, rows: Integers, others: Integers) -> Array:
        """Finds copies with noise in every column."""
        apart = self._scaled[others] - self._scaled[rows]
        distances: Array = np.linalg.norm(np.where(self._ordered, apart, apart != 0), axis=2)
        return -np.log(distances + 1e-9) / math.log(_CLOSER)

    def surprise(self, rows: Integers, others: Integers) -> Array:
        """Finds rows that agree in some columns: Σ −log(the share of rows with a value that both have)."""
        nats: Array = ((self._codes[others] == self._codes[rows]) * self._nats[rows]).sum(axis=2)
        # With many columns, the gaps between unrelated rows grow too.
        return nats / np.maximum(_MORE_SURPRISING, np.median(nats, axis=1, keepdims=True) / 3)

    def closest(self, rows: Integers, closeness: Closeness, gap: float) -> tuple[Integers, Integers]:
        """For each row the closest others, in order, and how many of them are its copies.

        The candidates are its neighbours in space, and in the order of each column with many values.
        """
        own, steps = rows[:, None], np.arange(-_WINDOW, _WINDOW + 1)
        around = self._tree.query(self._points[rows], _NEIGHBOURS + 1, eps=0.5)[1]
        beside = [order.take(places[own] + steps, mode="wrap") for order, places in self._orders]
        others = np.sort(np.hstack([around, *beside]))
        close = np.where(
            (others == own) | (others == np.roll(others, 1, axis=1)), -np.inf, closeness(own, others)
        )
        best = np.argsort(-close)[:, :_NEIGHBOURS]
        gaps = -np.diff(np.take_along_axis(close, best, 1))
        return np.take_along_axis(others, best, 1), np.where(
            gaps.max(axis=1) >= gap, gaps.argmax(axis=1) + 1, 0
        )
