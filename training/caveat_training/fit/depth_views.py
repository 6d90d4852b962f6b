"""Depth examples as tensors, and random views of them for training.

The network is not told the lens. It learns the depth at which things would look as they do in its frame, had its own
camera filled that frame (Yin and others, 2023, Metric3D). So a view that is magnified has its depths divided by as
much, and serving multiplies them back.
"""

import hashlib
import math
import os
import tempfile
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from caveat import lens
from caveat.arrays import Array
from caveat.bundle.schema import ImageInput
from caveat.datasets.depth_camera import ZOOMS
from caveat.datasets.examples import Examples, Lazy
from caveat.errors import CaveatError
from caveat.inputs import ImageEncoder
from caveat.progress import progress

SHAPES = ((3, 4), (9, 16), (1, 1), (4, 3), (4, 3), (16, 9))
"""The other shapes, as (height, width), that it gives a photo. A phone's upright one counts twice."""
# Most views stay close to the camera's own, which most photos will come from.
_NEAR_ZOOMS, _OTHER_LENS_SHARE, _OTHER_SHAPE_SHARE = (0.93, 1.27), 0.4, 0.25
# A zoomed view is blurred, and a real long lens is not. Other views are blurred too, so that blur says little.
_BLURRED_SHARE = 0.2
_TURN_DEGREES = (4.0, 4.0, 3.0)
# Photos are kept up to this much larger than the network's input, so that a zoomed view has real detail.
_MARGIN = 1.5
# Where the lens is unknown. It then only shapes the turns, which need not be exact.
_USUAL_ANGLE = 60.0
_CPU = torch.device("cpu")


class View(NamedTuple):
    """What a camera in the place of the photo's would see."""

    size: lens.Size
    reach: float
    turn: tuple[float, ...] = (0.0, 0.0, 0.0)
    """Pitch, yaw and roll, in radians."""
    mirrored: bool = False


