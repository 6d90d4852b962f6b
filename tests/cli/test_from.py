import csv
from pathlib import Path

import numpy as np
import pytest
import torch
from click.testing import CliRunner

import caveat
from caveat.bundle import read_bundle
from caveat.cli import caveat as command
from caveat.engine.runtime import Runtime
from caveat.errors import CaveatError
from caveat.inputs.batch import Layout
from caveat.job import Job
from caveat_training.export import export
from caveat_training.networks.classifiers import NETWORKS, as_pixels
from caveat_training.networks.depth import DepthNetwork
from caveat_training.networks.pretrained import Pretrained
from caveat_training.quantise import quantise
from caveat_training.recipes.depth import _start_from
from caveat_training.recipes.start import Start, graph_weights
from tests import rooms, sites, tiny

FORMAT_1 = Path(__file__).parents[1] / "fixtures/format-1"


def train(*words, status=0):
    outcome = CliRunner().invoke(command, ["train", *map(str, words)], prog_name="caveat")
    if status:
        assert isinstance(outcome.exception, CaveatError), outcome.output
        return str(outcome.exception)
    assert outcome.exit_code == 0, (outcome.output, outcome.exception)
    return outcome.output


def parcels(count, seed, depots=("North", "south"), most=10):
    """The label turns with the weight, which takes a network many steps to learn."""
    random = np.random.default_rng(seed)
    return [
        {
            "weight": round(weight, 3),
            "depot": str(random.choice(depots)),
            "lane": ("left", "right", "top")[int(weight) % 3],
        }
        for weight in random.uniform(0, most, count).tolist()
    ]


def saved(rows, file):
    with file.open("w", newline="") as text:
        writer = csv.DictWriter(text, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return file


def accuracy(folder, rows):
    results = caveat.load(folder).predict([{"weight": row["weight"], "depot": row["depot"]} for row in rows])
    return np.mean([result.prediction == row["lane"] for result, row in zip(results, rows, strict=True)])


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    flags = ["--network", "ensemble", "--method", "enn", "--epochs", 25, "--confidence", 0.8, "--by", "depot"]
    flags += ["--cost", "top=3", "--missing", "weight=-1", "--credit", "The sorting hall"]
    train(
        "table", saved(parcels(600, 0), folder / "old.csv"), "--target", "lane", *flags, "--out", folder / "m"
    )
    return folder / "m"


def test_a_table_keeps_its_columns_options_and_weights_and_learns_of_what_is_new(first, tmp_path):
    rows = parcels(120, 1, depots=("NORTH", "east"))
    rows[0]["weight"] = -1
    rows[1]["lane"] = rows[2]["lane"] = "back"
    retyped = [
        {"LANE": row["lane"], "Depot": row["depot"], "note": at, "Weight": row["weight"]}
        for at, row in enumerate(rows)
    ]
    said = train(
        "table", saved(retyped, tmp_path / "new.csv"), "--from", first, "--epochs", 1, "--out", tmp_path / "m"
    )

    old, new = read_bundle(first).manifest, read_bundle(tmp_path / "m").manifest
    weight, depot = new.input.features
    assert (weight.name, weight.missing, weight.scale) == ("weight", True, old.input.features[0].scale)
    assert (depot.name, depot.categories) == ("depot", ("east", "North", "south"))
    assert (new.labels, new.label_column) == (("back", "left", "right", "top"), "lane")
    assert (new.method, new.defaults, new.calibration.by.feature) == ("ENN", old.defaults, "depot")
    assert new.origin.credit == "The sorting hall"
    assert "--network ensemble" in new.origin.command and "--from m" in new.origin.command
    assert "has no such column" in said
    # One epoch is one step here, in which fresh weights would learn nothing.
    assert accuracy(tmp_path / "m", parcels(300, 2)) > 0.85


def test_rows_that_the_weights_have_seen_never_calibrate(first, tmp_path):
    both = saved(parcels(600, 0) + parcels(100, 3), tmp_path / "both.csv")
    said = train("table", both, "--from", first, "--epochs", 1, "--out", tmp_path / "m")
    assert read_bundle(tmp_path / "m").manifest.calibration.examples <= 100
    assert "so those only train" in said

    said = train("table", both, "--from", tmp_path / "m", "--epochs", 1, "--out", tmp_path / "again")
    assert "training starts from fresh weights" in said
    assert read_bundle(tmp_path / "again").manifest.calibration.examples > 650


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--target", "depot"], "is given to|leave out --target"),
        (["--drop", "depot"], "leave out --drop"),
    ],
)
def test_other_columns_are_refused(first, tmp_path, words, message):
    said = train(
        "table", first.with_name("old.csv"), "--from", first, *words, "--out", tmp_path / "m", status=1
    )
    assert any(part in said for part in message.split("|"))


def test_a_missing_column_and_another_kind_of_model_are_named(first, tmp_path):
    rows = [{"weight": row["weight"], "lane": row["lane"]} for row in parcels(100, 0)]
    file = saved(rows, tmp_path / "new.csv")
    assert '"depot"' in train("table", file, "--from", first, "--out", tmp_path / "m", status=1)
    assert "caveat train images" in train(
        "table", file, "--from", "fashion", "--out", tmp_path / "m", status=1
    )


