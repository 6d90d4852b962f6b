import numpy as np
import pytest

from caveat.calibration.bias import bias


def test_a_plain_offset_is_found_despite_a_wrong_label_and_empty_cells():
    errors = np.random.default_rng(0).normal([5, -2], 1, (200, 2))
    errors[0, 0], errors[100:, 1] = 1e6, np.nan
    assert bias(errors, np.arange(200)) == pytest.approx([5, -2], abs=0.25)


@pytest.mark.parametrize("copies", [1, 20])
def test_chance_is_rarely_taken_for_a_bias_even_among_near_copies(copies):
    errors = np.random.default_rng(0).normal(size=(30, 200)).repeat(copies, axis=0)
    assert np.count_nonzero(bias(errors, np.arange(30).repeat(copies))) < 0.1 * 200
