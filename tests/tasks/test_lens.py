"""`field_of_view`, by every way in. The tiny model reads depth from brightness alone, so a lens is its only factor."""

import csv
import json
import math
from base64 import b64encode
from dataclasses import replace

import httpx
import numpy as np
import pytest
from click.testing import CliRunner
from PIL import ExifTags, Image

import caveat
from caveat.bundle import read_bundle, write_bundle
from caveat.bundle.manifest import Camera
from caveat.cli.calibrate import calibrate
from caveat.cli.evaluate import evaluate
from caveat.cli.predict import predict
from caveat.inputs import ImageEncoder
from tests import rooms, tiny
from tests.serving import serving

PHOTO = tiny.examples("depth", 1, seed=3).inputs[0]
# The angle that is twice as long a lens as 60°: tan 30° / 2 = tan 16.102°.
DOUBLE = 32.2042


@pytest.fixture(scope="module")
def folder(bundles, tmp_path_factory):
    bundle = read_bundle(bundles / "depth")
    changes = {
        "camera": Camera(field_of_view=60, reference=60, narrowest=30, widest=80),
        "input": bundle.manifest.input.model_copy(update={"encoding": "upright-padded-bilinear"}),
    }
    folder = tmp_path_factory.mktemp("lens") / "rooms"
    write_bundle(replace(bundle, manifest=bundle.manifest.model_copy(update=changes)), folder)
    return folder


@pytest.fixture(scope="module")
def model(folder):
    return caveat.load(folder, device="cpu", threads=1)


@pytest.fixture(scope="module")
def url(folder, bundles):
    with serving(folder, bundles / "depth") as server:
        yield server.url


def with_exif(pixels, millimetres, orientation=1, format="PNG"):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FocalLengthIn35mmFilm] = millimetres
    return tiny.image_file(pixels, format, exif=exif)


def run(command, *words):
    outcome = CliRunner().invoke(command, list(map(str, words)), catch_exceptions=False)
    assert outcome.exit_code == 0, outcome.output
    return outcome.stdout


def test_a_lens_twice_as_long_doubles_every_depth(model):
    (own,), (long,) = model.predict([PHOTO]), model.predict([PHOTO], field_of_view=DOUBLE)
    assert (own.field_of_view, long.field_of_view) == (60, DOUBLE)
    np.testing.assert_allclose(long.prediction, 2 * own.prediction, rtol=1e-4)
    np.testing.assert_allclose(long.aleatoric_variance, 4 * own.aleatoric_variance, rtol=1e-4)
    assert (long.interval.lower < long.prediction).all() and (long.prediction < long.interval.upper).all()
    assert long.verdict == own.verdict == "accept"


@pytest.mark.parametrize(
    ("angle", "flagged"), [(25, False), (90, False), (20, True), (110, True), (1.2, True)]
)
def test_an_angle_far_outside_the_trained_range_is_unfamiliar(model, angle, flagged):
    (result,) = model.predict([PHOTO], field_of_view=angle)
    assert (result.verdict == "unfamiliar") == result.ood == (result.ood_p_value <= 0.05) == flagged


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
def test_the_angle_comes_from_exif_unless_it_is_given(model, format):
    """At 3:2 the equivalent is that of a 36 by 24 mm frame itself, so a 50 mm lens sees 39.6° by 27.0°."""
    level, upright = (with_exif(PHOTO[:32], 50, turn, format) for turn in (1, 6))
    found = model.predict([level, upright, with_exif(PHOTO, 0, format=format)])
    assert [result.field_of_view for result in found] == pytest.approx([39.6, 27.0, 60], abs=0.02)
    (given,) = model.predict([level], field_of_view=60)
    np.testing.assert_allclose(
        found[0].prediction, given.prediction * math.tan(math.pi / 6) / 0.36, rtol=1e-3
    )


def test_an_upright_or_wide_photo_is_padded_and_its_map_has_no_padding(model, folder):
    encoder = ImageEncoder(read_bundle(folder).manifest.input)
    level, upright, wide = photos = [
        np.full((*size, 3), 40, np.uint8) for size in [(48, 64), (64, 48), (36, 64)]
    ]
    assert (encoder.read(level)[0] == 40).all()
    assert (encoder.read(upright)[0][..., 0] == [128] * 7 + [40] * 18 + [128] * 7).all()
    assert (encoder.read(wide)[0][..., 0].T == [128] * 3 + [40] * 18 + [128] * 3).all()
    results = model.predict(photos, map_size="input")
    depth = results[0].prediction.mean()
    # Upright, the same camera's photo is three quarters as large in the frame.
    for result, photo, factor in zip(results, photos, [1, 0.75, 1], strict=True):
        np.testing.assert_allclose(result.prediction, np.full(photo.shape[:2], depth * factor), rtol=1e-5)
        assert result.vacuity == pytest.approx(results[0].vacuity)
    assert [result.field_of_view for result in results] == [60, 46.83, 60]


@pytest.mark.parametrize("size", [(1, 1), (1, 5000), (5000, 1)])
def test_a_photo_of_any_shape_is_answered(model, size):
    for angle in (None, 1, 179):
        (result,) = model.predict([np.zeros((*size, 3), np.uint8)], field_of_view=angle)
        assert np.isfinite([result.interval.upper, result.epistemic_variance]).all()