def test_a_released_table_bundle_gives_its_columns_and_says_that_it_cannot_give_weights(tmp_path):
    old = read_bundle(FORMAT_1 / "regression").manifest
    (target,) = old.targets
    rows = [old.example | {target.name: at % 17} for at in range(80)]
    number = next(feature.name for feature in old.input.features if feature.type == "number")
    file = saved([row | {number: at} for at, row in enumerate(rows)], tmp_path / "new.csv")
    said = train("table", file, "--from", FORMAT_1 / "regression", "--epochs", 1, "--out", tmp_path / "m")
    new = read_bundle(tmp_path / "m").manifest
    assert "the weights start afresh" in said
    assert [feature.name for feature in new.input.features] == [f.name for f in old.input.features]
    assert (new.targets[0].name, new.targets[0].unit) == (target.name, target.unit)


def test_images_keep_their_size_and_what_was_learned_of_a_label_that_has_moved(tmp_path):
    patterns = np.random.default_rng(0).integers(0, 2, (20, 4, 4)).repeat(4, axis=1).repeat(4, axis=2)

    def glyphs(labels, seed):
        noise = np.random.default_rng(seed).normal(0, 20, (len(labels), 16, 16))
        return (50 + 150 * patterns[labels] + noise).clip(0, 255).astype(np.uint8)

    old, new = np.arange(400) % 20, 1 + np.arange(76) % 19
    np.savez(tmp_path / "old.npz", images=glyphs(old, 0), labels=old)
    np.savez(tmp_path / "new.npz", images=glyphs(new, 1).repeat(2, axis=1).repeat(2, axis=2), labels=new)
    flags = ["--method", "enn", "--coverage", "overall"]
    train("images", tmp_path / "old.npz", *flags, "--epochs", 4, "--out", tmp_path / "a")
    said = train(
        "images", tmp_path / "new.npz", "--from", tmp_path / "a", "--epochs", 1, "--out", tmp_path / "b"
    )

    assert 'no example of "0"' in said
    assert read_bundle(tmp_path / "b").manifest.input == read_bundle(tmp_path / "a").manifest.input
    results = caveat.load(tmp_path / "b").predict(list(glyphs(new, 2)))
    assert (
        np.mean([result.prediction == str(label) for result, label in zip(results, new, strict=True)]) > 0.9
    )


def test_a_head_starts_on_its_own_backbone_alone_and_another_method_drops_the_old_ones_weights(tmp_path):
    own, other = (rooms.write_backbone(tmp_path / f"backbone-{seed}", "ResNet", seed) for seed in (0, 1))
    old, new = (
        sites.save("shapes", tiny.examples("shapes", 120, seed=seed), tmp_path / str(seed)) for seed in (0, 1)
    )
    flags = ["--image-size", 32, "--epochs", 1, "--beta", 0.3]
    train("images", old, *flags, "--backbone", own, "--out", tmp_path / "a")
    again = ["images", new, "--from", tmp_path / "a", "--method", "enn", "--out", tmp_path / "b"]
    assert "another backbone" in train(*again, "--backbone", other, status=1)
    assert "starting from the weights of a" in train(*again, "--backbone", own)


def test_a_network_with_batch_norm_is_read_back_from_the_shipped_graph():
    bundle = read_bundle(caveat.bundle.find_bundle("fashion"))
    images = np.random.default_rng(0).integers(0, 256, (32, 28, 28, 1), np.uint8)
    network, pixels = NETWORKS["cnn"]((1, 28, 28), 10), as_pixels(torch.tensor(images))
    Start.of(Job(Path(), start=bundle, warm=True), bundle.manifest.labels).load(
        network, "classifier.", "head", pixels
    )
    expected = Runtime(bundle.graph, {"input": Layout(images.shape[1:], np.uint8)}, "cpu", 1).run(
        {"input": images}
    )["raw"]
    assert network.eval()(pixels).detach().numpy() == pytest.approx(expected, abs=0.01)
    assert network.train()(pixels).detach().numpy() == pytest.approx(expected, abs=0.5)


def test_a_depth_network_is_read_back_from_its_8_bit_graph(tmp_path, monkeypatch):
    monkeypatch.setattr("caveat_training.quantise._SMALLEST", 1000)
    backbone = str(rooms.write_backbone(tmp_path))
    old, new = (DepthNetwork(Pretrained(backbone, (28, 42))).eval() for _ in range(2))
    for weights in old.parameters():
        weights.data += 0.02 * torch.randn_like(weights)
    photos = np.random.default_rng(0).integers(0, 256, (3, 28, 42, 3), np.uint8)
    graph = quantise(export(old, photos, ("raw", "features")), photos)
    _start_from(Start(read_bundle(FORMAT_1 / "depth"), graph_weights(graph), ()), new, torch.tensor(photos))
    for (name, found), expected in zip(new.named_parameters(), old.parameters(), strict=True):
        assert (found - expected).abs().max() < 0.01 or name.endswith("mask_token"), (
            name
        )  # That is never used.
