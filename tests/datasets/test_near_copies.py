import numpy as np
import pytest

from caveat.datasets.tables.near_copies import with_near_copies_grouped
from tests.training.tables import table_of


def agreement(groups, sources):
    """The share of the pairs that either joins, which both join."""
    found, true = (np.triu(each[:, None] == each, 1) for each in (groups, sources))
    return (found & true).sum() / (found | true).sum()


def test_copies_with_noise_are_grouped():
    random = np.random.default_rng(0)
    sources = random.permutation(np.arange(300).repeat(3))
    features = random.normal(size=(300, 6))[sources] + 0.02 * random.normal(size=(900, 6))
    table = table_of(features, y=random.normal(size=300)[sources])
    assert agreement(with_near_copies_grouped(table).groups, sources) > 0.9


def test_measurements_of_one_subject_are_grouped():
    random = np.random.default_rng(0)
    subjects = random.permutation(np.arange(150).repeat(6))
    features = np.c_[random.normal(size=(150, 3)).round(2)[subjects], random.normal(size=(900, 3))]
    table = table_of(features, y=features.sum(axis=1) + 2 * random.normal(size=150)[subjects])
    assert agreement(with_near_copies_grouped(table).groups, subjects) > 0.9


@pytest.mark.parametrize("columns", [1, 2, 3, 12])
@pytest.mark.parametrize("decimals", [0, 6])
def test_independent_rows_are_left_alone(columns, decimals):
    features = np.random.default_rng(0).normal(size=(900, columns)).round(decimals)
    assert with_near_copies_grouped(table_of(features, y=np.sin(features).sum(axis=1))).groups is None
