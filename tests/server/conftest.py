import httpx
import pytest

from tests.serving import serving


@pytest.fixture(scope="session")
def served(bundles):
    """One real process with every tiny bundle and the default settings."""
    with serving(bundles) as server:
        yield server


@pytest.fixture(scope="session")
def http(served):
    with httpx.Client(base_url=served.url, timeout=60) as client:
        yield client
