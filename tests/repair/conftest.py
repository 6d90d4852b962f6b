from functools import partial

import pytest

from tests.record.loop import looping


@pytest.fixture
def served(bundles, tmp_path):
    return partial(looping, bundles, tmp_path)
