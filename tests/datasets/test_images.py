import subprocess
import sys
import unicodedata

import numpy as np
import pytest
from PIL import Image

from caveat.bundle.schema import ImageInput
from caveat.datasets.images import cache_pixels, read_images
from caveat.datasets.near_copies import copy_groups
from caveat.errors import CaveatError
from caveat.inputs import ImageEncoder


def photo(seed, size=(40, 30)):
    blobs = np.random.default_rng(seed).integers(0, 256, (5, 5, 3), np.uint8)
    return Image.fromarray(blobs).resize(size, Image.Resampling.BICUBIC)


def save(root, images):
    for name, image in images.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(image, bytes):
            (root / name).write_bytes(image)
        else:
            image.save(root / name)
    return root


def archive(folder, **arrays):
    np.savez(folder / "data.npz", **arrays)
    return folder / "data.npz"


GREY = np.random.default_rng(0).integers(0, 256, (3, 8, 8), np.uint8)


def test_an_untidy_folder_gives_its_images_and_names_the_rest(tmp_path, capsys):
    save(
        tmp_path,
        {
            "cat/a.JPG": photo(0, (80, 20)),
            "cat/day 2/b.webp": photo(1),
            "dog/c.png": photo(2).convert("P"),
            "dog/d.tiff": photo(3).convert("L"),
            "dog/notes.txt": b"good dogs",
            "dog/._c.png": b"a resource fork",
            "dog/Thumbs.db": b"",
            "dog/empty.jpg": b"",
            "__MACOSX/dog/c.png": photo(4),
            "docs/licence.txt": b"CC0",
            "cover.png": photo(5),
        },
    )
    save(tmp_path, {"dog/cut.png": (tmp_path / "dog/c.png").read_bytes()[:-200]})
    (tmp_path / "dog/d.tiff").rename(tmp_path / "dog/d")
    (tmp_path / "dog/gone.png").symlink_to("nowhere")
    (tmp_path / "cat/loop").symlink_to(tmp_path)

    found = read_images(tmp_path)
    assert list(found.examples.names) == ["cat/a.JPG", "cat/day 2/b.webp", "dog/c.png", "dog/d"]
    assert list(found.examples.truths) == ["cat", "cat", "dog", "dog"]
    assert found.sizes.tolist() == [[20, 80], [30, 40], [30, 40], [30, 40]]
    assert not found.grey
    told = capsys.readouterr().err
    assert "3 image(s) that cannot be read" in told
    for name in (
        "dog/cut.png is a damaged",
        "dog/empty.jpg",
        "dog/gone.png",
        "notes.txt",
        "cover.png",
        ": docs",
    ):
        assert name in told


def test_a_label_is_spelled_the_same_whichever_system_named_the_folder(tmp_path):
    save(tmp_path, {unicodedata.normalize("NFD", "crêpe/a.png"): photo(0)})
    assert read_images(tmp_path).classes == ["cr\u00eape"]


def test_unlabelled_images_may_lie_anywhere_in_the_folder(tmp_path):
    save(tmp_path, {"a.png": photo(0), "more/b.png": photo(1)})
    assert list(read_images(tmp_path, labelled=False).examples.names) == ["a.png", "more/b.png"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["a.png"], "no class folders"),
        (["Train/cat/a.png", "test/cat/b.png"], "look like splits"),
        (["cat/a.png", "Cat /b.png"], "differ only in letter case or spacing"),
    ],
)
def test_a_folder_with_another_layout_is_refused(tmp_path, files, message):
    with pytest.raises(CaveatError, match=message):
        read_images(save(tmp_path, dict.fromkeys(files, photo(0))))


def test_resized_and_recompressed_copies_form_a_group_and_other_images_do_not(tmp_path):
    images = {f"cat/{seed:02}.png": photo(seed) for seed in range(40)}
    save(tmp_path, images | {"cat/x.jpg": photo(3, (200, 150)), "dog/y.webp": photo(7, (80, 60))})
    assert read_images(tmp_path).examples.groups.tolist() == [*range(40), 3, 7]


def test_a_fixed_cameras_background_does_not_make_its_images_copies():
    random = np.random.default_rng(0)
    frames = random.integers(0, 240, 256) + random.integers(0, 8, (200, 256))
    assert copy_groups(frames.astype(np.uint8)).tolist() == list(range(200))


