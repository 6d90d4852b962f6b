"""Metres for each pixel. The network speaks of log depth, so intervals are ratios around the prediction.

It is not told the lens: it reads a photo as if its own camera had filled the frame with it. Whatever makes things
look larger in the frame makes them seem nearer by as much, so its depths are multiplied by that magnification.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from caveat import lens
from caveat.arrays import Array, Flags, Floats
from caveat.bundle.schema import ImageInput
from caveat.heads.forecast import Pixels
from caveat.heads.nig import NIG
from caveat.heads.regions import PixelIntervals
from caveat.promises.base import Decisions
from caveat.promises.rules import PhotoRule
from caveat.tasks.base import Task, shared_fields
from caveat.tasks.figures.depth import DepthFigures
from caveat.tasks.options import Options
from caveat.tasks.results import DepthResult, Interval, Map, MapSummary, Result

# Maps are float32, and must stay finite for the wildest input.
_LARGEST_LOG, _LARGEST_VALUE = 30.0, 1e30
# A lens is still familiar this many times longer or shorter than any that the model knows.
_LENS_MARGIN = 1.25
# A photo's mean scale is taken from every so many rows and columns.
_REACH_STEP = 4


@dataclass(frozen=True)
class PhotoNIG(NIG):
    """Of one photo, (h, w): without the frame's padding, and in log metres."""

    unknown_lens_scale: float

    @property
    def scale(self) -> Floats:
        return super().scale + self.unknown_lens_scale

    @property
    def location(self) -> Floats:
        return self.gamma.clip(-_LARGEST_LOG, _LARGEST_LOG)


@dataclass(frozen=True)
class FramesNIG(NIG):
    """Of whole frames, (N, h, w), as the network gives it."""

    sizes: Sequence[lens.PhotoSize]


