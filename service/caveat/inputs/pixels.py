"""An image file as people have it, to upright 8-bit pixels of the model's size."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import IO

import numpy as np
import pi_heif
from PIL import ExifTags, Image, ImageCms, TiffImagePlugin, UnidentifiedImageError

from caveat import lens
from caveat.arrays import Array, Pixels
from caveat.bundle.schema import ImageInput, Resize
from caveat.errors import InputError, LimitError

pi_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)

FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "BMP", "GIF")
# JPEG's own limit. Resizing takes memory by a side's length: a gigabyte for one row of 60 megapixels.
MAX_SIDE = 65_535
_SMALL_TILE = 2**22
_LARGEST_RESIZED = 2**21
_FULL_SIZE = "caveat_full_size"
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_QUARTER_TURNS = (5, 6, 7, 8)

Fitted = tuple[Pixels, lens.PhotoSize]
"""(H, W, C) pixels of the model's size, and the upright image's own height and width."""


def open_image(file: IO[bytes], max_pixels: int, at_least: int | None = None) -> Image.Image:
    """Read the header, and refuse an image that is too large before any of it is decoded.

    A JPEG is set to decode at a reduced size, many times faster, that keeps twice `at_least` on each side.
    """
    with _decoding():
        try:
            image = Image.open(file, formats=FORMATS)
        except Image.DecompressionBombError:
            raise _too_large(max_pixels) from None
        width, height = image.size
        if width * height > max_pixels:
            raise _too_large(max_pixels)
        if max(width, height) > MAX_SIDE:
            raise LimitError(f"has a side longer than the limit of {MAX_SIDE} pixels")
        if _tile_pixels(image) > max(4 * width * height, _SMALL_TILE):
            raise LimitError("is stored in tiles far larger than itself: save it without tiles")
        if at_least and image.format in ("JPEG", "MPO"):
            image.info[_FULL_SIZE] = image.size
            image.draft(None, (2 * at_least, 2 * at_least))
    return image


def full_size(image: Image.Image) -> tuple[int, int]:
    """The width and height in the file, also where a JPEG is set to decode at a reduced size."""
    size: tuple[int, int] = image.info.get(_FULL_SIZE, image.size)
    return size


def exif_orientation(image: Image.Image) -> int:
    """EXIF's code, 1 to 8, for a loaded image. Metadata that cannot be read is no reason to refuse a photo."""
    try:
        code = image.getexif().get(ExifTags.Base.Orientation)
    except Exception:
        return 1
    return int(code) if code in _UPRIGHT else 1


def exif_focal_length(image: Image.Image) -> int | None:
    """The 35 mm equivalent, for a loaded image. Phones write it, and most cameras; 0 stands for unknown."""
    try:
        exif = image.getexif()
        found = exif and exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.FocalLengthIn35mmFilm)
        return round(found) if found and 1 <= found < 2**16 else None
    except Exception:
        return None


def fit_image(image: Image.Image, schema: ImageInput) -> Fitted:
    """The whole image, squeezed or padded to the model's shape. Only an imported model may crop it."""
    if 0 in image.size:
        raise InputError("has no pixels")
    if _is_ready(image, schema):
        shape = schema.height, schema.width, schema.channels
        return np.frombuffer(image.tobytes(), np.uint8).reshape(shape), lens.PhotoSize(shape[:2])
    with _decoding():
        # Loading comes first: it is what turns a TIFF upright, and finds a PNG's trailing EXIF.
        image.load()
        width, height = full_size(image)
        orientation = exif_orientation(image)
        own = lens.PhotoSize((width, height) if orientation in _QUARTER_TURNS else (height, width))
        if focal_length := exif_focal_length(image):
            own = own.through(round(lens.angle_of_focal_length(focal_length, own), 2) or None)
        image = _stretched(image, schema.sixteen_bit_range)
        if orientation != 1:
            # Not exif_transpose(), which writes the other tags anew, and fails on one of the wrong type.
            image = image.transpose(_UPRIGHT[orientation])
        if schema.resize:
            return _cropped(image, schema.resize, schema.height, schema.width), own
        if schema.encoding == "upright-squeezed-bilinear":
            return _resized(image, schema.height, schema.width, schema.channels), own
        pixels = np.full((schema.height, schema.width, schema.channels), lens.PADDING, np.uint8)
        window = pixels[lens.window(own, (schema.height, schema.width))]
        window[:] = _resized(image, *window.shape)
        return pixels, own


