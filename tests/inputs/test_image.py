import base64
import io
import struct
import zlib
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

from caveat import InputError
from caveat.bundle.schema import ImageInput
from caveat.errors import LimitError
from caveat.inputs import ImageEncoder
from tests.inputs.untidy import FAULTY_EXIF, HEIC
from tests.tiny import image_file

ENCODER = ImageEncoder(ImageInput(height=12, width=16, channels=3))
_down, _across = np.mgrid[0:1:192j, 0:1:256j]
PIXELS = (np.dstack([_down, _across, 1 - _down * _across]) * 255).astype(np.uint8)
PHOTO = Image.fromarray(PIXELS)
PNG = image_file(PHOTO)
BASE64 = base64.b64encode(PNG).decode()


def assert_reads_as(given, clean, levels=0):
    (pixels, size), (expected, expected_size) = ENCODER.read(given), ENCODER.read(clean)
    assert size == expected_size
    assert np.abs(pixels.astype(int) - expected).mean() <= levels


def test_an_image_is_squeezed_whole_to_the_models_size():
    pixels, size = ENCODER.read(PNG)
    assert size == (192, 256)
    assert np.abs(pixels - PIXELS.reshape(12, 16, 16, 16, 3).mean(axis=(1, 3))).max() < 4


@pytest.mark.parametrize(
    ("mode", "format", "options", "levels"),
    [
        ("RGB", "JPEG", {"quality": 95}, 1.5),
        ("RGB", "JPEG", {"quality": 95, "progressive": True}, 1.5),
        ("CMYK", "JPEG", {"quality": 95}, 1.5),
        ("RGBA", "PNG", {}, 0),
        ("P", "PNG", {}, 1),
        ("P", "GIF", {}, 1),
        ("RGB", "WEBP", {"lossless": True}, 0),
        ("RGB", "AVIF", {"quality": 95, "speed": 10}, 1.5),
        ("RGB", "TIFF", {"compression": "tiff_lzw"}, 0),
        ("CMYK", "TIFF", {}, 0.1),
        ("RGB", "BMP", {}, 0),
    ],
)
def test_each_format_gives_the_clean_files_pixels(mode, format, options, levels):
    assert_reads_as(image_file(PHOTO.convert(mode), format, **options), PNG, levels)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_heic_gives_the_clean_files_pixels_whichever_way_it_is_stored(orientation):
    file = (HEIC / f"orientation-{orientation}.heic").read_bytes()
    assert_reads_as(file, PNG, 1.5 if orientation == 1 else 3)
    assert_reads_as(Image.open(io.BytesIO(file)), PNG, 3)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
@pytest.mark.parametrize(
    ("orientation", "stored"),
    list(
        enumerate(
            [
                "FLIP_LEFT_RIGHT",
                "ROTATE_180",
                "FLIP_TOP_BOTTOM",
                "TRANSPOSE",
                "ROTATE_90",
                "TRANSVERSE",
                "ROTATE_270",
            ],
            start=2,
        )
    ),
)
def test_a_photo_is_turned_upright_by_its_exif(format, orientation, stored):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    file = image_file(PHOTO.transpose(Image.Transpose[stored]), format, exif=exif.tobytes(), speed=10)
    assert_reads_as(file, PNG, 3)
    assert_reads_as(Image.open(io.BytesIO(file)), PNG, 3)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
def test_faulty_exif_is_no_reason_to_refuse_a_photo(format):
    assert_reads_as(image_file(PHOTO, format, exif=b"Exif\0\0not a TIFF header"), PNG, 3)
    assert_reads_as(image_file(PHOTO.transpose(Image.Transpose.ROTATE_90), format, exif=FAULTY_EXIF), PNG, 3)


def test_a_damaged_colour_profile_counts_as_none():
    inks = PHOTO.convert("CMYK")
    assert_reads_as(image_file(inks, "JPEG", icc_profile=b"damaged"), image_file(inks, "JPEG"))


@pytest.mark.parametrize(("format", "dtype"), [("PNG", "<u2"), ("TIFF", "<u2"), ("TIFF", ">u2")])
def test_16_bits_are_scaled_and_not_clipped(format, dtype):
    grey = PIXELS[:, :, 0]
    assert_reads_as(image_file((grey.astype(np.uint16) * 257).astype(dtype), format), np.dstack([grey] * 3))


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_transparent_pixels_are_white(mode):
    file = image_file(Image.new(mode, (8, 8), 0), **({"transparency": 0} if mode == "P" else {}))
    assert (ENCODER.read(file)[0] == 255).all()


