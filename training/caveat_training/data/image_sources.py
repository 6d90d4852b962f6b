"""Listing the images of a folder or an .npz file. Nothing is decoded here."""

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
from caveat.inputs.features import category_key
from caveat_training.data.examples import Examples, Lazy
from caveat_training.progress import warn

# What archivers and file managers leave behind, beside names that start with a dot.
_LITTER = re.compile(r"\..*|__MACOSX|@eaDir|thumbs\.db|desktop\.ini", re.IGNORECASE)
_LAYOUT = "a folder with a sub-folder of images for each class, or an .npz file with `images` and `labels`"


def list_images(path: Path, labelled: bool) -> Examples:
    """Every file that may be an image. Unless `labelled`, each truth is an empty string."""
    if path.is_dir():
        return _folder(path, labelled)
    if zipfile.is_zipfile(path):
        return _archive(path, labelled)
    raise CaveatError(f"cannot read images from {path}: give {_LAYOUT}")


def some(names: Sequence[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def _files(root: Path) -> list[Path]:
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


def _text(name: str) -> str:
    """macOS stores accents apart from their letters, and a file's name need not be valid Unicode."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="backslashreplace"))


def _folder(root: Path, labelled: bool) -> Examples:
    files = _files(root)
    if labelled:
        loose = [_text(file.name) for file in files if file.parent == root]
        files = [file for file in files if file.parent != root]
        if not files:
            raise CaveatError(f"{root} has no class folders with files in them: give {_LAYOUT}")
        if loose:
            warn(f"skipped {len(loose):,} file(s) outside the class folders: {some(loose)}")
    names = [_text(file.relative_to(root).as_posix()) for file in files]
    labels = [name.partition("/")[0] if labelled else "" for name in names]
    if {"train"} < {label.lower() for label in labels} <= {"train", "test", "val", "valid", "validation"}:
        raise CaveatError(
            f"the folders in {root} look like splits and not like classes: give the one that holds the classes"
        )
    spellings: dict[str, str] = {}
    for label in dict.fromkeys(labels):
        other = spellings.setdefault(category_key(label), label)
        # Single letters, "a" and "A", are classes of their own in an alphabet.
        if other != label and len(label) > 1:
            raise CaveatError(
                f'the folders "{other}" and "{label}" in {root} differ only in letter case or spacing: '
                "merge them if they are one class, or rename one"
            )
    return Examples(files, labels, names)


def _archive(path: Path, labelled: bool) -> Examples:
    try:
        with np.load(path, allow_pickle=False) as archive:
            held = archive.files
            wanted = ("images", "labels", "classes") if labelled else ("images",)
            arrays = {name: archive[name] for name in wanted if name in held}
    except (OSError, EOFError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise CaveatError(
            f"cannot read {path}, which must hold plain arrays and no pickled objects: {error}"
        ) from None
    if missing := [name for name in wanted[:2] if name not in arrays]:
        raise CaveatError(f"{path} has no array `{missing[0]}`; it holds {some(held)}. Give {_LAYOUT}")
    images = arrays["images"]
    if images.dtype != np.uint8 or images.ndim < 3 or images.shape[3:] not in [(), (1,), (3,), (4,)]:
        raise CaveatError(
            f"{path}: `images` must be uint8, N×H×W or N×H×W×3, not {images.dtype} {images.shape}"
        )
    labels = _labels(path, arrays["labels"], arrays.get("classes")) if labelled else [""] * len(images)
    if len(labels) != len(images):
        raise CaveatError(f"{path} has {len(images):,} images but {len(labels):,} labels")
    rows = range(len(images))
    return Examples(Lazy(rows, images.__getitem__), labels, Lazy(rows, "image {}".format))


def _labels(path: Path, labels: Array, classes: Array | None) -> list[str]:
    if labels.shape[1:] not in [(), (1,)] or labels.dtype.kind not in "iubUS":
        raise CaveatError(
            f"{path}: `labels` must be one whole number or name for each image, not {labels.dtype} {labels.shape}"
        )
    labels = labels.ravel()
    if classes is not None and labels.dtype.kind in "iub":
        if len(wrong := np.flatnonzero((labels < 0) | (labels >= classes.size))):
            raise CaveatError(
                f"{path}: image {wrong[0]} has the label {labels[wrong[0]]}, "
                f"but `classes` names only 0 to {classes.size - 1}"
            )
        labels = classes.ravel()[labels.astype(int)]
    return [
        name.decode(errors="replace") if isinstance(name, bytes) else str(name) for name in labels.tolist()
    ]
