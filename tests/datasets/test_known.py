from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest

from caveat.datasets.examples import Examples
from caveat.datasets.known import FILE, noting_examples, seen_by
from caveat.job import Job


def measured(random, count):
    return random.normal(size=(count, 4))


def a_third_blank(random, count):
    return measured(random, count) * (random.random((count, 1)) > 1 / 3)


def few_values(random, count):
    return random.integers(6, size=(count, 4))


def some_values(random, count):
    return random.integers(12, size=(count, 4))


def paired_values(random, count):
    return random.integers(40, size=(count, 2)).repeat(2, axis=1)


def examples(rows):
    inputs = [dict(zip("abcd", row, strict=True)) for row in rows.tolist()]
    return Examples(inputs, ["yes" if row["a"] > 1 else "no" for row in inputs], [""] * len(rows))


def trained_on(rows, tmp_path):
    return SimpleNamespace(further_files={FILE: noting_examples(Job(tmp_path), examples(rows)).known.digests})


@pytest.mark.parametrize(
    ("draw", "count"),
    [*product([measured, a_third_blank, few_values, some_values], [60, 1000]), (paired_values, 1000)],
)
def test_new_rows_that_repeat_training_rows_are_no_leak(draw, count, tmp_path):
    random = np.random.default_rng(0)
    assert not seen_by([trained_on(draw(random, 2000), tmp_path)], examples(draw(random, count))).any()


@pytest.mark.parametrize("copies", [1, 4])
@pytest.mark.parametrize("draw", [measured, a_third_blank, some_values])
def test_the_training_rows_are_a_leak(draw, copies, tmp_path):
    rows = draw(np.random.default_rng(0), 500).repeat(copies, axis=0)
    assert seen_by([trained_on(rows, tmp_path)], examples(rows)).all()


def test_what_is_left_of_a_partial_leak_has_its_share_of_recurring_rows(tmp_path):
    rows = a_third_blank(np.random.default_rng(0), 3000)
    seen = seen_by([trained_on(rows[:2000], tmp_path)], examples(rows))
    blank = ~rows.any(axis=1)
    assert (seen[~blank] == (np.arange(3000) < 2000)[~blank]).all()
    assert blank[~seen].mean() == pytest.approx(1 / 3, abs=0.03)
