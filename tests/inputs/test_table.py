import tracemalloc
from datetime import date
from decimal import Decimal

import numpy as np
import pytest

from caveat import InputError
from caveat.bundle.schema import BooleanFeature, CategoryFeature, DateFeature, NumberFeature, TableInput
from caveat.inputs import TableEncoder

ENCODER = TableEncoder(
    TableInput(
        features=[
            NumberFeature(name="age", mean=10, scale=2, minimum=0, maximum=20),
            CategoryFeature(name="site", categories=["North Bay", "7"], rare=["Isle"], missing=True),
            BooleanFeature(name="wet"),
            DateFeature(name="at", mean=0, scale=86400, cycles=["day"]),
        ]
    )
)
ROW = {"age": 14, "site": "7", "wet": False, "at": "1970-01-02T06:00"}


def encode(**changes):
    return ENCODER.encode([ROW, ROW | changes])


def test_a_row_becomes_standardised_numbers_one_hot_categories_and_cycles():
    assert encode().tensor[0] == pytest.approx([2, 0, 1, 0, -1, 1.25, 1, 0], abs=1e-6)


@pytest.mark.parametrize(
    "changes",
    [
        {"age": np.float32(14)},
        {"age": Decimal(14)},
        {"site": 7},
        {"site": 7.0},
        {"wet": 0},
        {"wet": np.False_},
        {"at": "1970-01-02 08:00+02:00"},
        {"a key that the model does not use": [1]},
    ],
)
def test_another_spelling_of_the_same_row_is_encoded_the_same(changes):
    plain, other = encode(**changes).tensor
    assert plain.tolist() == other.tolist()


def test_a_date_is_its_midnight():
    assert encode(at=date(1970, 1, 3)).tensor[1, 5:] == pytest.approx([2, 0, 1])


@pytest.mark.parametrize(
    ("site", "columns", "unseen"),
    [
        (" north  bay", [1, 0, 0], False),
        (None, [0, 0, 1], False),
        ("Isle", [0, 0, 0], False),
        ("Moon", [0, 0, 0], True),
    ],
)
def test_categories_known_missing_rare_and_unseen(site, columns, unseen):
    batch = encode(site=site)
    assert (batch.tensor[1, 1:4].tolist(), batch.unseen) == (columns, [False, unseen])


def test_a_long_text_for_a_category_takes_no_more_than_its_size():
    text = "ab " * 100_000
    tracemalloc.start()
    try:
        assert encode(site=text).unseen == [False, True]
        assert tracemalloc.get_traced_memory()[1] < 2 * len(text)
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("age", "secret", "must be a number, not text"),
        ("age", True, "must be a number"),
        ("age", None, "cannot be null"),
        *[("age", value, "finite") for value in (float("nan"), float("-inf"), 1e39, 10**400)],
        ("site", ["secret"], "not a list"),
        ("site", float("nan"), "NaN"),
        ("wet", "secret", "true or false"),
        ("wet", 2, "true or false"),
        ("at", "secret", "ISO 8601"),
        ("at", 20240101, "ISO 8601"),
    ],
)
def test_a_bad_cell_is_named_and_never_repeated(field, value, message):
    with pytest.raises(InputError, match=f'input 1, "{field}": .*{message}') as caught:
        encode(**{field: value})
    assert "secret" not in str(caught.value)


def test_an_absent_feature_is_an_error_even_where_null_is_accepted():
    with pytest.raises(InputError, match='"site": this required feature is missing'):
        ENCODER.encode([{"age": 1}])


def test_an_input_that_is_no_row_lists_the_features():
    with pytest.raises(InputError, match="age, site, wet, at"):
        ENCODER.encode([[1, 2, 3]])


NUMBERS = TableEncoder(
    TableInput(
        features=[
            NumberFeature(name="a", mean=10, scale=3, minimum=0, maximum=20),
            NumberFeature(name="b", mean=-1, scale=1e-300, minimum=-2, maximum=0),
        ]
    )
)


@pytest.mark.parametrize("odd", [7, -0.1, 1e30, 2**70 + 1, np.float32(2.5), Decimal("0.3")])
def test_many_rows_of_numbers_are_encoded_as_each_is_alone(odd):
    rows = [{"b": -1, "a": at / 7, "note": "text"} for at in range(40)] + [{"a": odd, "b": odd}]
    alone = [NUMBERS.encode([row]).tensor[0] for row in rows]
    np.testing.assert_array_equal(NUMBERS.encode(rows).tensor, alone, strict=True)


@pytest.mark.parametrize("bad", [None, True, "1", [1], float("nan"), float("inf"), 1e39, 10**400])
def test_a_bad_number_among_many_rows_is_named(bad):
    with pytest.raises(InputError, match='input 40, "b"'):
        NUMBERS.encode([{"a": 1, "b": 2}] * 40 + [{"a": 1, "b": bad}])
