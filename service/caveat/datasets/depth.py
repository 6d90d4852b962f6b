"""Reading a depth folder: photos in `rgb/`, and their depth maps under the same names in `depth/`. No torch."""

import math
import re
from collections import Counter, defaultdict
from pathlib import Path, PurePosixPath

import numpy as np
from numpy.typing import NDArray

from caveat.arrays import Integers
from caveat.bundle.schema import ImageInput
from caveat.datasets.examples import Examples, Lazy
from caveat.errors import CaveatError, InputError
from caveat.files.depth_maps import MILLIMETRES, read_depth_map
from caveat.files.images import IMAGE_SUFFIXES, files_under, name_text
from caveat.inputs import ImageEncoder
from caveat.lens import PhotoSize
from caveat.progress import progress, say, some, warn

# With fewer groups than this, whole groups cannot fill every part of a split.
FEWEST_GROUPS = 10
_RUNS, _SHORTEST_RUN = 40, 3
_ASPECT_TOLERANCE = 0.05
_LAYOUT = "a depth folder holds rgb/ and depth/, with the same relative names in both"


def read_depth(
    folder: Path, depth_scale: float = MILLIMETRES, field_of_view: float | None = None
) -> Examples:
    """Every usable pair, read lazily; the rest are named.

    `depth_scale` is how many stored units are a metre. `field_of_view` takes the place of each photo's EXIF.
    """
    if depth_scale < 1:
        raise CaveatError(
            "--depth-scale is how many stored units make a metre: 1000 for millimetres, not 0.001"
        )
    skipped: dict[str, list[str]] = defaultdict(list)
    photos, maps = (_images_by_name(_subfolder(folder, name), skipped) for name in ("rgb", "depth"))
    for own, other, reason in [(photos, maps, "has no depth map"), (maps, photos, "has no photo")]:
        for key in sorted(own.keys() - other.keys()):
            skipped[reason].append(own[key][0])

    keys, sizes, medians, filled = [], [], [], []
    paired = sorted(photos.keys() & maps.keys(), key=_frame_order)
    with progress("checking the files", len(paired), delay=2) as bar:
        for key in paired:
            if pair := _checked(photos[key], maps[key], depth_scale, skipped):
                size, depth = pair
                keys.append(key)
                sizes.append(size.through(field_of_view))
                medians.append(np.median(depth[depth > 0]))
                filled.append(np.mean(depth > 0))
            bar.update()
    problems = [
        f"{len(names):,} file(s), each of which {why}: {some(names)}" for why, names in skipped.items()
    ]
    if not keys:
        raise CaveatError(
            f"{folder} has no usable pair: {_LAYOUT}" + "".join(f". Found {p}" for p in problems)
        )
    for problem in problems:
        warn(f"skipped {problem}")

    median = float(np.median(medians))
    say(
        f"read {len(keys):,} photos: median depth {median:.3g} m, {np.mean(filled):.0%} of pixels with a reading"
    )
    if not 0.05 < median < 300:
        warn(
            f"that depth is unusual: check that a metre is {depth_scale:g} stored units, or set --depth-scale"
        )
    if field_of_view and len({height > width for height, width in sizes}) > 1:
        warn(
            "--field-of-view is each photo's horizontal angle, but some are upright and some are not: "
            "turned, one camera has another angle"
        )
    truths = Lazy([maps[key][1] for key in keys], lambda file: read_map(file, depth_scale))
    files, names = ([photos[key][1] for key in keys], [photos[key][0] for key in keys])
    return Examples(files, truths, names, _groups(keys), sizes=sizes)


def read_map(file: Path, depth_scale: float) -> NDArray[np.float32]:
    """An upright map in metres, with 0 for no reading."""
    try:
        with file.open("rb") as stream:
            return read_depth_map(stream, depth_scale)
    except OSError as error:
        raise InputError("is a damaged or unreadable image file") from error


def _subfolder(folder: Path, name: str) -> Path:
    for found in sorted(folder.glob("*/")):
        if found.name.lower() == name:
            return found
    raise CaveatError(f"{folder} has no {name}/ in it: {_LAYOUT}")


def _images_by_name(root: Path, skipped: dict[str, list[str]]) -> dict[str, tuple[str, Path]]:
    """Each image's name and path, under a key that ignores its suffix and letter case."""
    images: dict[str, tuple[str, Path]] = {}
    for file in files_under(root):
        relative = name_text(file.relative_to(root).as_posix())
        name, key = f"{root.name}/{relative}", str(PurePosixPath(relative).with_suffix("")).casefold()
        if file.suffix.lower() not in IMAGE_SUFFIXES or not file.is_file():
            skipped["is no image"].append(name)
        elif key in images:
            raise CaveatError(f"{images[key][0]} and {name} have the same name: remove or rename one")
        else:
            images[key] = name, file
    return images


def _checked(
    photo: tuple[str, Path], depth_map: tuple[str, Path], depth_scale: float, skipped: dict[str, list[str]]
) -> tuple[PhotoSize, NDArray[np.float32]] | None:
    """The photo's size and its depth; or None, with the file at fault added to `skipped`."""
    name = photo[0]
    try:
        _, size = ImageEncoder(ImageInput(height=8, width=8, channels=3)).read(photo[1])
        name = depth_map[0]
        depth = read_map(depth_map[1], depth_scale)
        if abs(math.log(depth.shape[1] / depth.shape[0] * size[0] / size[1])) > _ASPECT_TOLERANCE:
            raise InputError("has another aspect ratio than its upright photo, so cannot cover the same view")
        if not depth.any():
            raise InputError("has no reading at all")
    except InputError as error:
        skipped[error.reason].append(name)
        return None
    return size, depth


def _frame_order(key: str) -> list[tuple[str, int, str]]:
    """frame9 comes before frame10."""
    return [(text, int(digits or -1), digits) for text, digits in re.findall(r"(\D*)(\d*)", key)]


def _groups(keys: list[str]) -> Integers:
    """A number for each top sub-folder; or, where they are too few, for each run of consecutive frames."""
    folders = [key.partition("/")[0] if "/" in key else "" for key in keys]
    if (count := len(set(folders))) >= FEWEST_GROUPS:
        say(f"{count:,} sub-folders are the groups, each kept on one side of every split")
        return np.unique(folders, return_inverse=True)[1]
    length = max(_SHORTEST_RUN, math.ceil(len(keys) / _RUNS))
    say(
        f"with fewer than {FEWEST_GROUPS} sub-folders, the groups are runs of {length} frames: "
        "the figures describe the places captured, and not new places"
    )
    seen: Counter[str] = Counter()
    runs = []
    for folder in folders:
        runs.append(f"{folder}/{seen[folder] // length}")
        seen[folder] += 1
    return np.unique(runs, return_inverse=True)[1]
