from collections import Counter
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from PIL import Image

import caveat
from caveat.bundle import read_bundle
from caveat.cli.train.images import images
from caveat.engine.runtime import Runtime
from caveat.inputs.batch import Layout
from caveat_training.recipes import images as recipe

COLOURS = {"red": (200, 40, 40), "green": (40, 200, 40), "blue": (40, 40, 200)}


def train(*words):
    result = CliRunner().invoke(images, [str(word) for word in words], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def glyphs(each, seed):
    """Noisy copies of 100 patterns of blocks."""
    patterns = np.random.default_rng(0).integers(0, 2, (100, 4, 4)).repeat(4, axis=1).repeat(4, axis=2)
    labels = np.arange(100 * each) % 100
    noise = np.random.default_rng(seed).normal(0, 20, (len(labels), 16, 16))
    return (50 + 150 * patterns[labels] + noise).clip(0, 255).astype(np.uint8), labels


def swatch(colour, random, size=(36, 24)):
    blobs = (np.array(colour) + random.normal(0, 25, (4, 4, 3))).clip(0, 255)
    return Image.fromarray(blobs.astype(np.uint8)).resize(size)


@pytest.fixture(scope="module")
def glyph_file(tmp_path_factory):
    file = tmp_path_factory.mktemp("glyphs") / "glyphs.npz"
    pixels, labels = glyphs(12, seed=1)
    np.savez(file, images=pixels, labels=labels)
    return file


@pytest.fixture(scope="module")
def glyph_model(glyph_file):
    train(glyph_file, "--epochs", 5, "--out", glyph_file.with_name("model"))
    return caveat.load(glyph_file.with_name("model"))


def test_a_hundred_class_problem_learns_and_keeps_both_promises(glyph_model):
    pixels, labels = glyphs(3, seed=2)
    pairs = list(zip(glyph_model.predict(list(pixels)), map(str, labels), strict=True))
    assert np.mean([result.prediction == label for result, label in pairs]) > 0.95
    assert np.mean([label in result.prediction_set for result, label in pairs]) > 0.85
    assert np.mean([result.ood for result, _ in pairs]) < 0.12


def test_noise_is_flagged_and_more_vacuous_than_the_data(glyph_model):
    noise = glyph_model.predict(list(np.random.default_rng(0).integers(0, 256, (20, 16, 16), np.uint8)))
    familiar = glyph_model.predict(list(glyphs(1, seed=3)[0]))
    assert all(result.ood for result in noise)
    assert np.median([r.vacuity for r in noise]) > 5 * np.median([r.vacuity for r in familiar])


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    from transformers import Dinov2Config, Dinov2Model

    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("backbone")
    config = Dinov2Config(hidden_size=32, num_hidden_layers=1, num_attention_heads=2, image_size=28)
    Dinov2Model(config).save_pretrained(folder)
    return folder


def test_a_photo_folder_trains_on_a_local_backbone_that_sees_each_photo_once(backbone, tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    for label, colour in {**COLOURS, "../foreign": (40, 200, 200)}.items():
        (tmp_path / "photos" / label).mkdir(parents=True)
        for number in range(50):
            scale, kind = [(1, "png"), (3, "jpg")][number % 2]
            swatch(colour, random, (36 * scale, 24 * scale)).save(
                tmp_path / f"photos/{label}/{number}.{kind}"
            )
    runs, run = Counter(), Runtime.run

    def counted(runtime, arrays):
        runs.update(photo.tobytes() for photo in arrays["input"] if photo.ndim == 3 and photo.any())
        return run(runtime, arrays)

    monkeypatch.setattr(Runtime, "run", counted)
    monkeypatch.setattr(recipe, "finish", finished := Mock(wraps=recipe.finish))
    flags = ["--backbone", backbone, "--image-size", 42, "--epochs", 8, "--outliers", tmp_path / "foreign"]
    train(tmp_path / "photos", *flags, "--out", out := tmp_path / "model")
    assert len(runs) == 200
    assert sum(count > 1 for count in runs.values()) == 2  # on which the export is checked

    bundle = read_bundle(out)
    manifest = bundle.manifest
    assert (manifest.method, manifest.input.width, manifest.input.height) == ("WENN", 42, 28)
    *known, taught, strange = caveat.load(out).predict(
        [swatch(c, random) for c in [*COLOURS.values(), (40, 200, 200), (230, 230, 0)]]
    )
    assert [result.prediction for result in known] == list(COLOURS)
    assert strange.verdict == taught.verdict == "unfamiliar"
    assert taught.vacuity > 0.8 > 0.2 > max(result.vacuity for result in known)

    examples = finished.call_args.args[4]
    row = next(row for row, outputs in enumerate(examples.outputs) if outputs)
    served = Runtime(bundle.graph, {"input": Layout((28, 42, 3), np.uint8)}, "cpu", 1).run(
        {"input": examples.inputs[row][None].copy()}
    )
    assert served.keys() == examples.outputs[row].keys()
    for name, spared in examples.outputs[row].items():
        assert spared == pytest.approx(served[name][0], abs=1e-3)


def near_misses(count, seed):
    """The first glyph with its top left quarter inverted."""
    pixels = glyphs(count, seed)[0][::100]
    pixels[:, :8, :8] = 255 - pixels[:, :8, :8]
    return pixels


@pytest.fixture(scope="module")
def three_glyphs(tmp_path_factory):
    file = tmp_path_factory.mktemp("three") / "three.npz"
    pixels, labels = glyphs(50, seed=1)
    np.savez(file, images=pixels[labels < 3], labels=labels[labels < 3])
    np.savez(file.with_name("outliers.npz"), images=near_misses(10, seed=2))
    return file


def test_outliers_take_the_evidence_from_what_is_like_them(three_glyphs, tmp_path):
    def vacuity(*flags):
        train(three_glyphs, "--epochs", 6, *flags, "--out", tmp_path / "model")
        results = caveat.load(tmp_path / "model").predict(list(near_misses(20, seed=3)))
        return np.median([result.vacuity for result in results])

    assert vacuity("--outliers", three_glyphs.with_name("outliers.npz")) > 0.8 > 0.4 > vacuity()


def test_a_small_grey_network_learns_from_a_teacher_that_the_bundle_does_not_hold(
    three_glyphs, backbone, tmp_path
):
    said = train(three_glyphs, "--teacher", backbone, "--epochs", 6, "--out", tmp_path / "model")
    bundle = read_bundle(tmp_path / "model")
    assert "the teacher is right on" in said
    assert (bundle.manifest.input.width, bundle.manifest.input.channels) == (16, 1)
    assert b"attention" not in bundle.graph
    assert bundle.metrics["accuracy"] > 0.9


def test_outliers_among_the_training_data_are_refused(tmp_path):
    (tmp_path / "photos/foreign").mkdir(parents=True)
    for outliers in (tmp_path, tmp_path / "photos", tmp_path / "photos/foreign"):
        with pytest.raises(caveat.CaveatError, match="overlaps the training data"):
            train(tmp_path / "photos", "--outliers", outliers, "--out", tmp_path / "model")


def test_the_papers_network_and_loss_can_be_chosen_and_are_served_with_softplus_evidence(tmp_path):
    pixels, labels = glyphs(60, seed=1)
    np.savez(tmp_path / "two.npz", images=pixels[labels < 2], labels=labels[labels < 2])
    flags = ["--backbone", "LeNet-5", "--method", "enn", "--loss", "squared", "--epochs", 4]
    assert "WGAN" not in train(tmp_path / "two.npz", *flags, "--out", tmp_path / "model")
    bundle = read_bundle(tmp_path / "model")
    assert (bundle.manifest.method, bundle.manifest.evidence) == ("ENN", "softplus")
    assert bundle.metrics["accuracy"] > 0.9


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--method", "enn", "--beta", 1], "--beta has no meaning"),
        (["--backbone", "facebook/dinov2-small", "--flip"], "--flip has no meaning"),
        (["--backbone", "facebook/dinov2-small", "--teacher", "any"], "add --backbone resnet10"),
        (["--loss", "squared", "--teacher", "any"], "only with --loss belief"),
    ],
)
def test_a_flag_that_would_do_nothing_is_refused(glyph_file, tmp_path, flags, message):
    with pytest.raises(caveat.CaveatError, match=message):
        train(glyph_file, *flags, "--out", tmp_path / "model")


def test_one_class_or_a_test_set_with_other_classes_is_refused_before_training(glyph_file, tmp_path):
    np.savez(tmp_path / "one.npz", images=glyphs(1, seed=0)[0], labels=["new"] * 100)
    with pytest.raises(caveat.CaveatError, match='only the class "new"'):
        train(tmp_path / "one.npz", "--out", tmp_path / "model")
    with pytest.raises(caveat.CaveatError, match="the training data lacks: new"):
        train(glyph_file, "--test", tmp_path / "one.npz", "--out", tmp_path / "model")