def test_a_class_whose_images_all_look_alike_can_still_be_split(tmp_path, capsys):
    images = np.repeat(GREY[:2], 20, axis=0)
    assert read_images(archive(tmp_path, images=images, labels=np.arange(40) // 20)).examples.groups is None
    assert "40 images like image 0, image 20" in capsys.readouterr().err


@pytest.mark.parametrize(
    "arrays",
    [
        {"labels": [1, 0, 1], "classes": ["b", "a"]},
        {"labels": np.array([[1], [0], [1]], np.uint8), "classes": [b"b", b"a"]},
        {"labels": ["a", "b", "a"]},
    ],
)
def test_an_archive_gives_its_labels_by_name(tmp_path, arrays):
    found = read_images(archive(tmp_path, images=GREY, **arrays))
    assert list(found.examples.truths) == ["a", "b", "a"]
    assert found.grey


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"images": GREY, "labels": np.array([{}, {}, {}])}, "no pickled objects"),
        ({"x": GREY, "labels": [0, 1, 0]}, "no array `images`; it holds x, labels"),
        ({"images": GREY / 255, "labels": [0, 1, 0]}, "must be uint8"),
        ({"images": np.zeros((3, 3, 8, 8), np.uint8), "labels": [0, 1, 0]}, "N×H×W×3"),
        ({"images": GREY, "labels": [0, 1]}, "3 images but 2 labels"),
        ({"images": GREY, "labels": np.eye(3, dtype=int)}, "one whole number or name"),
        ({"images": GREY, "labels": [0, -1, 0], "classes": ["a", "b"]}, "image 1 has the label -1"),
    ],
)
def test_a_malformed_archive_is_refused_with_the_cause(tmp_path, arrays, message):
    with pytest.raises(CaveatError, match=message):
        read_images(archive(tmp_path, **arrays))


@pytest.mark.parametrize("channels", [1, 3])
def test_cached_pixels_are_what_the_service_makes_of_the_files(tmp_path, channels):
    folder = save(tmp_path / "data", {"cat/a.jpg": photo(0, (400, 300)), "dog/b.png": photo(1)})
    schema, files = ImageInput(height=16, width=20, channels=channels), read_images(folder).examples
    pixels, cached = cache_pixels(files, schema, tmp_path / "pixels")
    served = ImageEncoder(schema).encode(files.inputs).tensor
    np.testing.assert_array_equal(pixels, served)
    np.testing.assert_array_equal(ImageEncoder(schema).encode(cached.inputs).tensor, served)


def test_reading_images_needs_no_torch():
    code = "import sys, caveat.datasets.images; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_range_of_16_bit_images_is_learned_past_hot_pixels_and_an_odd_image(tmp_path, capsys):
    greys = [np.array(photo(seed, (60, 40)).convert("L")).clip(40, 200) - 40 for seed in range(60)]
    thermal = [7936 + grey.astype(np.uint16) for grey in greys]
    for image in thermal:
        image[0, 0] = 65535
    thermal[0] = greys[0].astype(np.uint16) * 257
    images = read_images(
        save(tmp_path, {f"{at % 2}/{at}.png": Image.fromarray(each) for at, each in enumerate(thermal)})
    )
    assert (images.sixteen_bit_range, images.examples.groups) == ((7936, 8096), None)
    assert "warning" not in capsys.readouterr().err
    schema = ImageInput(height=40, width=60, channels=1, sixteen_bit_range=images.sixteen_bit_range)
    pixels, _ = ImageEncoder(schema).read(tmp_path / "1/1.png")
    assert pixels[1:, :, 0] == pytest.approx(greys[1][1:] / 160 * 255, abs=0.51)
    assert np.array_equal(ImageEncoder(schema).read(greys[1])[0][:, :, 0], greys[1])


def test_16_bit_images_that_use_their_scale_are_not_stretched(tmp_path):
    wide = {
        f"{at % 2}/{at}.png": Image.fromarray(np.array(photo(at).convert("L"), np.uint16) * 257)
        for at in range(6)
    }
    assert read_images(save(tmp_path, wide)).sixteen_bit_range is None
