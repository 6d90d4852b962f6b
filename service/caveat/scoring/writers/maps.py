"""A depth result's maps, as arrays in a file and as a picture."""

from collections.abc import Iterable
from copy import copy
from pathlib import Path, PurePath
from typing import Any

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from caveat.arrays import Array, Pixels
from caveat.bundle.schema import ImageInput
from caveat.files.images import ARRAYS, PICTURE, name_text
from caveat.files.writing import replacing
from caveat.inputs import ImageEncoder
from caveat.tasks.results import DepthResult, Interval, Map, MapSummary

# The playground's.
_DEPTH_COLOURS = ("#fdf3c4", "#9ad9a1", "#35a7a5", "#2b62a8", "#1d1e55")
_DOUBT_COLOURS = ("#fff8ec", "#fdc67a", "#ee7648", "#b02a60", "#3f0f4f")
_SIDE, _GAP, _TITLE, _SCALE = 400, 12, 34, 48


class MapFiles:
    """Names each photo's two files after it, and never takes an input's name or the same one twice."""

    def __init__(self, folder: Path, inputs: Iterable[Path]) -> None:
        self._folder = folder
        self._inputs = {path.resolve() for path in inputs}
        self._used: set[str] = set()

    def write(self, name: PurePath, photo: Any, result: DepthResult) -> tuple[str | None, str | None]:
        """The paths of the arrays and of the picture; None where the result has no maps for one."""
        maps = {
            "prediction": result.prediction,
            "interval_lower": result.interval.lower,
            "interval_upper": result.interval.upper,
            "aleatoric_variance": result.aleatoric_variance,
            "epistemic_variance": result.epistemic_variance,
        }
        arrays = {field: values for field, values in maps.items() if isinstance(values, np.ndarray)}
        if not arrays:
            return None, None
        arrays_path, picture_path = self._paths(name)
        with replacing(arrays_path) as file:
            np.savez(file, allow_pickle=False, **arrays)
        if not {"prediction", "interval_lower"} <= set(arrays):
            return name_text(str(arrays_path)), None
        with replacing(picture_path) as file:
            width = arrays["interval_upper"] - arrays["interval_lower"]
            _picture(photo, arrays["prediction"], width, result.ood).save(file, "PNG", compress_level=3)
        return name_text(str(arrays_path)), name_text(str(picture_path))

    def _paths(self, name: PurePath) -> list[Path]:
        stem, copy = str(name), 1
        while True:
            paths = [self._folder / (stem + ending) for ending in (ARRAYS, PICTURE)]
            # Some file systems take A.jpg and a.jpg for one name.
            if stem.casefold() not in self._used and self._inputs.isdisjoint(map(Path.resolve, paths)):
                self._used.add(stem.casefold())
                return paths
            copy += 1
            stem = f"{name}-{copy}"


def summarised(result: DepthResult) -> DepthResult:
    def summary(values: Map) -> Map:
        return MapSummary.of(values) if isinstance(values, np.ndarray) else values

    short = copy(result)  # `replace` would drop the fields that only some results have, such as `id`.
    short.prediction = summary(result.prediction)
    short.interval = Interval(summary(result.interval.lower), summary(result.interval.upper))
    short.aleatoric_variance = summary(result.aleatoric_variance)
    short.epistemic_variance = summary(result.epistemic_variance)
    return short


def _picture(photo: Any, depth: Array, doubt: Array, unfamiliar: bool) -> Image.Image:
    """The photo beside its depth and its interval's width, each over a colour scale in metres."""
    height, width = (max(1, round(side * _SIDE / max(depth.shape))) for side in depth.shape)
    page = Image.new("RGB", (3 * (_SIDE + _GAP) + _GAP, _TITLE + height + _SCALE), "white")
    draw, font = ImageDraw.Draw(page), ImageFont.load_default(15)
    pixels, _ = ImageEncoder(ImageInput(height=height, width=width, channels=3)).read(photo)
    page.paste(Image.fromarray(pixels), (_GAP, _TITLE))
    title, ink = (
        ("Photo: unfamiliar, so do not trust its maps", "#b02a30") if unfamiliar else ("Photo", "black")
    )
    draw.text((_GAP, 9), title, ink, font)
    panels = [("Depth", depth, _DEPTH_COLOURS), ("Uncertainty: the interval's width", doubt, _DOUBT_COLOURS)]
    for at, (title, metres, colours) in enumerate(panels, 1):
        left, below = _GAP + at * (_SIDE + _GAP), _TITLE + height + 8
        # A few wild pixels would flatten the rest.
        low, high = np.percentile(metres, [1, 99]).tolist()
        shown = np.asarray(Image.fromarray(metres).resize((width, height), Image.Resampling.BILINEAR))
        shares = (shown.clip(low, high) - low) / (high - low or 1)
        page.paste(Image.fromarray(_coloured(shares, colours)), (left, _TITLE))
        page.paste(
            Image.fromarray(_coloured(np.tile(np.linspace(0, 1, width), (10, 1)), colours)), (left, below)
        )
        draw.text((left, 9), title, "black", font)
        draw.text((left, below + 14), f"{low:.3g} m", "black", font)
        draw.text((left + max(width, 150), below + 14), f"{high:.3g} m", "black", font, anchor="ra")
    return page


def _coloured(shares: Array, colours: tuple[str, ...]) -> Pixels:
    stops, channels = np.linspace(0, 1, len(colours)), np.array(list(map(ImageColor.getrgb, colours))).T
    return np.stack([np.interp(shares, stops, channel) for channel in channels], axis=-1).astype(np.uint8)
