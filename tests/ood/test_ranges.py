import numpy as np
import pytest

from caveat.bundle.schema import BooleanFeature, NumberFeature, TableInput
from caveat.inputs import TableEncoder
from caveat.ood.ranges import Ranges

SCHEMA = TableInput(
    features=(
        NumberFeature(name="cement", mean=281, scale=104, minimum=102, maximum=540),
        BooleanFeature(name="wet"),
        NumberFeature(name="slag", mean=73.7, scale=85.7, minimum=0, maximum=359, missing=True),
        NumberFeature(name="age", mean=45.2, scale=62.5, minimum=1, maximum=365),
        NumberFeature(name="debt", mean=-30, scale=20, minimum=-90, maximum=0),
        NumberFeature(name="change", mean=0.1, scale=1, minimum=-3, maximum=3),
    )
)
ROW = {"cement": 300, "wet": True, "slag": 0, "age": 28, "debt": 0, "change": 0}


def encoded(*changes):
    return TableEncoder(SCHEMA).encode([ROW | change for change in changes]).tensor


@pytest.mark.parametrize(
    "change", [{}, {"cement": 95}, {"cement": 560}, {"slag": None}, {"age": 0.5}, {"change": -3.3}], ids=str
)
def test_a_number_in_or_just_beyond_its_range_is_familiar(change):
    assert Ranges.of(SCHEMA)(encoded(change)).tolist() == [0]


def test_a_number_well_beyond_its_range_is_unfamiliar_and_a_new_sign_most_of_all():
    beyond = Ranges.of(SCHEMA)(encoded({"cement": 51}, {"cement": 650}, {"change": -4}, {"age": 3000}))
    signs = Ranges.of(SCHEMA)(encoded({"slag": -0.01}, {"age": -28}, {"age": 0}, {"debt": 0.5}))
    assert 0 < beyond.min() < beyond.max() < signs.min()


def test_an_ignored_column_has_no_range():
    assert Ranges.of(SCHEMA).ignoring((0,))(encoded({"cement": -1e9})).tolist() == [0]


def test_a_row_that_set_a_range_is_measured_without_its_own_group():
    rows = encoded({}, {"cement": 310}, {"age": 365}, {"age": 360}, {"change": -3})
    assert (Ranges.of(SCHEMA).held_out(rows, np.arange(5)) > 0).tolist() == [False] * 4 + [True]
    assert (Ranges.of(SCHEMA).held_out(rows, np.array([0, 1, 2, 2, 3])) > 0).tolist() == [False] * 2 + [
        True
    ] * 3


def test_a_site_widens_a_range_but_one_faulty_case_does_not():
    rows = encoded({"cement": 900}, {"cement": 910}, {"age": -28}, {"age": -28}, {})
    widened = Ranges.of(SCHEMA).widened(rows, np.array([0, 1, 2, 2, 3]))
    assert (widened(rows) > 0).tolist() == [False, False, True, True, False]
