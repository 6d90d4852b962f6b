"""Finding, reading and writing a bundle's folder."""

import hashlib
import os
import secrets
import shutil
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from typing import Any

import orjson
from pydantic import ValidationError

from caveat.bundle.calibration import CalibrationArrays
from caveat.bundle.format_1 import upgraded_manifest
from caveat.bundle.manifest import FORMAT_VERSION, Manifest
from caveat.errors import BundleError, first_problem

MANIFEST, GRAPH, ARRAYS, METRICS = "manifest.json", "model.onnx", "calibration.npz", "metrics.json"
HASHED_FILES = (GRAPH, ARRAYS, METRICS)
INCOMING = ".incoming"
"""A subfolder with the new bundle's files that have not yet been moved into place. They hide the old ones."""


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    graph: bytes = field(repr=False)
    arrays: CalibrationArrays = field(repr=False)
    metrics: dict[str, Any] = field(default_factory=dict)
    name: str = "unsaved"
    version: str = "unsaved"
    further_files: dict[str, bytes] = field(default_factory=dict, repr=False)
    """What else the model needs, such as a tokenizer, by file name."""
    folder: Path | None = field(default=None, compare=False)
    """Where it was read from."""


def shipped_folder() -> Path:
    return Path(str(resources.files("caveat_models")))


def find_bundle(model: str | os.PathLike[str]) -> Path:
    """The folder of a shipped name or of a path. A bundle at that path wins over a shipped one."""
    # Path's own method raises for a name such as "~old".
    path = Path(os.path.expanduser(model))  # noqa: PTH111
    shipped = {manifest.parent.name: manifest.parent for manifest in shipped_folder().glob(f"*/{MANIFEST}")}
    if str(model) in shipped and not (path / MANIFEST).exists():
        return shipped[str(model)]
    if not path.is_dir():
        raise BundleError(
            f'"{model}" is neither a bundle\'s folder nor a shipped model ({", ".join(sorted(shipped))})'
        )
    return path


def read_bundle(folder: Path) -> Bundle:
    """Read and check a bundle. Each file is read once, so what was checked is what is used."""
    try:
        while True:
            content = _read(folder, MANIFEST)
            try:
                return _bundle(folder, _json_object(content, MANIFEST))
            except BundleError:
                if _read(folder, MANIFEST) == content:  # Otherwise it was replaced while it was read.
                    raise
    except BundleError as error:
        raise BundleError(f"{folder}: {error}") from None


def read_version(folder: Path) -> str:
    """From the manifest alone, so the other files are not checked."""
    try:
        return _version(_json_object(_read(folder, MANIFEST), MANIFEST))
    except BundleError as error:
        raise BundleError(f"{folder}: {error}") from None


def _bundle(folder: Path, document: dict[str, Any]) -> Bundle:
    manifest = _manifest(document)
    files = {
        name: _verified(folder, name, manifest) for name in dict.fromkeys([*HASHED_FILES, *manifest.files])
    }
    return Bundle(
        manifest,
        files.pop(GRAPH),
        _arrays(files.pop(ARRAYS), manifest),
        _json_object(files.pop(METRICS), METRICS),
        further_files=files,
        # Not resolve(): a link keeps its own name while what it points to changes.
        name=Path(os.path.abspath(folder)).name,  # noqa: PTH100
        version=_version(document),
        folder=folder,
    )


def _version(document: dict[str, Any]) -> str:
    return _sha256(orjson.dumps(document, option=orjson.OPT_SORT_KEYS))[:12]


