"""What a test does when the machine lacks something that it needs."""

import os

import pytest


def missing(reason):
    """Skip on a user's machine. CI installs everything, so there a skip would hide a fault."""
    if os.environ.get("CAVEAT_TEST_REQUIRE") == "1":
        pytest.fail(reason)
    pytest.skip(reason)
