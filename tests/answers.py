"""Comparing answers in their JSON form."""

from base64 import b64decode

import numpy as np
import pytest


def map_values(encoded):
    return np.frombuffer(b64decode(encoded["data"]), "<f4").reshape(encoded["shape"])


def assert_same_answers(found, expected, tolerance=1e-4, place="answer"):
    """The same but for rounding."""
    if isinstance(expected, dict):
        assert found.keys() == expected.keys(), place
        if expected.get("dtype") == "float32" and "data" in expected:
            np.testing.assert_allclose(map_values(found), map_values(expected), rtol=tolerance, err_msg=place)
            found, expected = found | {"data": None}, expected | {"data": None}
        for key in expected:
            assert_same_answers(found[key], expected[key], tolerance, f"{place}.{key}")
    elif isinstance(expected, list):
        for at, pair in enumerate(zip(found, expected, strict=True)):
            assert_same_answers(*pair, tolerance, f"{place}[{at}]")
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=tolerance, abs=1e-9), place
    else:
        assert found == expected, place