def _is_ready(image: Image.Image, schema: ImageInput) -> bool:
    """Decoded, with no metadata, and of the model's size and colours. For a thumbnail, each step left out counts."""
    return (
        type(image) is Image.Image
        and not (image.info or schema.resize)
        and image.size == (schema.width, schema.height)
        and image.mode == ("L" if schema.channels == 1 else "RGB")
    )


def _resized(image: Image.Image, height: int, width: int, channels: int) -> Pixels:
    image, size = _resizable(image), (width, height)
    # With nothing to do, `resize` and `convert` would each make a copy.
    image = _opaque(image if image.size == size else image.resize(size, Image.Resampling.BILINEAR))
    image = _in_mode(image, "L" if channels == 1 else "RGB")
    return np.frombuffer(image.tobytes(), np.uint8).reshape(height, width, channels)


def _cropped(image: Image.Image, resize: Resize, height: int, width: int) -> Pixels:
    """As Hugging Face's image processors do it, which drop any transparency."""
    image = _in_mode(_resizable(image), "RGB")
    if isinstance(resize.to, int):
        across, down = (resize.to * side // min(image.size) for side in image.size)
    else:
        down, across = resize.to
    left, top = (across - width) // 2, (down - height) // 2
    way = Image.Resampling[resize.filter.upper()]
    if across * down <= _LARGEST_RESIZED:
        return np.asarray(image.resize((across, down), way).crop((left, top, left + width, top + height)))
    # A long strip would grow to gigabytes. Resizing only its centre differs in the rounding.
    x, y = image.width / across, image.height / down
    return np.asarray(
        image.resize((width, height), way, (left * x, top * y, (left + width) * x, (top + height) * y))
    )


def sixteen_bit_values(image: Image.Image) -> Array | None:
    """None for any other image, and for one in colour, of which Pillow reads only the upper 8 bits."""
    with _decoding():
        return np.asarray(image) if image.mode.startswith("I;16") else None


def _stretched(image: Image.Image, span: tuple[int, int] | None) -> Image.Image:
    """A thermal camera or a microscope uses only a little of the 16 bits."""
    if span is None or (values := sixteen_bit_values(image)) is None:
        return image
    return Image.fromarray(_greys(span)[values])


@lru_cache(maxsize=16)
def _greys(span: tuple[int, int]) -> Pixels:
    return np.interp(np.arange(2**16), span, (0, 255)).round().astype(np.uint8)


def _too_large(max_pixels: int) -> LimitError:
    return LimitError(f"is larger than the limit of {max_pixels / 1e6:g} megapixels")


@contextmanager
def _decoding() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except UnidentifiedImageError:
        raise InputError(f"is not an image file in a known format ({', '.join(FORMATS)})") from None
    except Exception as error:  # Each decoder has its own errors for a damaged file.
        raise InputError("is a damaged or truncated image file") from error


def _tile_pixels(image: Image.Image) -> int:
    """A TIFF's tile is decoded whole, however little of it the image covers."""
    if not isinstance(image, TiffImagePlugin.TiffImageFile):
        return 0
    tags = image.tag_v2
    return int(tags.get(TiffImagePlugin.TILEWIDTH, 0)) * int(tags.get(TiffImagePlugin.TILELENGTH, 0))


def _resizable(image: Image.Image) -> Image.Image:
    """In a mode with 8 bits a channel and no palette."""
    if image.mode.startswith("I;16"):
        # convert() would clip at 255.
        return Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.mode in ("I", "F"):
        raise InputError("has 32-bit pixels, whose range is unknown: save it with 8 or 16 bits")
    mode = "RGBA" if image.has_transparency_data else image.mode if image.mode in ("L", "CMYK") else "RGB"
    return _in_mode(image, mode)


def _in_mode(image: Image.Image, mode: str) -> Image.Image:
    return image if image.mode == mode else image.convert(mode)


def _opaque(image: Image.Image) -> Image.Image:
    """As it would look on white paper."""
    if image.mode == "RGBA":
        return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    if image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        # A profile that is damaged, or not one for inks, counts as none.
        with suppress(OSError, ImageCms.PyCMSError):
            inks, screen = ImageCms.ImageCmsProfile(io.BytesIO(profile)), ImageCms.createProfile("sRGB")
            if inks.profile.xcolor_space == "CMYK":
                return ImageCms.profileToProfile(image, inks, screen, outputMode="RGB") or image
    return image
