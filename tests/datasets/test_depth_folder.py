import numpy as np
import pytest
from PIL import Image

from caveat.datasets.depth import read_depth
from caveat.errors import CaveatError
from tests.rooms import write_pair

PHOTO = np.full((12, 16, 3), 90, np.uint8)
MAP = np.full((12, 16), 2500, np.uint16)


@pytest.fixture
def folder(tmp_path):
    write_pair(tmp_path, "good", PHOTO, MAP)
    return tmp_path


def test_millimetres_become_metres_and_holes_zero(tmp_path):
    write_pair(tmp_path, "a", PHOTO[:3, :4], np.array([[0, 1, 2500, 65535]] * 3, np.uint16))
    np.testing.assert_allclose(read_depth(tmp_path).truths[0][0], [0, 0.001, 2.5, 0], rtol=1e-6)


def test_a_float_map_in_metres_of_another_resolution_is_read_with_its_scale(folder):
    (folder / "depth/good.png").unlink()
    Image.fromarray(np.array([[1.5, np.nan, np.inf, -1]] * 3, np.float32)).save(folder / "depth/good.tif")
    assert read_depth(folder, depth_scale=1).truths[0].tolist() == [[1.5, 0, 0, 0]] * 3


def test_a_scale_that_gives_absurd_depths_is_pointed_out(folder, capsys):
    read_depth(folder, depth_scale=1)
    assert "set --depth-scale" in capsys.readouterr().err
    with pytest.raises(CaveatError, match="1000 for millimetres"):
        read_depth(folder, depth_scale=0.001)


def test_names_pair_whatever_their_suffix_and_letter_case(folder):
    (folder / "rgb/good.png").unlink()
    Image.fromarray(PHOTO).save(folder / "rgb/GOOD.JPG")
    (folder / "rgb").rename(folder / "RGB")
    assert list(read_depth(folder).names) == ["RGB/GOOD.JPG"]


def test_a_map_is_turned_upright_like_its_photo(tmp_path):
    turned = Image.Exif()
    turned[0x0112] = 6
    for part, pixels in (("rgb", PHOTO), ("depth", MAP + np.arange(16, dtype=np.uint16))):
        (tmp_path / part).mkdir()
        Image.fromarray(pixels).save(tmp_path / part / "a.png", exif=turned)
    np.testing.assert_allclose(read_depth(tmp_path).truths[0][:, 0], 2.5 + np.arange(16) / 1000, rtol=1e-6)


def test_each_unusable_file_is_named_with_its_cause_and_the_rest_are_kept(folder, capsys):
    for name in ("lonely", "orphan", "cut", "junk"):
        write_pair(folder, name, PHOTO, np.random.default_rng(0).integers(1, 9000, MAP.shape, np.uint16))
    (folder / "depth/lonely.png").unlink()
    (folder / "rgb/orphan.png").unlink()
    (folder / "depth/cut.png").write_bytes((folder / "depth/cut.png").read_bytes()[:150])
    (folder / "rgb/junk.png").write_text("not a photo")
    write_pair(folder, "turned", PHOTO, MAP.T)
    write_pair(folder, "empty", PHOTO, 0 * MAP)
    write_pair(folder, "picture", PHOTO, PHOTO)
    (folder / "rgb/good.txt").write_text("a note")
    (folder / "rgb/.DS_Store").write_text("")

    assert list(read_depth(folder).names) == ["rgb/good.png"]
    warnings = [line for line in capsys.readouterr().err.splitlines() if line.startswith("warning")]
    causes = {
        "rgb/lonely.png": "no depth map",
        "depth/orphan.png": "no photo",
        "depth/cut.png": "damaged",
        "rgb/junk.png": "not an image",
        "depth/turned.png": "aspect ratio",
        "depth/empty.png": "no reading",
        "depth/picture.png": "8 bits",
        "rgb/good.txt": "no image",
    }
    assert len(warnings) == len(causes)
    for name, cause in causes.items():
        assert any(name in line and cause in line for line in warnings), name


def test_a_folder_that_cannot_be_used_says_why(folder):
    with pytest.raises(CaveatError, match="has no rgb/"):
        read_depth(folder / "rgb")
    (folder / "depth/good.png").rename(folder / "depth/good_depth.png")
    with pytest.raises(CaveatError, match=r"no usable pair.*same relative names.*good_depth\.png"):
        read_depth(folder)
    Image.fromarray(PHOTO).save(folder / "rgb/good.jpg")
    with pytest.raises(CaveatError, match=r"rgb/good\.jpg and rgb/good\.png have the same name"):
        read_depth(folder)


def test_top_sub_folders_are_groups(tmp_path):
    for room in range(10):
        for day in ("monday", "friday"):
            write_pair(tmp_path, f"room{room}/{day}/0", PHOTO, MAP)
    assert read_depth(tmp_path).groups.tolist() == np.arange(10).repeat(2).tolist()


def test_a_single_capture_is_cut_into_runs_of_frames_in_the_order_of_their_numbers(tmp_path):
    for frame in range(12):
        write_pair(tmp_path, f"frame{frame}", PHOTO, MAP)
    examples = read_depth(tmp_path)
    assert list(examples.names) == [f"rgb/frame{frame}.png" for frame in range(12)]
    assert examples.groups.tolist() == [0, 0, 0, 1, 1, 1, 2, 2, 2, 3, 3, 3]
