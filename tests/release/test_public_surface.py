import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import caveat


def test_the_exports_are_exactly_these():
    assert set(caveat.__all__) == {
        *("load", "Model", "Client", "AsyncClient"),
        *("Result", "ClassificationResult", "RegressionResult", "MultiRegressionResult", "DepthResult"),
        *("JudgeResult", "Interval", "MapSummary", "Reason"),
        *("CaveatError", "InputError", "ServiceError", "BundleError", "DeviceError"),
    }
    assert all(getattr(caveat, name) for name in caveat.__all__)
    with pytest.raises(AttributeError):
        caveat.Predictor  # noqa: B018


def test_the_version_is_the_projects():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())
    assert caveat.__version__ == project["project"]["version"]


def test_nothing_heavy_is_imported_before_it_is_used():
    script = (
        "import sys, caveat; assert 'numpy' not in sys.modules; "
        "caveat.Client; assert not {'onnxruntime', 'fastapi', 'pyarrow'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
