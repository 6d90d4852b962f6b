"""The public image sets, from their official files or from an .npz, and made-up ones for a quick run."""

import gzip
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.io import loadmat

from caveat.arrays import Array, Integers, Pixels
from caveat.bundle.schema import ImageInput
from caveat.datasets.images import read_images
from caveat.errors import CaveatError
from caveat.inputs import ImageEncoder
from caveat_training.papers.setup import Setup

Part = Literal["train", "test"]
TITLES = {
    "mnist": "MNIST",
    "fashion": "Fashion-MNIST",
    "notmnist": "notMNIST",
    "cifar10": "CIFAR-10",
    "cifar100": "CIFAR-100",
    "svhn": "SVHN",
    "lsun": "LSUN",
    "outliers": "a set of outliers",
}
_GREY = {"mnist", "fashion", "notmnist"}
_CIFAR_BYTES = 3 * 32 * 32


class Images(NamedTuple):
    pixels: Pixels
    """(N, H, W, C)"""
    labels: Integers

    def where(self, rows: Array) -> "Images":
        return Images(self.pixels[rows], self.labels[rows])

    def sample(self, most: int) -> "Images":
        """The same ones every time, whatever the seed."""
        return self.where(np.random.default_rng(0).permutation(len(self.labels))[:most])


def _patterns(name: str, part: Part) -> list[str]:
    prefix = "train" if part == "train" else "t10k"
    official = {
        "mnist": [f"{folder}/**/{prefix}-images*ubyte*" for folder in ("mnist", "MNIST")],
        "fashion": [f"[Ff]ashion*/**/{prefix}-images*ubyte*"],
        "notmnist": ["notMNIST_small/A", "notmnist/A", "notMNIST/A"],
        "cifar10": ["data_batch_1*" if part == "train" else "test_batch*"],
        "cifar100": ["cifar*100*/test.bin", "cifar*100*/test"],
        "svhn": [f"{part}_32x32.mat"],
        "lsun": ["lsun/", "LSUN*/"],
        "outliers": ["outliers/"],
    }
    return [*official[name], f"{name}-{part}.npz"]


def present(setup: Setup, name: str, part: Part) -> bool:
    return setup.generated or setup.search(*_patterns(name, part)) is not None


def load(setup: Setup, name: str, part: Part) -> Images:
    """`name` is a key of `TITLES`. A folder of images is all of one part, and has no labels."""
    if setup.generated:
        return _made_up(name, part)
    path, shape = setup.find(*_patterns(name, part)), (28, 28, 1) if name in _GREY else (32, 32, 3)
    if path.is_dir():
        pixels = read_photos(
            path.parent if name == "notmnist" else path,
            ImageInput(height=shape[0], width=shape[1], channels=1 if name in _GREY else 3),
        )
        images = Images(pixels, np.zeros(len(pixels), int))
    elif path.suffix == ".npz":
        images = _npz(path)
    elif name == "svhn":
        images = read_svhn(path)
    elif name.startswith("cifar"):
        files = sorted(path.parent.glob(path.name.replace("_1", "_?")))
        batches = [read_cifar(file, 2 if name == "cifar100" else 1) for file in files]
        images = Images(*map(np.concatenate, zip(*batches, strict=True)))
    else:
        labels = path.with_name(path.name.replace("images", "labels").replace("idx3", "idx1"))
        images = Images(read_idx(path)[..., None], read_idx(labels).astype(int))
    classes = 100 if name == "cifar100" else 10
    labelled = images.labels.size and np.isin(images.labels, range(classes)).all()
    if not labelled or images.pixels.shape != (images.labels.size, *shape):
        raise CaveatError(f"{path} is not {TITLES[name]}: its images or its labels have another form")
    return images


def read_photos(path: Path, schema: ImageInput) -> Pixels:
    """Every image under `path` that decodes, (N, H, W, C)."""
    encoder = ImageEncoder(schema)
    return np.stack([encoder.read(image)[0] for image in read_images(path, labelled=False).examples.inputs])


@contextmanager
def reading(path: Path, form: str) -> Iterator[None]:
    """Turns a reader's failure on a wrong or damaged file into a message."""
    try:
        yield
    except FileNotFoundError:
        raise
    except Exception as error:  # zlib, zipfile, pickle, HDF5 and SciPy each have errors of their own.
        raise CaveatError(f"{path} is damaged, or is not {form} ({error}): get it again") from None


def read_idx(path: Path) -> Pixels:
    """MNIST's format: two zero bytes, the type (8 for bytes), the rank, each size, and the values."""
    with reading(path, "an IDX file"):
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        if content[:3] != b"\0\0\x08":
            raise ValueError("it starts with other bytes")
        sizes = np.frombuffer(content, ">u4", count=content[3], offset=4)
        return np.frombuffer(content, np.uint8, offset=4 + sizes.nbytes).reshape(sizes)


def read_cifar(path: Path, label_bytes: int) -> Images:
    """One batch. CIFAR-100 has two labels for each image, of which the second is the fine one."""
    with reading(path, "a CIFAR batch"), path.open("rb") as file:
        if path.suffix == ".bin":
            records = np.fromfile(file, np.uint8).reshape(-1, label_bytes + _CIFAR_BYTES)
            planes, labels = records[:, label_bytes:], records[:, label_bytes - 1]
        else:
            batch = _DataUnpickler(file, encoding="bytes").load()
            planes = np.frombuffer(batch[b"data"].state[-1], np.uint8)
            labels = np.array(batch[b"labels" if label_bytes == 1 else b"fine_labels"])
        return Images(planes.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1), labels.astype(int))


def read_svhn(path: Path) -> Images:
    """The cropped digits: X is (32, 32, 3, N), and y calls the digit 0 "10"."""
    with reading(path, "one of SVHN's files of cropped digits"):
        content = loadmat(path)
        pixels = content["X"].astype(np.uint8, casting="safe").transpose(3, 0, 1, 2)
        return Images(np.ascontiguousarray(pixels), content["y"].ravel().astype(int) % 10)


class _Inert:
    """Stands in for NumPy's classes, and only keeps what it is given. An array's state ends with its bytes."""

    def __init__(self, *_: object) -> None:
        self.state: Any = None

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _DataUnpickler(pickle.Unpickler):
    """Imports and calls nothing that the file names."""

    def find_class(self, module: str, name: str) -> type[_Inert]:
        if module.partition(".")[0] != "numpy":
            raise pickle.UnpicklingError(f"it asks to run {module}.{name}")
        return _Inert


def _npz(path: Path) -> Images:
    with reading(path, "an .npz file with `images` and `labels`"), np.load(path) as archive:
        pixels = archive["images"].astype(np.uint8, casting="safe")
        return Images(pixels.reshape(*pixels.shape[:3], -1), archive["labels"].astype(int))


def _made_up(name: str, part: Part) -> Images:
    """Ten noisy patterns, which differ from set to set."""
    shape = (16, 16, 1 if name in _GREY else 3)
    patterns = np.random.default_rng(list(name.encode())).uniform(0, 200, (10, *shape))
    labels = np.arange(80) % 10
    noise = np.random.default_rng(list(part.encode())).uniform(0, 55, (len(labels), *shape))
    return Images((patterns[labels] + noise).astype(np.uint8), labels)
