"""Finding images in a folder or an .npz file, for training and for scoring. Nothing is decoded here."""

import os
import re
import unicodedata
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from caveat.arrays import Array
from caveat.errors import CaveatError

IMAGE_SUFFIXES = {f".{end}" for end in "jpg jpeg jfif png webp avif heic heif tif tiff bmp gif".split()}  # noqa: SIM905
# The endings of a scored photo's files. Not ".depth.png", which is what RGB-D data sets call their measurements.
ARRAYS, PICTURE = ".caveat.npz", ".caveat.png"
# What archivers and file managers leave behind, beside names that start with a dot.
_LITTER = re.compile(r"\..*|__MACOSX|@eaDir|thumbs\.db|desktop\.ini", re.IGNORECASE)
# What a folder's name cannot hold on every system, and a dot that would hide it or be dropped.
_UNSAFE = re.compile(r'[/\\:*?"<>|]|%(?=[0-9A-F]{2})|^\.|\.$|(?<=thumbs)\.|(?<=desktop)\.', re.IGNORECASE)
_ESCAPE = re.compile(r"%(2[25AEF]|3[ACEF]|[57]C)")


def folder_for_label(label: str) -> str:
    return _UNSAFE.sub(lambda found: f"%{ord(found[0]):02X}", label)


def label_of_folder(name: str) -> str:
    """The folder T-shirt%2Ftop holds the class "T-shirt/top"."""
    return _ESCAPE.sub(lambda found: chr(int(found[1], 16)), name)


def files_under(root: Path) -> list[Path]:
    """In an order that does not depend on the file system. Links are followed, but not round a loop."""

    def refuse(error: OSError) -> None:
        raise CaveatError(f"cannot read {error.filename}: {error.strerror}")

    files = []
    for name, folders, names in os.walk(root, onerror=refuse, followlinks=True):
        folder = Path(name)
        above = {(root / parent).resolve() for parent in (folder / "_").relative_to(root).parents}
        folders[:] = [f for f in folders if not _LITTER.fullmatch(f) and (folder / f).resolve() not in above]
        files += [folder / file for file in names if not _LITTER.fullmatch(file)]
    return sorted(files)


def name_text(name: str) -> str:
    """macOS stores accents apart from their letters, and a file's name need not be valid Unicode."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="backslashreplace"))


def read_npz(path: Path, others: Sequence[str] = ()) -> dict[str, Array]:
    """The array `images`, checked, and those of the `others` that the file holds."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            held = archive.files
            arrays = {name: archive[name] for name in ("images", *others) if name in held}
    except (OSError, EOFError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise CaveatError(
            f"cannot read {path}, which must hold plain arrays and no pickled objects: {error}"
        ) from None
    if "images" not in arrays:
        raise CaveatError(f"{path} has no array `images`; it holds {', '.join(held[:5]) or 'none'}")
    images = arrays["images"]
    if images.dtype != np.uint8 or images.ndim < 3 or images.shape[3:] not in [(), (1,), (3,), (4,)]:
        raise CaveatError(
            f"{path}: `images` must be uint8, N×H×W or N×H×W×3, not {images.dtype} {images.shape}"
        )
    return arrays
