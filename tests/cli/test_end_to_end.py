"""From files to HTTP: `caveat train` for each task, then a real server process."""

import httpx
import numpy as np
import pytest
from click.testing import CliRunner

from caveat import load
from caveat.cli import caveat
from tests import rooms, sites, tiny
from tests.answers import assert_same_answers, map_values
from tests.serving import serving

# Enough to calibrate on that, with the fresh examples, coverage is within five points of its promise at 3σ.
TRAINING = {
    "regression": (3500, "table --target price --epochs 4"),
    "multi_regression": (3500, "table --target price --target weight --epochs 4"),
    "classification": (3500, "table --target label --epochs 4"),
    "shapes": (3000, "images --backbone lenet5 --epochs 2"),
    "depth": (300, "depth --backbone {backbone} --image-size 56 --epochs 3"),
}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    data, models = tmp_path_factory.mktemp("data"), tmp_path_factory.mktemp("models")
    backbone = rooms.write_backbone(data / "backbone")
    for name, (count, flags) in TRAINING.items():
        path = sites.save(name, tiny.examples(name, count), data / name)
        words = [word.format(backbone=backbone) for word in flags.split()]
        command = ["train", *words, str(path), "--device", "cpu", "--out", str(models / name)]
        assert CliRunner().invoke(caveat, command, catch_exceptions=False).exit_code == 0
    with serving(models) as server:
        yield models, server.url


def ask(url, name, examples, **options):
    results = []
    for chunk in examples.chunks(64):
        request = {"model": name, "inputs": list(map(tiny.request_input, chunk.inputs)), **options}
        results += (
            httpx.post(f"{url}/predict", json=request, verify=False).raise_for_status().json()["results"]
        )
    return results


@pytest.mark.parametrize("name", TRAINING)
def test_the_server_and_this_process_give_the_same_answers(trained, name):
    models, url = trained
    examples = tiny.examples(name, 5, seed=1)
    local = load(models / name, device="cpu").predict(examples.inputs)
    assert_same_answers(ask(url, name, examples), [result.to_dict() for result in local])


@pytest.mark.parametrize("name", ["classification", "shapes"])
def test_a_classifier_has_learned_and_its_sets_cover(trained, name):
    examples = tiny.examples(name, 1500, seed=1)
    pairs = list(zip(ask(trained[1], name, examples), examples.truths, strict=True))
    assert np.mean([result["prediction"] == truth for result, truth in pairs]) > 0.6
    assert np.mean([truth in result["prediction_set"] for result, truth in pairs]) > 0.86


@pytest.mark.parametrize("name", ["regression", "multi_regression", "depth"])
def test_a_regressor_has_learned_and_its_intervals_cover(trained, name):
    examples = tiny.examples(name, 192 if name == "depth" else 1500, seed=1)
    results, truths = ask(trained[1], name, examples, map_size="input"), np.array(examples.truths)
    read = {"regression": float, "multi_regression": lambda named: [*named.values()], "depth": map_values}[
        name
    ]
    predictions = np.array([read(result["prediction"]) for result in results])
    lower, upper = (
        np.array([read(result["interval"][end]) for result in results]) for end in ("lower", "upper")
    )
    assert np.abs(predictions - truths).mean() < 0.75 * np.abs(truths - truths.mean(axis=0)).mean()
    inside = (lower <= truths) & (truths <= upper)
    # A depth interval is the hull of one for each band of distance, so it covers more than any of them.
    most = 0.97 if name == "depth" else 0.95
    assert 0.85 < (inside.all(axis=1) if name == "multi_regression" else inside).mean() < most
