"""Python inputs to JSON, and JSON to typed results."""

import io
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from datetime import date, time
from decimal import Decimal
from numbers import Real
from pathlib import Path
from typing import Any, get_args, get_origin

import numpy as np
import pybase64
from PIL import ExifTags, Image

from caveat.bundle.schema import ImageInput
from caveat.errors import InputError
from caveat.inputs import ImageEncoder
from caveat.inputs.pixels import exif_focal_length, exif_orientation
from caveat.inputs.text import read_text_input
from caveat.tasks.fields import field_types
from caveat.tasks.results import RESULTS, Interval, Map, MapSummary, Reason, Result

_REQUIRED = {task: [each.name for each in fields(kind) if each.init] for task, kind in RESULTS.items()}
_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16", "I;16B")
_TIFF_MODES = ("CMYK", "I", "F", "I;16L")
# Takes and refuses the same objects as a model in this process. The size plays no part in that.
_open = ImageEncoder(ImageInput(height=1, width=1, channels=3)).open


@dataclass(slots=True)
class Piece:
    """One input as JSON, and what it counts against a request's limits, punctuation included."""

    text: bytes
    file: bytes | None = None
    beside: Mapping[str, bytes] = field(default_factory=dict)
    """Its entry, as JSON, in each other list of the request: `references` and `context`."""

    @property
    def size(self) -> int:
        return sum(len(text) + 1 for text in (self.text, *self.beside.values()))

    @property
    def values(self) -> int:
        return sum(1 + sum(map(text.count, b",[{")) for text in (self.text, *self.beside.values()))


def _plain(value: Any) -> Any:
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, frozenset):
        return sorted(value)
    if isinstance(value, np.bool_ | np.integer):
        return value.item()
    if isinstance(value, Real | Decimal):
        return float(value)
    raise InputError(f"holds a {type(value).__name__}, which is not a number, text, boolean or date")


# Not orjson, which writes NaN as null: an error would turn into a missing value.
_ENCODER = json.JSONEncoder(separators=(",", ":"), default=_plain)


def to_json(value: Any) -> bytes:
    return _ENCODER.encode(value).encode()


def row_piece(row: Any, features: list[str]) -> Piece:
    """Only the model's features leave this process. The server says what is wrong with a row."""
    is_row = type(row) is dict or isinstance(row, Mapping)
    return Piece(to_json({name: row[name] for name in features if name in row} if is_row else None))


def text_piece(given: Any, max_characters: int) -> Piece:
    """Checked here, since a server could only call the whole body invalid for a text's broken Unicode."""
    return Piece(to_json({"text": read_text_input(given, max_characters)}))


def image_piece(given: Any) -> Piece:
    if isinstance(given, Mapping) and list(given) == ["image"]:
        given = given["image"]
        if isinstance(given, str):
            return Piece(to_json({"image": given}))
    try:
        if isinstance(given, os.PathLike):
            given = Path(given).read_bytes()
        file = bytes(given) if isinstance(given, bytes | bytearray | memoryview) else _lossless(_open(given))
    except InputError as error:
        raise InputError(error.reason, field="image") from None
    except (OSError, ValueError) as error:
        raise InputError(f"cannot be read: {error}", field="image") from None
    return Piece(b'{"image":"%b"}' % pybase64.b64encode(file), file)


def label_piece(label: Any) -> Piece:
    """The server says what is wrong with a truth."""
    if not isinstance(label, Mapping):
        raise InputError('must be a dict with "id" or "reference", and "truth"')
    label = dict(label)
    if isinstance(truth := label.get("truth"), np.ndarray) and truth.ndim == 2:
        data = pybase64.b64encode_as_string(np.ascontiguousarray(truth, "<f4").data)
        label["truth"] = {"shape": truth.shape, "data": data}
    elif isinstance(truth, os.PathLike | bytes):
        label["truth"] = json.loads(image_piece(truth).text)
    return Piece(to_json(label))


def _lossless(image: Image.Image) -> bytes:
    """With what else decides the answer: its orientation, lens, transparency and colour profile."""
    file = io.BytesIO()
    image.load()
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = exif_orientation(image)
    if (focal_length := exif_focal_length(image)) and image.mode not in _TIFF_MODES:
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FocalLengthIn35mmFilm] = focal_length
    if image.mode in _TIFF_MODES:
        image.save(file, "TIFF", compression="tiff_adobe_deflate", exif=exif)
    else:
        if image.mode not in _PNG_MODES:
            image = image.convert("RGBA" if image.has_transparency_data else "RGB")
        image.save(file, "PNG", compress_level=1, exif=exif)
    return file.getvalue()


def read_result(task: str, plain: dict[str, Any]) -> Result:
    """A field that a newer server adds is left out."""
    values = {name: _read(kind, plain[name]) for name, kind in field_types(task).items() if name in plain}
    result = RESULTS[task](**{name: values.pop(name) for name in _REQUIRED[task]})
    vars(result).update(values)
    return result


def _read(kind: Any, plain: Any) -> Any:
    if kind == Sequence[Reason]:
        return [Reason(reason["feature"], reason["kind"], reason["message"]) for reason in plain]
    if type(plain) is not dict or get_origin(kind) is dict:
        return plain
    if get_origin(kind) is Interval:
        return Interval(*(_read(get_args(kind)[0], plain[end]) for end in ("lower", "upper")))
    return _map(plain)


def _map(plain: dict[str, Any]) -> Map:
    height, width = plain["shape"]
    if "data" not in plain:
        return MapSummary((height, width), plain["min"], plain["mean"], plain["max"])
    return np.frombuffer(pybase64.b64decode_as_bytearray(plain["data"]), "<f4").reshape(height, width)
