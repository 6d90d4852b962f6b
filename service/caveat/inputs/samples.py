"""Inputs that differ, made from a model's own description: to check a device with, and to time a service."""

import io
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
import pybase64
from PIL import Image

from caveat.bundle.manifest import ModelSpec
from caveat.bundle.schema import (
    AnswerFeature,
    BooleanFeature,
    CategoryFeature,
    ConfidenceFeature,
    DateFeature,
    ImageInput,
    NumberFeature,
)
from caveat.errors import InputError
from caveat.inputs.image import ImageEncoder

PHOTO = (640, 480)
# A model whose images have more pixels than this is sent photos.
_THUMBNAIL_PIXELS = 2**14
_SENTENCE = "Hello, my order came late and the box was open, so can you help me to get my money back today?"


def varied_inputs(
    spec: ModelSpec, count: int, photo: tuple[int, int] = PHOTO, crop: float = 0.08
) -> list[dict[str, Any]]:
    """As requests hold them. Images are JPEGs of the size `photo`, or else PNGs of a small model's own size.

    Each is the bundle's example, less a share of up to `crop` at each edge.
    """
    random, schema = np.random.default_rng(0), spec.input
    if isinstance(schema, ImageInput):
        example, own = _example_image(schema, spec.example), (schema.width, schema.height)
        size, form = (photo, "JPEG") if own[0] * own[1] > _THUMBNAIL_PIXELS else (own, "PNG")
        return [{"image": _image(example, size, form, crop, random)} for _ in range(count)]
    return [
        {feature.name: _cell(feature, random) for feature in schema.features} or {"text": _text(random)}
        for _ in range(count)
    ]


def _cell(feature: object, random: np.random.Generator) -> Any:
    match feature:
        case NumberFeature():
            drawn = np.clip(random.normal(feature.mean, feature.scale), feature.minimum, feature.maximum)
            return float(f"{drawn:.4g}")
        case ConfidenceFeature():
            return f"{random.integers(50, 100)}%"
        case CategoryFeature() | AnswerFeature() if feature.categories:
            return feature.categories[random.integers(len(feature.categories))]
        case BooleanFeature():
            return bool(random.integers(2))
        case DateFeature():
            seconds = round(feature.mean + random.uniform(-1, 1) * feature.scale)
            return (datetime.fromtimestamp(0, UTC) + timedelta(seconds=seconds)).isoformat()
    return _text(random)


def _text(random: np.random.Generator) -> str:
    words = _SENTENCE.split()
    return " ".join(words[random.integers(6) : random.integers(9, len(words) + 1)])


def _example_image(schema: ImageInput, example: Any) -> Image.Image:
    mode = "L" if schema.channels == 1 else "RGB"
    with suppress(InputError, OSError):  # A bundle may have no example, or a bad one.
        return ImageEncoder(schema).open(example).convert(mode)
    return Image.radial_gradient("L").convert(mode)


def _image(
    example: Image.Image, size: tuple[int, int], form: str, crop: float, random: np.random.Generator
) -> str:
    left, top, right, bottom = (random.uniform(0, crop, 4) * (example.size * 2)).tolist()
    pixels = np.asarray(example.resize(size, box=(left, top, example.width - right, example.height - bottom)))
    # Grain, since a JPEG's time to decode grows with its bytes, and an enlarged picture is too smooth.
    grain = random.integers(-9, 10, pixels.shape[:2] + (1,) * (pixels.ndim - 2), np.int16)
    file = io.BytesIO()
    Image.fromarray((pixels + grain).clip(0, 255).astype(np.uint8)).save(file, form, quality=85)
    return pybase64.b64encode_as_string(file.getvalue())
