"""The images of a folder or an .npz file, with their labels. Nothing is decoded here."""

import zipfile
from pathlib import Path

import numpy as np

from caveat.arrays import Array
from caveat.datasets.examples import Examples, Lazy
from caveat.errors import CaveatError
from caveat.files.images import files_under, label_of_folder, name_text, read_npz
from caveat.inputs.categories import category_key
from caveat.progress import some, warn

_LAYOUT = "a folder with a sub-folder of images for each class, or an .npz file with `images` and `labels`"


def list_images(path: Path, labelled: bool) -> Examples:
    """Every file that may be an image. Unless `labelled`, each truth is an empty string."""
    if path.is_dir():
        return _folder(path, labelled)
    if zipfile.is_zipfile(path):
        return _archive(path, labelled)
    raise CaveatError(f"cannot read images from {path}: give {_LAYOUT}")


def _folder(root: Path, labelled: bool) -> Examples:
    files = files_under(root)
    if labelled:
        loose = [name_text(file.name) for file in files if file.parent == root]
        files = [file for file in files if file.parent != root]
        if not files:
            raise CaveatError(f"{root} has no class folders with files in them: give {_LAYOUT}")
        if loose:
            warn(f"skipped {len(loose):,} file(s) outside the class folders: {some(loose)}")
    names = [name_text(file.relative_to(root).as_posix()) for file in files]
    labels = [label_of_folder(name.partition("/")[0]) if labelled else "" for name in names]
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
    arrays = read_npz(path, ("labels", "classes") if labelled else ())
    if labelled and "labels" not in arrays:
        raise CaveatError(f"{path} has no array `labels`: give {_LAYOUT}")
    images = arrays["images"]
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