@pytest.mark.parametrize(
    "text",
    [
        BASE64,
        BASE64.rstrip("="),
        base64.encodebytes(PNG).decode().replace("\n", "\r\n"),
        base64.urlsafe_b64encode(PNG).decode(),
        f"data:image/png;base64,{BASE64}",
    ],
    ids=["plain", "unpadded", "wrapped", "url-safe", "data-uri"],
)
def test_base64_as_people_send_it(text):
    assert_reads_as({"image": text}, PNG)


def test_a_path_a_pillow_image_and_an_array_read_as_the_file(tmp_path):
    (tmp_path / "photo.png").write_bytes(PNG)
    for form in (tmp_path / "photo.png", PHOTO, PIXELS, {"image": PNG}):
        assert_reads_as(form, PNG)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"image": BASE64[:40] + "!" + BASE64[40:]}, "not valid base64"),
        ({"image": "é"}, "not valid base64"),
        ({"image": "data:image/svg+xml,<svg/>"}, "must be base64"),
        ({"image": "http://localhost/photo.png"}, "never fetches"),
        ({"image": BASE64, "confidance": 0.5}, "unknown key 'confidance'"),
        ({"photo": BASE64}, "is missing"),
        ({"image": 5}, "this model takes"),
        ("photo.png", "a Path"),
        (b"plain text", "not an image"),
        (image_file(PHOTO, "PPM"), "known format"),
        (PNG[:-300], "damaged or truncated"),
        (image_file(PHOTO, "JPEG")[:-300], "damaged or truncated"),
        (image_file(PHOTO.convert("F"), "TIFF"), "32-bit"),
        (PIXELS / 255, "must be uint8"),
        (PIXELS[:0], "no pixels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_image_names_its_place_and_the_cause(given, message):
    with pytest.raises(InputError, match=f'input 1, "image": .*{message}'):
        ENCODER.encode([PNG, given])


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [8001, 10_000, 60_000])
def test_a_decompression_bomb_is_refused_from_its_header(side):
    header = b"IHDR" + struct.pack(">II", side, side) + PNG[24:29]
    with pytest.raises(LimitError, match="64 megapixels"):
        ENCODER.read(PNG[:12] + header + struct.pack(">I", zlib.crc32(header)) + PNG[33:])


@pytest.mark.parametrize("size", [(1, 65_536), (65_536, 1)])
def test_a_strip_of_pixels_longer_than_any_photo_is_refused(size):
    with pytest.raises(LimitError, match="65535 pixels"):
        ENCODER.open(image_file(Image.new("L", size)))


def tiled_tiff(tile):
    """16×16 black pixels, in one tile with sides of `tile`."""
    data = zlib.compress(bytes(tile * tile))
    tags = {256: 16, 257: 16, 258: 8, 259: 8, 262: 1, 277: 1, 322: tile, 323: tile, 324: 134, 325: len(data)}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    return b"II*\0" + struct.pack("<IH", 8, len(tags)) + entries + bytes(4) + data


def test_a_small_tiff_cannot_hide_a_huge_tile():
    assert not ENCODER.read(tiled_tiff(1024))[0].any()
    with pytest.raises(LimitError, match="tiles"):
        ENCODER.open(tiled_tiff(2064))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF"])
@given(st.integers(0, 200), st.binary(min_size=1, max_size=4))
def test_a_file_with_damaged_bytes_is_read_or_refused(format, at, junk):
    file = image_file(PHOTO.reduce(16), format)
    with suppress(InputError):
        pixels, _ = ImageEncoder(ImageInput(height=2, width=2, channels=1), 10**6).read(
            file[:at] + junk + file[at + len(junk) :]
        )
        assert pixels.shape == (2, 2, 1)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA"])
def test_a_thumbnail_of_the_models_size_reads_the_same_with_and_without_metadata(channels, mode):
    encoder = ImageEncoder(ImageInput(height=12, width=16, channels=channels))
    thumbnail = PHOTO.resize((16, 12)).convert(mode)
    bare, dressed = (encoder.read(image_file(thumbnail, **extra)) for extra in ({}, {"dpi": (72, 72)}))
    np.testing.assert_array_equal(bare[0], dressed[0])
    assert bare[1] == dressed[1] == (12, 16)
