"""The built wheel, away from the checkout and with the training libraries out of reach."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import httpx
import pytest

from tests.serving import serving

ROOT = Path(__file__).parents[2]
SHIPPED = ["cifar10", "concrete", "depth", "fashion"]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    (wheel,) = folder.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)
    for name in ("torch", "transformers", "onnx"):
        (folder / f"{name}.py").write_text(f"raise ModuleNotFoundError(name={name!r})")
    return folder


def run(installed, *arguments):
    environment = os.environ | {"PYTHONPATH": str(installed)}
    return subprocess.run(
        [sys.executable, *arguments], env=environment, cwd=installed, capture_output=True, text=True
    )


def test_it_serves_every_shipped_model_and_its_pages(installed):
    assert run(installed, "-c", "import caveat_models; print(caveat_models.__file__)").stdout.startswith(
        str(installed)
    )
    with (
        serving(env={"PYTHONPATH": installed}) as server,
        httpx.Client(base_url=server.url, timeout=60) as client,
    ):
        models = client.get("/models").json()["models"]
        assert [model["name"] for model in models] == SHIPPED
        for model in models:
            (result,) = client.post("/predict", json=model["example"]).raise_for_status().json()["results"]
            assert not result["ood"], model["name"]
        assert [client.get(path).status_code for path in ("/", "/docs")] == [200, 200]


def test_the_shipped_bundles_stay_within_40_megabytes(installed):
    assert 0 < sum(file.stat().st_size for file in installed.glob("caveat_models/*/*")) <= 40e6


def test_every_command_is_listed_and_training_says_what_it_lacks(installed):
    listed = run(installed, "-m", "caveat", "--help").stdout
    assert all(name in listed for name in ("serve", "predict", "train", "calibrate", "evaluate", "reproduce"))
    table = ROOT / "examples" / "deliveries.csv"
    target = table.read_text().splitlines()[0].split(",")[-1]
    refused = run(installed, "-m", "caveat", "train", "table", table, "--target", target, "--out", "model")
    assert refused.returncode == 1
    assert refused.stderr.splitlines()[-1].endswith('pip install ".[train]"')
