"""Reading a folder or an .npz file of images: which ones decode, what they are like, and which are copies."""

import hashlib
import os
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from caveat.arrays import Integers, Pixels
from caveat.bundle.schema import ImageInput
from caveat.datasets.examples import Examples, Lazy
from caveat.datasets.image_sources import list_images
from caveat.datasets.near_copies import copy_groups
from caveat.errors import CaveatError, InputError
from caveat.files.images import IMAGE_SUFFIXES
from caveat.inputs import ImageEncoder
from caveat.inputs.pixels import sixteen_bit_values
from caveat.progress import progress, say, some, warn

T = TypeVar("T")
_THUMBNAIL = ImageEncoder(ImageInput(height=16, width=16, channels=3))
_MOST_NAMED = 20
_FEWEST_GREYS = 4


@dataclass(frozen=True)
class ImageSet:
    examples: Examples
    """Only images that decode. Their inputs are paths or arrays, read when they are needed."""
    sizes: Integers
    """[N, 2]: each one's upright height and width."""
    grey: bool
    fingerprint: str
    """Changes when an image or a label does."""
    sixteen_bit_range: tuple[int, int] | None = None
    """For `ImageInput`, where the 16-bit images use little of their scale."""

    @property
    def classes(self) -> list[str]:
        return sorted(set(self.examples.truths))


def read_images(path: Path, labelled: bool = True) -> ImageSet:
    """Decode each image once, keeping only a thumbnail, and say what was read and what was skipped.

    Unless `labelled`, a folder may have any layout and the truths are empty strings.
    """
    listed = list_images(path, labelled)
    thumbnails, sizes = np.zeros((len(listed), 16 * 16), np.uint8), np.zeros((len(listed), 2), int)
    failures, spans, grey = {}, {}, True
    for row, found in enumerate(_decode(_thumbnail, listed, "reading images")):
        if isinstance(found, InputError):
            failures[row] = found.reason
        else:
            pixels, sizes[row], span = found
            if span:
                spans[row] = span
            thumbnails[row] = pixels.sum(axis=2).ravel() // 3
            grey = grey and bool((pixels == pixels[:, :, :1]).all())
    _report_failures(listed, failures)
    if shared := _shared_range(list(spans.values())):
        say(f"the 16-bit images lie between {shared[0]:,} and {shared[1]:,}")
        stretched = ImageEncoder(ImageInput(height=16, width=16, channels=1, sixteen_bit_range=shared))
        again = _decode(stretched.read, listed.take(list(spans)), "reading images")
        thumbnails[list(spans)] = [pixels.ravel() for pixels, _ in again]
    kept = np.setdiff1d(np.arange(len(listed)), list(failures))
    if not len(kept):
        raise CaveatError(f"{path} holds no image that can be read")

    examples, thumbnails = listed.take(kept), thumbnails[kept]
    counts = Counter(examples.truths)
    if labelled:
        if np.ptp(thumbnails) < _FEWEST_GREYS:
            warn(
                "the images are all nearly one shade. Of a 16-bit colour file only the upper 8 bits are read: "
                "save it as 16-bit grey, or stretch it to 8 bits"
            )
        if empty := sorted(set(listed.truths) - set(counts)):
            warn(f"left out {len(empty)} folder(s) with no image that can be read: {some(empty)}")
        tally = [f"{label} ({count:,})" for label, count in sorted(counts.items())]
        say(f"read {len(kept):,} images in {len(counts):,} classes: {some(tally, _MOST_NAMED)}")
        examples = replace(examples, groups=_groups(examples, thumbnails, counts))
    fingerprint = hashlib.sha256(thumbnails.tobytes() + repr(list(examples.truths)).encode()).hexdigest()
    return ImageSet(examples, sizes[kept], grey, fingerprint, shared)