class Depth(Task[FramesNIG]):
    figures_type, tolerance_rule = DepthFigures, PhotoRule

    def suits(self, shape: tuple[int, ...]) -> bool:
        return len(shape) == 3 and shape[0] == 4

    def opinion(self, raw: Floats) -> FramesNIG:
        """Of photos that fill the frame, from the bundle's own camera."""
        return self.opinion_of(raw, [lens.PhotoSize(self._frame)] * len(raw))

    def opinion_of(self, raw: Floats, sizes: Sequence[lens.PhotoSize]) -> FramesNIG:
        return FramesNIG(**vars(NIG.from_raw(raw)), sizes=sizes)

    def vacuity(self, opinion: FramesNIG) -> Floats:
        maps = zip(opinion.vacuity, opinion.sizes, strict=True)
        return np.array([vacuity[self._window(size, vacuity.shape)].mean() for vacuity, size in maps])

    def out_of_reach(self, opinion: FramesNIG) -> Flags | bool:
        if not (camera := self.spec.camera):
            return False
        least, most = (
            lens.reach_of(camera.narrowest) / _LENS_MARGIN,
            lens.reach_of(camera.widest) * _LENS_MARGIN,
        )
        return np.array([not least <= self._reach(size) <= most for size in opinion.sizes])

    def forecast(self, opinion: FramesNIG) -> Pixels:
        """With no pixels: the promises decide on whole photos, and `results` draws each map at its own size."""
        none = np.zeros((len(opinion.sizes), 0), np.float32)
        photos = (self._photo(opinion, at, _REACH_STEP) for at in range(len(none)))
        reaches = [Pixels.reaches_of(photo.location.ravel(), photo.scale.ravel()) for photo in photos]
        return Pixels(none, none, none, reaches=np.array(reaches))

    def beside_truths(self, opinion: FramesNIG, truths: Sequence[Floats | None]) -> tuple[Pixels, Array]:
        """At each pixel of each truth, which is a map in metres, of any size, with 0 for no reading."""
        maps = [np.zeros((1, 1)) if truth is None else truth for truth in truths]
        most = max(truth.size for truth in maps)
        said = np.ones((3, len(maps), most), np.float32)
        logs = np.full((len(maps), most), np.nan, np.float32)
        for at, truth in enumerate(maps):
            logs[at, : truth.size] = np.log(np.where(truth > 0, truth, np.nan)).ravel()
            said[:, at, : truth.size] = np.reshape(self._said(opinion, at, truth.shape), (3, -1))
        return Pixels(said[0], said[1], said[2], reaches=self.forecast(opinion).reaches), logs

    def truth_array(self, truths: Sequence[Any]) -> Array:
        """A map can only be judged beside its photo's forecast."""
        return np.full((len(truths), 1), np.nan)

    def read_back(self, results: Sequence[dict[str, Any]]) -> tuple[Array, PixelIntervals]:
        """A record keeps no maps."""
        unknown = self.truth_array(results)
        return unknown, PixelIntervals(unknown, unknown)

    def results(self, opinion: FramesNIG, decisions: Decisions, options: Sequence[Options]) -> list[Result]:
        results: list[Result] = []
        shared = shared_fields(decisions)
        for at, vacuity in enumerate(self.vacuity(opinion).tolist()):
            asked, size, photo = options[at], opinion.sizes[at], self._photo(opinion, at)
            shape = size if asked.map_size == "input" else _similar_shape(size, photo.gamma.size)
            location, scale = resample(photo.location, shape), resample(photo.scale, shape)
            lower, upper = (
                _map(
                    np.exp(end.clip(-2 * _LARGEST_LOG, 2 * _LARGEST_LOG, out=end), out=end), "interval", asked
                )
                for end in Pixels(location, scale, scale).bounds(decisions.thresholds[at, None])
            )
            # The delta method: the variance of d is d² times that of log d.
            aleatoric, epistemic = (
                resample(np.minimum(part * np.exp(2 * photo.location), _LARGEST_VALUE), shape)
                for part in photo.variances()
            )
            result = DepthResult(
                prediction=_map(np.exp(location), "prediction", asked),
                interval=Interval(lower, upper),
                aleatoric_variance=_map(aleatoric, "aleatoric_variance", asked),
                epistemic_variance=_map(epistemic, "epistemic_variance", asked),
                dissonance=None,
                vacuity=vacuity,
                **shared[at],
            )
            if self.spec.camera:
                result.field_of_view = size.field_of_view or round(lens.angle_of(self._reach(size), size), 2)
            results.append(result)
        return results

    def _said(self, opinion: FramesNIG, at: int, shape: tuple[int, ...]) -> list[NDArray[np.float32]]:
        photo = self._photo(opinion, at)
        return [resample(part, shape) for part in (photo.location, photo.scale, photo.degrees_of_freedom)]

    def _photo(self, opinion: FramesNIG, at: int, step: int = 1) -> PhotoNIG:
        (target,), size = self.spec.targets, opinion.sizes[at]
        own = tuple(
            slice(span.start, span.stop, step) for span in self._window(size, opinion.gamma.shape[1:])
        )
        magnification = lens.shrinkage(size, self._frame) if self._padded else 1.0
        if camera := self.spec.camera:
            magnification *= lens.reach_of(camera.reference) / self._reach(size)
        return PhotoNIG(
            target.mean + math.log(magnification) + target.scale * opinion.gamma[at][own],
            opinion.nu[at][own],
            opinion.alpha_minus_one[at][own],
            target.scale**2 * opinion.beta[at][own],
            opinion.outline[at],
            camera.unknown_lens_scale if camera and size.reach is None else 0,
        )

    def _reach(self, size: lens.PhotoSize) -> float:
        assert self.spec.camera
        return size.reach or lens.reach_of(self.spec.camera.field_of_view)

    def _window(self, size: lens.Size, shape: tuple[int, ...]) -> tuple[slice, ...]:
        """Where the photo lies in a map of the frame that has this shape."""
        spans = lens.window(size if self._padded else self._frame, self._frame)
        ends = [
            (min(round(span.start * side / whole), side - 1), round(span.stop * side / whole))
            for span, side, whole in zip(spans, shape, self._frame, strict=True)
        ]
        return tuple(slice(start, max(stop, start + 1)) for start, stop in ends)

    @property
    def _frame(self) -> lens.Size:
        assert isinstance(self.spec.input, ImageInput)
        return self.spec.input.height, self.spec.input.width

    @property
    def _padded(self) -> bool:
        return self.spec.input.encoding == "upright-padded-bilinear"


def resample(values: Floats, shape: tuple[int, ...]) -> NDArray[np.float32]:
    """A map stretched, edge to edge, to another height and width."""
    single = values.clip(-_LARGEST_VALUE, _LARGEST_VALUE).astype(np.float32)
    if single.shape == shape:
        return single
    return np.array(Image.fromarray(single).resize((shape[1], shape[0]), Image.Resampling.BILINEAR))


def _similar_shape(size: tuple[int, int], pixels: int) -> tuple[int, int]:
    """About `pixels` pixels in the aspect ratio of `size`."""
    factor = math.sqrt(pixels / (size[0] * size[1]))
    height, width = (min(max(round(side * factor), 1), pixels) for side in size)
    return height, width


def _map(values: NDArray[np.float32], field: str, options: Options) -> Map:
    return values if field in options.maps else MapSummary.of(values)