@pytest.mark.parametrize("angle", [0, 180, -60, float("nan"), "wide", True])
def test_what_is_no_angle_is_refused(model, angle):
    with pytest.raises(caveat.InputError, match="angle in degrees"):
        model.predict([PHOTO], field_of_view=angle)


def test_a_bundle_with_no_camera_ignores_exif_and_says_how_to_get_one(bundles):
    plain = caveat.load(bundles / "depth", device="cpu", threads=1)
    bare, tagged = plain.predict([PHOTO, with_exif(PHOTO, 200)])
    assert bare.to_dict() == tagged.to_dict() and "field_of_view" not in bare.to_dict()
    with pytest.raises(caveat.InputError, match="caveat calibrate --field-of-view"):
        plain.predict([PHOTO], field_of_view=60)
    with pytest.raises(caveat.InputError, match="only to a depth model"):
        caveat.load(bundles / "shapes", device="cpu").predict([PHOTO], field_of_view=60)


def test_the_client_gives_what_a_loaded_model_gives(model, url, tmp_path):
    (tmp_path / "phone.jpg").write_bytes(with_exif(PHOTO, 26, 6, "JPEG"))
    photos = [PHOTO, tmp_path / "phone.jpg", Image.open(tmp_path / "phone.jpg")]
    with caveat.Client(url) as client:
        for asked in ({}, {"field_of_view": DOUBLE}):
            for chosen in (photos, photos[2:]):
                served, local = client.predict("rooms", chosen, **asked), model.predict(chosen, **asked)
                assert [result.to_dict() for result in served] == [result.to_dict() for result in local]
        assert client.predict("depth", [PHOTO])[0].field_of_view is None


def test_v2_takes_the_angle_and_gives_it_back(url):
    data = [b64encode(tiny.image_file(PHOTO)).decode()]
    body = {"inputs": [{"name": "image", "datatype": "BYTES", "shape": [1], "data": data}]}

    def outputs(name, **parameters):
        reply = httpx.post(f"{url}/v2/models/{name}/infer", json=body | {"parameters": parameters})
        return {output["name"]: output["data"] for output in reply.raise_for_status().json()["outputs"]}

    own, long = outputs("rooms"), outputs("rooms", field_of_view=DOUBLE)
    assert (own["field_of_view"], long["field_of_view"]) == ([60], [DOUBLE])
    np.testing.assert_allclose(long["prediction"], 2 * np.array(own["prediction"]), rtol=1e-4)
    assert "field_of_view" not in outputs("depth")


def test_a_scored_file_has_the_angle(folder, bundles, tmp_path):
    (tmp_path / "room.png").write_bytes(tiny.image_file(PHOTO))
    for at, (bundle, flags, angle) in enumerate(
        [(folder, ["--field-of-view", 45], "45"), (bundles / "depth", [], "")]
    ):
        run(predict, bundle, tmp_path / "room.png", *flags, "--out", tmp_path / f"{at}.csv")
        (row,) = csv.DictReader((tmp_path / f"{at}.csv").read_text("utf-8-sig").splitlines())
        assert row["field_of_view"].removesuffix(".0") == angle


@pytest.fixture(scope="module")
def twice_as_far(tmp_path_factory):
    return rooms.write_rooms(tmp_path_factory.mktemp("far"), 60, per_metre=2000)


def test_evaluate_judges_photos_through_the_lens_that_it_is_told(folder, twice_as_far):
    blind, told = (
        json.loads(run(evaluate, folder, twice_as_far, "--json", *flags))
        for flags in ([], ["--field-of-view", DOUBLE])
    )
    assert blind["coverage"] < 0.05
    assert told["coverage"] > 0.85


@pytest.mark.parametrize("knew_its_camera", [True, False])
def test_calibrating_makes_the_sites_camera_the_bundles_own(
    folder, bundles, twice_as_far, tmp_path, knew_its_camera
):
    old = folder if knew_its_camera else bundles / "depth"
    run(calibrate, old, twice_as_far, "--field-of-view", DOUBLE, "--out", tmp_path / "new")
    (before,), new = caveat.load(old).predict([PHOTO]), caveat.load(tmp_path / "new")
    (own,), (other,) = new.predict([PHOTO]), new.predict([PHOTO], field_of_view=60)
    assert own.field_of_view == pytest.approx(DOUBLE, abs=0.01)
    np.testing.assert_allclose(own.prediction, 2 * before.prediction, rtol=0.03)
    np.testing.assert_allclose(other.prediction, before.prediction, rtol=0.03)
    assert other.ood is not knew_its_camera


def test_a_photo_with_no_angle_gets_an_interval_that_allows_for_another_lens(folder, tmp_path):
    own, zoomed = (rooms.write_rooms(tmp_path / str(units), 100, per_metre=units) for units in (1000, 1250))

    def coverage(bundle, data, *flags):
        return json.loads(run(evaluate, bundle, data, "--json", *flags))["coverage"]

    run(calibrate, folder, own, "--field-of-view", 60, "--out", tmp_path / "told")
    assert coverage(folder, zoomed) < 0.5
    assert 0.87 < coverage(tmp_path / "told", zoomed) < 0.97
    assert 0.87 < coverage(tmp_path / "told", own, "--field-of-view", 60) < 0.94

    # Photos with no angle have now been measured, so they need no allowance.
    run(calibrate, tmp_path / "told", own, "--out", tmp_path / "untold")
    for flags in ([], ["--field-of-view", 60]):
        assert 0.87 < coverage(tmp_path / "untold", own, *flags) < 0.94
