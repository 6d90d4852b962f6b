"""NYU Depth v2 at one small size, from the official files or a depth folder; made-up scenes for a quick run."""

from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
from PIL import Image
from scipy.io import loadmat

from caveat.arrays import Array, Pixels
from caveat.bundle.schema import ImageInput
from caveat.datasets.depth import read_depth
from caveat.datasets.examples import Examples, Lazy
from caveat.inputs import ImageEncoder
from caveat_training.papers.image_sets import read_photos, reading
from caveat_training.papers.setup import Setup

# The official frames have a white border this wide.
_BORDER = 8


class Scenes(NamedTuple):
    photos: Pixels
    """(N, H, W, 3)"""
    depths: Array
    """(N, H, W) in metres, 0 for no reading."""


def load_scenes(setup: Setup, schema: ImageInput) -> tuple[Scenes, Scenes, Pixels]:
    """The official training and test parts, and outdoor photos."""
    if setup.generated:
        photos = np.random.default_rng(0).integers(
            256, size=(3, 8, schema.height, schema.width, 3), dtype=np.uint8
        )
        train, test = (Scenes(part, 1 + part[..., 0].astype(np.float32) / 50) for part in photos[:2])
        return train, test, photos[2] // 4
    outdoor, path = setup.find("outdoor"), setup.find("nyu_depth_v2_labeled.mat", "nyu/train")
    if path.is_dir():
        train, test = (_shrink(read_depth(path.with_name(part)), schema) for part in ("train", "test"))
    else:
        train, test = _official(path, setup.find("splits.mat"), schema)
    return train, test, read_photos(outdoor, schema)


def _official(path: Path, splits: Path, schema: ImageInput) -> tuple[Scenes, Scenes]:
    """MATLAB counts from 1, and its arrays read with their axes reversed: (N, 3, W, H) and (N, W, H)."""
    with reading(splits, "NYU's splits.mat"):
        parts = [loadmat(splits)[name].ravel().astype(int) - 1 for name in ("trainNdxs", "testNdxs")]
    with reading(path, "NYU's labelled .mat file"), h5py.File(path) as file:

        def frames(name: str, rows: list[int]) -> Lazy:
            return Lazy(rows, lambda row: file[name][row].T[_BORDER:-_BORDER, _BORDER:-_BORDER])

        train, test = (
            _shrink(Examples(frames("images", rows), frames("depths", rows), Lazy(rows, str)), schema)
            for rows in parts
        )
    return train, test


def _shrink(examples: Examples, schema: ImageInput) -> Scenes:
    encoder, size = ImageEncoder(schema), (schema.width, schema.height)
    # The nearest reading, since a mean across an edge or a hole is a depth that nothing has.
    depths = [
        np.asarray(Image.fromarray(depth).resize(size, Image.Resampling.NEAREST)) for depth in examples.truths
    ]
    return Scenes(np.stack([encoder.read(photo)[0] for photo in examples.inputs]), np.stack(depths))