class Frames:
    """Photos and depth maps decoded once, into temporary files, so that a folder need not fit in memory.

    `camera` is the angle across the longer side of the model's own photos, and of any whose own is unknown.
    """

    def __init__(self, examples: Examples, size: lens.Size, camera: float | None = None) -> None:
        self.size, self._own = size, lens.reach_of(camera or _USUAL_ANGLE)
        _, first = ImageEncoder(ImageInput(height=8, width=8, channels=3)).read(examples.inputs[0])
        margin = min(_MARGIN, max(1, max(first) / max(size)))
        height, width = (round(side * margin * max(size) / max(first)) or 1 for side in first)
        encoder = ImageEncoder(ImageInput(height=height, width=width, channels=3))
        self._photos = _on_disk((len(examples), height, width, 3), np.uint8)
        self._depths = _on_disk((len(examples), height, width), np.float32)
        self._taken: list[View] = []
        digest, moments = hashlib.sha256(), []
        with progress("decoding", len(examples), delay=2) as bar:
            for at, (photo, depth) in enumerate(zip(examples.inputs, examples.truths, strict=True)):
                self._photos[at], shape = encoder.read(photo)
                shape = examples.sizes[at] if examples.sizes else shape
                self._taken.append(View(shape, shape.reach or self._own))
                # Any blend would invent depths across an edge or a hole.
                self._depths[at] = Image.fromarray(depth).resize((width, height), Image.Resampling.NEAREST)
                digest.update(self._photos[at].tobytes() + self._depths[at].tobytes())
                logs = np.log(depth[depth > 0] / self._magnification(self._taken[at]), dtype=np.float64)
                moments.append((logs.mean(), np.square(logs).mean()))
                bar.update()
        self.fingerprint = digest.digest() + repr(self._taken).encode()
        mean, square = np.mean(moments, axis=0).tolist()
        self.log_mean: float = mean
        self.log_deviation: float = math.sqrt(max(square - mean**2, 0.01))

    def __len__(self) -> int:
        return len(self._photos)

    def plain(self, rows: Tensor, device: torch.device = _CPU) -> tuple[Tensor, Tensor]:
        """Photos [N, H, W, 3] from 0 to 255 as they are served, and the depths [N, H, W] to be read from them."""
        return self.seen(rows, [self._taken[row] for row in rows.tolist()], device)

    def varied(self, rows: Tensor, device: torch.device = _CPU) -> tuple[Tensor, Tensor]:
        """As `plain`, but through cameras of other lenses, shapes, directions and exposures."""
        views = [random_view(self._taken[row], self._own) for row in rows.tolist()]
        return self.seen(rows, views, device, retouched=True)

    def familiar(self, most: int) -> Examples:
        """Frames for the OOD score: photos as they are, and half as many through other lenses and in other shapes."""
        rows = torch.randperm(len(self))[: 2 * most // 3].tolist()
        views = [(row, self._taken[row]) for row in rows]
        views += [(row, random_view(self._taken[row], self._own, unusual=True)) for row in rows[::2]]

        def frame(chosen: tuple[int, View]) -> Array:
            return self.seen(torch.tensor(chosen[:1]), chosen[1:])[0][0].round().byte().numpy()

        return Examples(Lazy(views, frame), [None] * len(views), ["a training photo"] * len(views))

    def seen(
        self, rows: Tensor, views: Sequence[View], device: torch.device = _CPU, retouched: bool = False
    ) -> tuple[Tensor, Tensor]:
        photos, depths = (
            torch.from_numpy(kept[rows.tolist()]).to(device) for kept in (self._photos, self._depths)
        )
        photos = photos.permute(0, 3, 1, 2).float()
        taken = [self._taken[row] for row in rows.tolist()]
        photos, depths = move_camera(
            _retouch(photos) if retouched else photos, depths[:, None], taken, views, self.size
        )
        magnifications = torch.tensor([self._magnification(view) for view in views]).to(device)
        return photos.permute(0, 2, 3, 1), depths[:, 0] / magnifications[:, None, None]

    def _magnification(self, view: View) -> float:
        return self._own / view.reach * lens.shrinkage(view.size, self.size)


def random_view(taken: View, own: float, unusual: bool = False) -> View:
    """An `unusual` one always has a lens from the whole range, and another shape twice as often."""
    other_lens, other_shape, shape, zoom, mirror, *turn = torch.rand(8).tolist()
    if unusual:
        other_lens, other_shape = 0, other_shape / 2
    size = SHAPES[int(shape * len(SHAPES))] if other_shape < _OTHER_SHAPE_SHARE else taken.size
    (low, high), reach = (ZOOMS, own) if other_lens < _OTHER_LENS_SHARE else (_NEAR_ZOOMS, taken.reach)
    view = View(size, reach / (low * (high / low) ** zoom))
    # A narrower view may look anywhere in the photo, and a wider one may have the photo anywhere in it.
    spare = [abs(math.atan(a) - math.atan(b)) for a, b in zip(_half(taken), _half(view), strict=True)]
    limits = np.radians(_TURN_DEGREES) + np.array([spare[1], spare[0], 0]) * 0.7
    return view._replace(turn=tuple(limits * (2 * np.array(turn) - 1)), mirrored=mirror < 0.5)


def move_camera(
    photos: Tensor, depths: Tensor, taken: Sequence[View], views: Sequence[View], frame: lens.Size
) -> tuple[Tensor, Tensor]:
    """`photos` [N, 3, H, W] and `depths` [N, 1, H, W] as `views` see them, each in its window of `frame`.

    A turn changes each point's depth along the optical axis. What a view sees beyond the photo is a reflection, and
    has no reading.
    """
    count, device = len(photos), photos.device
    angles = torch.tensor([view.turn for view in views], dtype=torch.float32)[:, None]
    turns = torch.linalg.matrix_exp(torch.linalg.cross(angles.expand(-1, 3, -1), torch.eye(3)[None]))
    # Each matrix takes a place in the frame, as (x, y, 1) from -1 to 1, to a ray, and that to a place in the photo.
    matrices, filled = np.tile(np.eye(3, dtype=np.float32), (count, 1, 1)), np.zeros((count, 1, *frame), bool)
    for at, view in enumerate(views):
        rows, columns = lens.window(view.size, frame)
        filled[at, 0, rows, columns] = True
        for axis, (span, side, half) in enumerate(
            zip((columns, rows), frame[::-1], _half(view), strict=True)
        ):
            stretch = half * side / (span.stop - span.start) * (-1 if view.mirrored and axis == 0 else 1)
            matrices[at, axis, axis] = stretch
            matrices[at, 2, axis] = stretch * (1 - (span.start + span.stop) / side)
    halves = torch.tensor([(*_half(view), 1) for view in taken])[:, None]
    to_photo = (torch.from_numpy(matrices) @ turns / halves).to(device)

    def sample(maps: Tensor, fineness: int, mode: str, padding: str) -> tuple[Tensor, Tensor]:
        shape = [1, 1, fineness * frame[0], fineness * frame[1]]
        places = functional.affine_grid(torch.eye(2, 3, device=device)[None], shape, align_corners=False)
        rays = places[..., :1] * to_photo[:, None, None, 0] + places[..., 1:] * to_photo[:, None, None, 1]
        rays = rays + to_photo[:, None, None, 2]
        forward = rays[..., 2:].clamp(min=1e-3)
        sampled = functional.grid_sample(maps, rays[..., :2] / forward, mode, padding, align_corners=False)
        return sampled, forward.permute(0, 3, 1, 2)

    # Twice as fine and then averaged, as a resized photo is: a wide view would alias otherwise.
    photos = functional.avg_pool2d(sample(photos, 2, "bilinear", "reflection")[0], 2)
    depths, forward = sample(depths, 1, "nearest", "zeros")
    inside = torch.from_numpy(filled).to(device)
    return torch.where(inside, photos, lens.PADDING), inside * depths / forward


def _half(view: View) -> tuple[float, float]:
    """The tangents of half the angles across and down."""
    height, width = view.size
    return view.reach * width / max(view.size), view.reach * height / max(view.size)


def _retouch(photos: Tensor) -> Tensor:
    """Sharpness, saturation, gamma, exposure and white balance."""
    draws = (2 * torch.rand(len(photos), 8, 1, 1) - 1).to(photos.device)
    blurred, blur, saturation, gamma, exposure, balance = draws.split([1, 1, 1, 1, 1, 3], 1)
    soft = functional.avg_pool2d(photos, 3, 1, 1, count_include_pad=False)
    photos = photos.lerp(soft, (blurred.abs() < _BLURRED_SHARE) * blur.abs())
    grey = photos.mean(1, keepdim=True)
    photos = grey + (photos - grey) * (1 + 0.4 * saturation)
    photos = (photos / 255).clamp(1e-4, 1) ** (1 + 0.25 * gamma)
    gain: Tensor = (1 + 0.25 * exposure) * (1 + 0.1 * balance)
    return 255 * (photos * gain).clamp(max=1)


def _on_disk(shape: tuple[int, ...], dtype: type) -> Array:
    with tempfile.TemporaryFile() as file:
        # Without the room set aside, a full disk would kill the process at some later write.
        if hasattr(os, "posix_fallocate"):
            try:
                os.posix_fallocate(file.fileno(), 0, int(np.prod(shape)) * np.dtype(dtype).itemsize)
            except OSError as error:
                raise CaveatError(
                    f"cannot keep the photos in {tempfile.gettempdir()}: {error.strerror}"
                ) from None
        return np.memmap(file, dtype, "w+", shape=shape)
