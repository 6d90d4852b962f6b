import pytest

from caveat.bundle.manifest import Target
from caveat.wording import figure_rows, number

PRICE, WEIGHT = Target(name="price", unit="USD", mean=0, scale=1), Target(name="weight", mean=0, scale=1)


@pytest.mark.parametrize(
    ("value", "written"),
    [
        (40682.4, "40,682"),
        (-1234567.8, "-1,234,568"),
        (999.99, "1,000"),
        (5.8812, "5.881"),
        (0.00123, "0.00123"),
    ],
)
def test_an_everyday_number_has_no_exponent(value, written):
    assert number(value) == written


def test_an_error_is_given_in_its_targets_unit():
    assert figure_rows({"rmse": 40682.4, "nll": 1}, [PRICE]) == [("RMSE", "40,682 USD"), ("NLL", "1.000")]
    both = figure_rows({"mae": {"price": 2.5, "weight": 0.5}}, [PRICE, WEIGHT])
    assert both == [("mean absolute error, price", "2.5 USD"), ("mean absolute error, weight", "0.5")]
