"""A small PNG that holds pixels and nothing else, as Pillow and OpenCV write one.

For a thumbnail, `Image.open` takes several times as long as the decoding, and a sixth of a small model's time.
"""

import re
import struct
import zlib

from PIL import Image

THUMBNAIL_PIXELS = 2**14
# The signature; a header of 8-bit grey or RGB, not interlaced; and the start of the pixels.
_OPENING = re.compile(rb"\x89PNG\r\n\x1a\n\0\0\0\r(IHDR.{8}\x08[\0\2]\0\0\0)(.{8})IDAT", re.S)
_END = b"\0\0\0\0IEND\xaeB`\x82"


def bare_png(file: bytes, max_pixels: int) -> Image.Image | None:
    """None for any other file, also a damaged one: `Image.open` must judge those."""
    if not (opening := _OPENING.match(file)):
        return None
    width, height, colour, checksum, length = struct.unpack(">4xIIxB3xII", opening[1] + opening[2])
    end = opening.end() + length
    if not 0 < width * height <= min(max_pixels, THUMBNAIL_PIXELS) or checksum != zlib.crc32(opening[1]):
        return None
    if len(file) != end + 4 + len(_END) or not file.endswith(_END):
        return None
    mode = "RGB" if colour else "L"
    try:
        return Image.frombytes(mode, (width, height), file[opening.end() : end], "zip", mode)
    except (OSError, ValueError):
        return None
