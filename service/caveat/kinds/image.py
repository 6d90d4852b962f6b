"""One image."""

import io
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import pybase64
from PIL import Image

from caveat.bundle.schema import ImageInput
from caveat.datasets.examples import Examples
from caveat.datasets.images import read_images
from caveat.datasets.load import DataOptions
from caveat.errors import CaveatError, InputError
from caveat.files import TABLE_SUFFIXES, Reading
from caveat.files.images import IMAGE_SUFFIXES, PICTURE, files_under, name_text, read_npz
from caveat.files.sources import Part, Source, batched
from caveat.files.writing import new_folder
from caveat.inputs.frames import list_inputs
from caveat.inputs.image import from_base64
from caveat.inputs.pixels import open_image
from caveat.kinds.base import Export, InputKind
from caveat.truths import Truths


class ImageKind(InputKind[ImageInput]):
    name, plural, train_command, part_size = "image", "images", "images", 64
    counted_as = "images"
    stored_as, in_own_files = "image", True

    def example(self) -> dict[str, Any]:
        file = io.BytesIO()
        Image.linear_gradient("L").resize((32, 32)).save(file, "PNG")
        return {"image": pybase64.b64encode_as_string(file.getvalue())}

    def listed(self, inputs: Any) -> list[Any]:
        return list_inputs(inputs, None)

    def from_tensor(self, value: Any) -> Any:
        """No image file is all ASCII, so an element that is must be base64."""
        return value.decode() if type(value) is bytes and value.isascii() else value

    def from_body(self, body: bytes, content_type: bytes) -> Any:
        return body

    def stored(self, given: Any) -> bytes:
        file = given["image"] if type(given) is dict else given
        return from_base64(file) if isinstance(file, str) else bytes(file)

    def restored(self, stored: Any) -> Any:
        if not isinstance(stored, bytes):
            raise InputError("is no image")
        return stored

    def path_beside(self, path: Path, suffix: str) -> Path:
        return path.with_name(path.name + suffix)

    @contextmanager
    def exporter(self, path: Path, truths: Truths | None, tally: Counter[str]) -> Iterator[Export]:
        numbers = count(1)

        def write(id: str, file: bytes, truth: Any) -> None:
            # `train depth` takes neighbouring numbers for neighbouring frames.
            name = f"{next(numbers):06}-{id}"
            form = str(open_image(io.BytesIO(file), max_pixels=2**40).format).lower()
            folder = root / truths.file_image(truth, root, name) if truths else root
            folder.mkdir(exist_ok=True)
            (folder / f"{name}.{'jpg' if form in ('jpeg', 'mpo') else form}").write_bytes(file)

        with new_folder(path) as root:
            yield write

    def examples(self, path: Path, truths: Truths | None, options: DataOptions) -> Examples:
        """Without `truths`, a folder may have any layout."""
        if truths:
            if options.group is not None:
                raise CaveatError("--group names a column of a table, and this model takes images")
            return truths.image_examples(path, options)
        # The maps of a depth folder are images too, but they are not inputs.
        folders = {folder.name.lower(): folder for folder in path.glob("*/")}
        photos = folders["rgb"] if {"rgb", "depth"} <= folders.keys() else path
        return read_images(photos, labelled=False).examples

    def source(self, path: Path, reading: Reading, typed: bool) -> Source:
        if path.is_dir():
            # The pictures of an earlier run are no inputs.
            found = [file for file in files_under(path) if not file.name.endswith(PICTURE)]
            if not (images := [file for file in found if file.suffix.lower() in IMAGE_SUFFIXES]):
                raise CaveatError(f"{path} holds no image files")
            return _files_source(path, images, len(found) - len(images))
        if path.suffix.lower() in TABLE_SUFFIXES:
            raise CaveatError(f"this model takes images, and {path} is a table: give image files or folders")
        return _npz_source(path) if path.suffix.lower() == ".npz" else _files_source(path, [path], 0)

    def json_cells(self, file: str, at: int, given: Any) -> dict[str, Any]:
        """An image's base64 is not worth keeping."""
        return {"file": file, "index": at}


def _files_source(path: Path, files: list[Path], others: int) -> Source:
    def parts(size: int) -> Iterator[Part]:
        for some in batched(files, size):
            yield Part({"file": [name_text(str(file)) for file in some]}, some, [None] * len(some))

    skipped = [f"{others:,} file(s) that are not images"] if others else []
    return Source(name_text(str(path)), len(files), {"file": {str}}, parts, skipped=skipped)


def _npz_source(path: Path) -> Source:
    name = name_text(str(path))

    def parts(size: int) -> Iterator[Part]:
        # Read again, so that of several files only one is in memory.
        images = read_npz(path)["images"]
        for some in batched(range(len(images)), size):
            yield Part(
                {"file": [name] * len(some), "index": some}, [images[at] for at in some], [None] * len(some)
            )

    return Source(name, len(read_npz(path)["images"]), {"file": {str}, "index": {int}}, parts)
