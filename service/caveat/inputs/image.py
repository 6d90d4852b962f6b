"""Images to a uint8 tensor, from any form in which a caller holds them."""

import io
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pybase64
from PIL import Image

from caveat.bundle.schema import ImageInput
from caveat.errors import InputError
from caveat.inputs.bare_png import bare_png
from caveat.inputs.batch import INPUT, Batch, Encoder
from caveat.inputs.pixels import Fitted, fit_image, open_image

MAX_PIXELS = 64_000_000
_URL_SAFE = bytes.maketrans(b"-_", b"+/")
_FORM = 'this model takes {"image": "<base64 or data: URI>"}'


class ImageEncoder(Encoder):
    dtype, decodes_files = np.uint8, True

    def __init__(self, schema: ImageInput, max_pixels: int = MAX_PIXELS) -> None:
        self.schema = schema
        self._max_pixels = max_pixels
        self.shape: tuple[int, ...] = (schema.height, schema.width, schema.channels)

    def encode(self, inputs: Iterable[Any], read: Callable[[Any], Fitted] | None = None) -> Batch:
        """`read` takes the place of this encoder's own."""
        images, sizes = [], []
        for index, given in enumerate(inputs):
            try:
                pixels, size = (read or self.read)(given)
            except InputError as error:
                error.index, error.field = index, "image"
                raise
            images.append(pixels)
            sizes.append(size)
        return Batch({INPUT: np.array(images, np.uint8).reshape(-1, *self.shape)}, [()] * len(sizes), sizes)

    def read(self, given: Any) -> Fitted:
        return fit_image(self.open(given), self.schema)

    def open(self, given: Any) -> Image.Image:
        """Of a file, only the header is read: its size is known before its pixels take any memory."""
        if isinstance(given, Mapping):
            if "image" not in given:
                raise InputError(f"is missing: {_FORM}")
            if len(given) > 1:
                other = next(str(key) for key in given if key != "image")
                raise InputError(f"has the unknown key {other[:40]!r} beside it: {_FORM}")
            given = from_base64(given["image"]) if isinstance(given["image"], str) else given["image"]
        if isinstance(given, os.PathLike):
            given = _file_content(Path(given))
        if type(given) is bytes and (bare := bare_png(given, self._max_pixels)):
            return bare
        if isinstance(given, (bytes, bytearray, memoryview)):
            # A JPEG that is decoded smaller has other pixels than an imported model's source would see.
            at_least = None if self.schema.resize else max(self.shape[:2])
            return open_image(io.BytesIO(given), self._max_pixels, at_least)
        if isinstance(given, np.ndarray):
            return from_array(given)
        if not isinstance(given, Image.Image):
            raise InputError(f"{_FORM}, or in Python a Path, bytes, a Pillow image or a uint8 array")
        return given


def from_base64(text: str) -> bytes:
    """Strict but for line breaks and padding: a decoder that skips junk would answer for a damaged image."""
    try:
        return pybase64.b64decode(text, validate=True)
    except ValueError:  # Not the usual form, which needs no copy.
        pass
    if text[:5].lower() == "data:":
        header, _, text = text.partition(",")
        if not header.lower().endswith(";base64"):
            raise InputError("a data: URI must be base64-encoded")
    elif "://" in text[:12]:
        raise InputError("is a URL, and the service never fetches one: send the file as base64")
    try:
        packed = text.encode("ascii").translate(_URL_SAFE, b" \t\r\n")
        return pybase64.b64decode(packed + b"=" * (-len(packed) % 4), validate=True)
    except ValueError:
        raise InputError("is not valid base64") from None


def from_array(pixels: np.ndarray[Any, Any]) -> Image.Image:
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[:, :, 0]
    if pixels.dtype != np.uint8 or pixels.ndim < 2 or pixels.shape[2:] not in [(), (3,), (4,)]:
        raise InputError(f"an array must be uint8, H×W or H×W×3, not {pixels.dtype} {pixels.shape}")
    return Image.fromarray(pixels)


def _file_content(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
