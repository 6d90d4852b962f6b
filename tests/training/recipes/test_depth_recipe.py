import json

import numpy as np
import pytest
from click.testing import CliRunner

import caveat
from caveat.bundle.manifest import Origin
from caveat.cli.train.depth import depth
from caveat.datasets.examples import Examples
from caveat.errors import CaveatError
from caveat.job import Job
from caveat_training.recipes.depth import _split
from tests import rooms, tiny


def train(*words):
    outcome = CliRunner().invoke(depth, list(map(str, words)), catch_exceptions=False)
    assert outcome.exit_code == 0, outcome.output


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("depth")
    data, backbone = (
        rooms.write_rooms(folder / "rooms", 120, per_metre=2000),
        rooms.write_backbone(folder / "net"),
    )
    flags = ["--backbone", backbone, "--image-size", 56, "--depth-scale", 2000, "--epochs", 6]
    flags += ["--field-of-view", 70]
    train(data, *flags, "--out", folder / "model")
    return folder / "model"


def test_a_model_trained_on_maps_with_holes_answers_new_photos_in_metres(trained):
    fresh = tiny.examples("depth", 60, seed=1)
    results = caveat.load(trained).predict(fresh.inputs, map_size="input", field_of_view=70)
    truth = np.array(fresh.truths)
    error = np.log(np.array([result.prediction for result in results]) / truth)
    assert np.abs(error).mean() < 0.6 * np.abs(np.log(truth / np.median(truth))).mean()
    lower, upper = np.swapaxes([(result.interval.lower, result.interval.upper) for result in results], 0, 1)
    assert 0.85 < ((lower <= truth) & (truth <= upper)).mean() < 0.99


def test_a_photo_unlike_the_training_photos_is_flagged(trained):
    blue = np.full((36, 48, 3), (0, 40, 255), np.uint8)
    assert caveat.load(trained).predict([blue])[0].ood


def test_the_manifest_names_the_flags_and_keeps_the_photos_aspect_ratio(trained):
    manifest = json.loads((trained / "manifest.json").read_text())
    assert (manifest["input"]["height"], manifest["input"]["width"]) == (42, 56)
    assert "depth rooms --backbone net --image-size 56 --depth-scale 2000" in manifest["origin"]["command"]


def test_the_bundle_knows_its_camera_and_the_lenses_that_training_imitated(trained):
    camera = json.loads((trained / "manifest.json").read_text())["camera"]
    assert camera.pop("unknown_lens_scale") > 0
    assert camera == pytest.approx(dict(field_of_view=70, reference=70, narrowest=38.6, widest=90), abs=0.05)


def test_too_few_photos_are_refused_with_the_number_needed(tmp_path):
    with pytest.raises(CaveatError, match="at least 57"):
        train(rooms.write_rooms(tmp_path / "rooms", 8), "--out", tmp_path / "model")
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize("seed", range(5))
def test_one_large_room_does_not_rule_the_validation_photos(tmp_path, seed):
    groups = np.r_[np.arange(200) // 25, 8 + np.arange(800) // 2]
    examples = Examples(groups, groups, groups, groups)
    parts = _split(examples, Job(tmp_path, Origin(seed=seed)))
    assert 30 <= len(parts.validation) < 70
    assert len(set(groups[parts.validation])) >= 12
    assert not set(groups[parts.validation]) & set(groups[parts.train])