def cache_pixels(
    examples: Examples, schema: ImageInput, file: Path, outliers: ImageSet | None = None
) -> tuple[Pixels, Examples]:
    """The images at the model's size, [N, H, W, C], mapped from `file` so that they need not fit in memory.

    The examples come back with these as their inputs, which the served preprocessing leaves as they are.
    Any `outliers` follow them in the array.
    """
    encoder = ImageEncoder(schema)
    try:
        with file.open("wb") as stream:
            for part in [examples, outliers.examples] if outliers else [examples]:
                for pixels, _ in _decode(encoder.read, part, "resizing images"):
                    stream.write(pixels.tobytes())
    except OSError as error:
        file.unlink(missing_ok=True)
        raise CaveatError(f"cannot keep the resized images in {file.parent}: {error.strerror}") from None
    cached = np.memmap(file, np.uint8, "r").reshape(-1, *encoder.shape).view(np.ndarray)
    return cached, replace(examples, inputs=Lazy(range(len(examples)), cached.__getitem__))


def _decode(read: Callable[[Any], T], examples: Examples, what: str) -> Iterator[T]:
    """Files go to a few threads, as Pillow's decoders release the GIL; each may hold one whole image."""
    with (
        ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool,
        progress(what, len(examples), delay=2) as bar,
    ):
        for chunk in examples.chunks(64):
            files = isinstance(chunk.inputs[0], Path)
            yield from pool.map(read, chunk.inputs) if files else map(read, chunk.inputs)
            bar.update(len(chunk))


def _thumbnail(given: Any) -> tuple[Pixels, tuple[int, int], tuple[int, int] | None] | InputError:
    """With its size and, if it has 16 bits, the span of its values but for a few dead or hot pixels."""
    # A stray video is not read into memory to find out.
    if isinstance(given, Path) and not (given.is_file() and _may_be_image(given)):
        return InputError("is not a file that can be read")
    try:
        image = _THUMBNAIL.open(given)
        pixels, size = _THUMBNAIL.read(image)
        if (values := sixteen_bit_values(image)) is None:
            return pixels, size, None
        low, high = np.quantile(values.astype(np.uint16), [0.001, 0.999], method="nearest").tolist()
        return pixels, size, (low, high)
    except InputError as error:
        return InputError(error.reason)  # without the traceback, which holds the file's content


def _shared_range(spans: list[tuple[int, int]]) -> tuple[int, int] | None:
    """What all but the oddest images lie in. None if that is most of the scale, which then needs no stretching."""
    if not spans:
        return None
    lows, highs = zip(*spans, strict=True)
    low, high = int(np.quantile(lows, 0.02, method="higher")), int(np.quantile(highs, 0.98, method="lower"))
    return (low, high) if 0 < high - low < 2**15 else None


def _may_be_image(file: Path) -> bool:
    return file.suffix.lower() in IMAGE_SUFFIXES or file.stat().st_size < 2**24


def _report_failures(listed: Examples, failures: dict[int, str]) -> None:
    stray, broken = [], []
    for row, reason in failures.items():
        name = listed.names[row]
        if Path(name).suffix.lower() in IMAGE_SUFFIXES:
            broken.append(f"\n  {name} {reason}")
        else:
            stray.append(name)
    if stray:
        say(f"skipped {len(stray):,} file(s) that are not images: {some(stray)}")
    if broken:
        warn(f"skipped {len(broken):,} image(s) that cannot be read:{''.join(broken)}")


def _groups(examples: Examples, thumbnails: Pixels, counts: Counter[str]) -> Integers | None:
    groups = copy_groups(thumbnails)
    sizes = np.bincount(groups)
    # Kept whole, such a group would leave its class out of training or of calibration.
    bulky = [
        first
        for first in np.flatnonzero(sizes > 5).tolist()
        if sizes[first] > counts[examples.truths[first]] / 3
    ]
    if bulky:
        warn(
            f"{sizes[bulky].sum():,} images like {some([examples.names[first] for first in bulky])} are too "
            "large a part of their class to keep together as near copies. If they are copies, the figures "
            "will be too optimistic"
        )
        groups = np.where(np.isin(groups, bulky), np.arange(len(groups)), groups)
    if copies := int((groups != np.arange(len(groups))).sum()):
        say(f"{copies:,} image(s) are near copies of others; they stay on one side of every split")
    return groups if copies else None
