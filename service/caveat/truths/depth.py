"""A depth model's truth: a map in metres, with 0 for no reading."""

import io
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from caveat.arrays import Array
from caveat.bundle.manifest import Target
from caveat.datasets.depth import read_depth
from caveat.datasets.examples import Examples
from caveat.datasets.load import DataOptions
from caveat.errors import InputError, LimitError
from caveat.files import Table
from caveat.files.depth_maps import MILLIMETRES, read_depth_map
from caveat.inputs import MAX_PIXELS
from caveat.inputs.cells import CellError, is_missing
from caveat.inputs.image import from_base64
from caveat.truths.base import Doubter, ReadCell, Truths
from caveat.truths.doubts import depth_doubt
from caveat.truths.numbers import read_number

_MAP_FORM = (
    'must be a depth map: {"image": base64 of a 16-bit PNG in millimetres}, '
    'or {"shape": [height, width], "data": base64 of float32 metres}'
)


class DepthTruths(Truths):
    task, stored_type, maps, train_command = "depth", np.ndarray, True, "depth"

    def read(self, given: Any) -> Any:
        return given if isinstance(given, np.ndarray) else self.request_reader(MAX_PIXELS)(given)

    def request_reader(self, max_pixels: int) -> Callable[[Any], Any]:
        room = max_pixels

        def read(given: Any) -> NDArray[np.float32]:
            nonlocal room
            if type(given) is not dict or not isinstance(text := given.get("image", given.get("data")), str):
                raise InputError(_MAP_FORM)
            content = from_base64(text)
            try:
                depth = _image_map(content, given, room) if "image" in given else _raw_map(content, given)
                if depth.size > room:
                    raise LimitError("")
            except LimitError:
                raise LimitError(
                    f"passes the limit of {max_pixels} pixels for a request's depth maps"
                ) from None
            if not depth.any():
                raise InputError("is a depth map with no reading at all")
            room -= depth.size
            return depth

        return read

    def doubter(self, targets: Sequence[Target], known: Array | None) -> Doubter:
        return partial(depth_doubt, targets[0])

    def cell_readers(self, table: Table, columns: Sequence[int], options: DataOptions) -> dict[int, ReadCell]:
        return dict.fromkeys(columns, partial(_named_map, table.path.parent, options.depth_scale))

    def image_examples(self, path: Path, options: DataOptions) -> Examples:
        return read_depth(path, options.depth_scale, options.field_of_view)

    def file_image(self, truth: Any, root: Path, name: str) -> str:
        """The map is saved in 16 bits where those hold it to a percent, and otherwise as floats."""
        millimetres, readings = truth * MILLIMETRES, truth[truth > 0] * MILLIMETRES
        (folder := root / "depth").mkdir(exist_ok=True)
        if readings.min() >= 50 and readings.max() < 2**16 - 2:
            Image.fromarray(millimetres.round().astype(np.uint16)).save(folder / f"{name}.png")
        else:
            floats = Image.fromarray(millimetres.astype(np.float32))
            floats.save(folder / f"{name}.tiff", compression="tiff_adobe_deflate")
        return "rgb"


def _named_map(folder: Path, depth_scale: float, cell: Any) -> NDArray[np.float32] | None:
    """The cell holds a path from the table's `folder`."""
    if is_missing(cell):
        return None
    try:
        with (folder / str(cell).strip()).open("rb") as file:
            depth = read_depth_map(file, depth_scale)
    except OSError as error:
        raise CellError(cell, f"cannot be read: {error.strerror}") from None
    except InputError as error:
        raise CellError(cell, str(error)) from None
    if not depth.any():
        raise CellError(cell, "has no reading at all")
    return depth


def _image_map(file: bytes, given: dict[str, Any], max_pixels: int) -> NDArray[np.float32]:
    scale = given.get("depth_scale", MILLIMETRES)
    if given.keys() - {"image", "depth_scale"}:
        raise InputError(_MAP_FORM)
    if read_number(scale, "depth_scale ") < 1:
        raise InputError("depth_scale is how many stored units make a metre: 1000 for millimetres")
    return read_depth_map(io.BytesIO(file), scale, max_pixels)


def _raw_map(data: bytes, given: dict[str, Any]) -> NDArray[np.float32]:
    match given.get("shape"):
        case [int(height), int(width)] if min(height, width) > 0 and 4 * height * width == len(data):
            depth = np.frombuffer(data, "<f4").reshape(int(height), int(width))
            return np.where(np.isfinite(depth) & (depth > 0), depth, np.float32(0))
    raise InputError("`shape` must be [height, width], and `data` must hold four bytes for each pixel")