def check_destination(folder: Path) -> None:
    """Refuse a place where writing a bundle would fail, or destroy anything but an older bundle."""
    if folder.exists():
        if not folder.is_dir():
            raise BundleError(f"{folder} is a file; a bundle needs a folder of its own")
        finish_writing(folder)
        if others := sorted({entry.name for entry in folder.iterdir()} - _own_files(folder)):
            raise BundleError(f"{folder} holds other files ({others[0]}); a bundle needs a folder of its own")
        if any(folder.iterdir()) and not (folder / MANIFEST).exists():
            raise BundleError(f"{folder} is neither empty nor a bundle; choose another folder")
    parent = next(parent for parent in folder.resolve().parents if parent.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise BundleError(f"cannot write {folder}: {parent} is not a writable folder")


def write_bundle(bundle: Bundle, folder: Path) -> Bundle:
    """Write it whole or not at all, in place of any older one, and return it as it reads back."""
    return write_files(_files(bundle), folder)


def version_when_written(bundle: Bundle) -> str:
    return _version(orjson.loads(_files(bundle)[MANIFEST]))


def _files(bundle: Bundle) -> dict[str, bytes]:
    files = {GRAPH: bundle.graph, ARRAYS: bundle.arrays.to_bytes(), METRICS: _json_text(bundle.metrics)}
    files |= bundle.further_files
    hashes = {name: _sha256(content) for name, content in files.items()}
    files[MANIFEST] = _json_text(
        bundle.manifest.model_dump(mode="json") | {"format_version": FORMAT_VERSION, "files": hashes}
    )
    return files


def copy_bundle(source: Path, folder: Path, scratch: Path | None = None) -> Bundle:
    """Byte for byte, so that it keeps its version and its format."""
    names = dict.fromkeys([MANIFEST, *read_bundle(source).manifest.files])
    return write_files({name: _read(source, name) for name in names}, folder, scratch)


def write_files(files: dict[str, bytes], folder: Path, scratch: Path | None = None) -> Bundle:
    """One rename puts the new bundle in force, so `folder` holds a whole bundle wherever the process is killed.

    The files are first written in `scratch`, which must be on the same file system, or else beside `folder`.
    """
    check_destination(folder)
    target = folder.resolve()
    # A server that watches the parent folder passes over names that start with a dot.
    staging = (scratch or target.parent) / f".{target.name}.{secrets.token_hex(4)}"
    new = staging / "new"
    try:
        new.mkdir(parents=True)
        for name, content in files.items():
            with (new / name).open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        read_bundle(new)
        with suppress(OSError):
            target.rmdir()  # Only if it is empty.
        new.rename(target / INCOMING if target.exists() else target)
        finish_writing(target)
    except OSError as error:
        raise BundleError(f"cannot write {folder}: {error.strerror}") from None
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    return read_bundle(folder)


def finish_writing(folder: Path) -> None:
    """Move the incoming files into place. No step changes what a reader finds, so any process may do it."""
    incoming = folder / INCOMING
    if not incoming.is_dir():
        return
    with suppress(FileNotFoundError):  # Another process has finished it.
        old = _own_files(folder)
        new = _manifest(_json_object(_read(folder, MANIFEST), MANIFEST)).files
        for name in old - {MANIFEST, *new}:
            (folder / name).unlink(missing_ok=True)
        # The manifest goes last, since the old one lists the files to remove.
        for file in sorted(incoming.iterdir(), key=lambda file: file.name == MANIFEST):
            file.replace(folder / file.name)
        incoming.rmdir()


def _own_files(folder: Path) -> set[str]:
    with suppress(BundleError, OSError):
        listed = _manifest(_json_object((folder / MANIFEST).read_bytes(), MANIFEST)).files
        return {MANIFEST, *listed, *HASHED_FILES}
    return {MANIFEST, *HASHED_FILES}


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _json_text(document: dict[str, Any]) -> bytes:
    style = orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY
    return orjson.dumps(document, option=style)


def _read(folder: Path, name: str) -> bytes:
    try:
        with suppress(FileNotFoundError):
            return (folder / INCOMING / name).read_bytes()
        return (folder / name).read_bytes()
    except OSError as error:
        if name == MANIFEST and (inside := min(folder.glob(f"[!.]*/{MANIFEST}"), default=None)):
            raise BundleError(f"this is a folder of bundles: name one, such as {inside.parent}") from None
        raise BundleError(f"cannot read {name}: {error.strerror}") from None


def _json_object(content: bytes, name: str) -> dict[str, Any]:
    try:
        document = orjson.loads(content)
    except orjson.JSONDecodeError as error:
        raise BundleError(f"{name} is not valid JSON: {error}") from None
    if not isinstance(document, dict):
        raise BundleError(f"{name} must hold a JSON object")
    return document


def _manifest(document: dict[str, Any]) -> Manifest:
    version = document.get("format_version")
    if type(version) is not int:
        raise BundleError(f"{MANIFEST} has no format_version, so this is not a Caveat bundle")
    if version > FORMAT_VERSION:
        raise BundleError(f"format_version {version} is newer than this release reads; upgrade Caveat")
    try:
        return Manifest.model_validate(upgraded_manifest(document))
    except ValidationError as error:
        raise BundleError(f"{MANIFEST}: {first_problem(error)}") from None


def _verified(folder: Path, name: str, manifest: Manifest) -> bytes:
    if name not in manifest.files:
        raise BundleError(f"{MANIFEST} has no SHA-256 for {name}")
    content = _read(folder, name)
    if _sha256(content) != manifest.files[name]:
        raise BundleError(f"{name} does not match its SHA-256 checksum: it is damaged, edited or half copied")
    return content


def _arrays(content: bytes, manifest: Manifest) -> CalibrationArrays:
    try:
        return CalibrationArrays.from_bytes(content, manifest)
    except Exception as error:  # NumPy and zipfile raise a dozen kinds of error for a malformed archive.
        raise BundleError(f"{ARRAYS}: {error}") from None
