import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import caveat
from tests import tiny


def save(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content if isinstance(content, bytes) else tiny.image_file(content))
    return name


def test_a_folder_is_scored_in_name_order_with_an_error_for_a_broken_image(predict, bundles):
    images = tiny.examples("shapes", 3).inputs
    names = ["photos/A.PNG", "photos/more/b.png", "photos/z.png"]
    for name, image in zip(names, images, strict=True):
        save(name, image)
    for name in ("photos/broken.jpg", "photos/notes.txt", "photos/._A.PNG"):
        save(name, b"no image")
    found = predict("shapes", "photos")
    broken, rows = found.rows[1], found.rows[:1] + found.rows[2:]
    assert found.code == 1
    assert "skipped 1 file(s)" in found.errors
    assert "photos/broken.jpg" in found.errors
    assert "not an image file" in broken["error"]
    assert [row["file"] for row in rows] == names
    expected = caveat.load(bundles / "shapes").predict(images)
    assert [row["vacuity"] for row in rows] == pytest.approx(
        [result.vacuity for result in expected], rel=1e-4
    )


def test_an_npz_and_a_request_body_number_their_images(predict, bundles):
    images = tiny.examples("shapes", 70).inputs
    np.savez("many.npz", images=np.stack(images))
    save("body.json", json.dumps({"inputs": [tiny.request_input(images[0])]}).encode())
    assert predict("shapes", "many.npz", "body.json", "--out", "out.csv").code == 0
    table = pd.read_csv("out.csv")
    assert table.file.tolist() == ["many.npz"] * 70 + ["body.json"]
    assert table["index"].tolist() == [*range(70), 0]
    expected = caveat.load(bundles / "shapes").predict([*images, images[0]])
    assert table.prediction.tolist() == [result.prediction for result in expected]


def test_depth_writes_each_photos_arrays_and_picture(predict, bundles):
    rooms = tiny.examples("depth", 3).inputs
    for name, room in zip(["in/room.bmp", "in/room.png", "in/up/room.png"], rooms, strict=True):
        save(name, room)
    assert predict("depth", "in", "--out", "rooms.csv", "--map-size", "input").code == 0
    table = pd.read_csv("rooms.csv")
    assert table.arrays.tolist() == [
        f"rooms-maps/{stem}.caveat.npz" for stem in ("room", "room-2", "up/room")
    ]
    expected = caveat.load(bundles / "depth").predict(rooms, map_size="input")
    for row, result in zip(table.itertuples(), expected, strict=True):
        with np.load(row.arrays) as arrays:
            np.testing.assert_allclose(arrays["prediction"], result.prediction, rtol=1e-5)
            np.testing.assert_allclose(arrays["interval_upper"], result.interval.upper, rtol=1e-5)
            assert len(arrays) == 5
        assert row.interval_lower_min == pytest.approx(result.interval.lower.min(), rel=1e-5)
        # In the middle panel far is dark, and in these rooms the top is the far end.
        middle = np.asarray(Image.open(row.picture).convert("L"))[:, 620]
        assert middle[50] < middle[320]


def test_depth_prints_summaries_and_never_scores_or_replaces_its_own_pictures(predict):
    save("in/room.png", tiny.examples("depth", 1).inputs[0])
    (row,) = predict("depth", "in/room.png").rows
    assert set(row["prediction"]) == {"shape", "dtype", "min", "mean", "max"}
    assert row["picture"] == "caveat-maps/room.caveat.png"
    for _ in range(2):
        predict("depth", "in", "--out", "in")
    assert len(Path("in/results.jsonl").read_text().splitlines()) == 1
    picture = Path("in/room.caveat.png").read_bytes()
    predict("depth", "in/room.png", "in/room.caveat.png", "--out", "in", "--confidence", 0.5)
    assert Path("in/room.caveat.png").read_bytes() == picture


def test_no_maps_writes_no_files(predict, tmp_path):
    (row,) = predict("depth", save("room.png", tiny.examples("depth", 1).inputs[0]), "--no-maps").rows
    assert row["prediction"]["mean"] > 0
    assert [file.name for file in tmp_path.iterdir()] == ["room.png"]


@pytest.mark.parametrize(
    ("name", "message"), [("rows.csv", "takes images"), ("many.npz", "cannot read"), (".", "no image files")]
)
def test_the_wrong_kind_of_input_is_refused(predict, name, message):
    save("rows.csv", b"a,b"), save("many.npz", b"no archive")
    found = predict("shapes", name)
    assert (found.code, found.output) == (1, "")
    assert message in found.errors
