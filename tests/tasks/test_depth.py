import numpy as np
import pytest

from caveat.bundle import read_bundle
from caveat.engine.predictor import Predictor
from caveat.errors import LimitError
from tests.answers import map_values


@pytest.fixture(scope="module")
def depth(bundles):
    return Predictor(read_bundle(bundles / "depth"), "cpu", 1)


def photo(height, width):
    """Dark, and so far, on the left."""
    pixels = np.full((height, width, 3), 160, np.uint8)
    pixels[:, : width // 2] = 80
    return pixels


@pytest.mark.parametrize(
    ("size", "shape"),
    [((300, 400), (24, 32)), ((400, 300), (32, 24)), ((100, 300), (16, 48)), ((1, 5000), (1, 768))],
)
def test_a_map_covers_the_whole_photo_in_its_aspect_ratio(depth, size, shape):
    (result,) = depth.predict([photo(*size)])
    assert result.prediction.shape == result.interval.upper.shape == result.epistemic_variance.shape == shape
    assert (result.prediction > np.e).mean(axis=0).round().tolist() == [1] * (shape[1] // 2) + [0] * (
        shape[1] // 2
    )


def test_maps_come_at_the_photos_size_on_request_and_only_where_asked(depth):
    (result,) = depth.predict([photo(50, 90)], depth.options(maps=["prediction"], map_size="input"))
    answer = result.to_dict()
    values = map_values(answer["prediction"])
    assert values.shape == (50, 90)
    assert (values == result.prediction).all()
    assert [answer["prediction"][key] for key in ("min", "mean", "max")] == pytest.approx(
        [values.min(), values.mean(), values.max()]
    )
    assert answer["interval"]["lower"].keys() == {"shape", "dtype", "min", "mean", "max"}


def test_the_limit_on_a_response_counts_the_maps_that_were_asked_for(depth):
    batch = depth.prepare([photo(100, 100)])
    depth.check_map_size(batch, depth.options(maps=["interval"], map_size="input"), 80_000)
    with pytest.raises(LimitError, match="ask for fewer"):
        depth.check_map_size(batch, depth.options(map_size="input"), 80_000)
