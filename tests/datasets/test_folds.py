import numpy as np

from caveat.datasets.folds import folds, portion

GROUPS = np.random.default_rng(0).integers(100, 117, 90)
ROWS = np.arange(10, 90)


def test_each_row_is_in_one_fold_and_no_group_is_on_both_sides():
    found = list(folds(ROWS, GROUPS, 5))
    assert sorted(np.concatenate([fold for _, fold in found])) == list(ROWS)
    for rest, fold in found:
        assert len(rest) + len(fold) == len(ROWS)
        assert not set(GROUPS[rest]) & set(GROUPS[fold])


def test_a_portion_takes_whole_groups_up_to_its_size_and_is_never_empty():
    taken, rest = portion(ROWS, GROUPS, 26)
    assert 20 < len(taken) <= 26
    assert not set(GROUPS[taken]) & set(GROUPS[rest])
    assert portion(np.arange(5), np.array([0, 0, 0, 1, 1]), 1)[0].tolist() == [3, 4]
