"""Which bundles the served paths hold, and what has changed since the last look."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from caveat.bundle import MANIFEST, Bundle, read_bundle
from caveat.bundle.folder import GRAPH, HASHED_FILES, INCOMING
from caveat.engine.sessions import Placement
from caveat.errors import BundleError, CaveatError, DeviceError

# A bundle must be gone for this many looks in a row, so that deleting it and copying another in is a swap.
_ABSENCES = 3
# A bundle that failed is tried again after this many looks, in case the cause was a lack of memory or files.
_RETRY_LOOKS = 60
_ABSENT = (FileNotFoundError, NotADirectoryError)

Stamp = tuple[tuple[str, int, int, int, int], ...]


@dataclass
class Changes:
    loaded: list[tuple[Bundle, Placement]] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    failures: list[CaveatError] = field(default_factory=list)


class Folders:
    """Polls, since file events do not cross network volumes or every container mount."""

    def __init__(self, paths: Sequence[Path], load: Callable[[Bundle], Placement]) -> None:
        """`load` makes a version ready for service, or raises."""
        # Not resolve(): a link keeps its own name while what it points to changes.
        self.paths = list(dict.fromkeys(Path(os.path.abspath(path)) for path in paths))  # noqa: PTH100
        self.broken: set[Path] = set()
        self._make_ready = load
        self._stamps: dict[Path, Stamp] = {}
        self._served: dict[str, tuple[Path, str]] = {}
        """Each name's folder and version."""
        self._absences: dict[str, int] = {}
        self._looks = 0

    @property
    def versions(self) -> dict[str, str]:
        """Of the models that belong in service."""
        return {name: version for name, (_, version) in self._served.items()}

    def look(self) -> Changes:
        """Loads and warms what is new or has changed."""
        self._looks += 1
        retried = set(self.broken) if self._looks % _RETRY_LOOKS == 0 else set()
        found = dict(pair for path in self.paths for pair in _bundles(path))
        changes = Changes()
        for name, (folder, _) in list(self._served.items()):
            self._absences[name] = 0 if folder in found else self._absences.get(name, 0) + 1
            if self._absences[name] == 1:  # Let a namesake take over.
                self._stamps = {path: stamp for path, stamp in self._stamps.items() if path.name != name}
        for folder, stamp in found.items():
            if self._stamps.get(folder) != stamp or folder in retried:
                self._load(folder, found, changes)
        self._stamps = found
        self.broken &= found.keys()
        for name in [name for name, count in self._absences.items() if count >= _ABSENCES]:
            del self._served[name], self._absences[name]
            changes.removed.append(name)
        return changes

    def _load(self, folder: Path, found: dict[Path, Stamp], changes: Changes) -> None:
        name = folder.name
        owner, version = self._served.get(name, (folder, None))
        try:
            if owner != folder and owner in found:
                raise BundleError(f'{folder}: the name "{name}" is taken by {owner}; rename one of them')
            if not name.isprintable():
                raise BundleError(f"{str(folder)!r}: a model's name must be printable text; rename it")
            bundle = read_bundle(folder)
            if bundle.version != version:
                changes.loaded.append((bundle, self._make_ready(bundle)))
        except Exception as error:  # No bundle may take the service down, whatever is wrong with it.
            if isinstance(error, DeviceError) and self._looks == 1:
                raise
            self.broken.add(folder)
            changes.failures.append(
                error if isinstance(error, CaveatError) else BundleError(f"{folder}: {error!r}")
            )
        else:
            self.broken.discard(folder)
            self._served[name], self._absences[name] = (folder, bundle.version), 0


def graph_bytes(paths: Sequence[Path]) -> int:
    """Of all the bundles that the paths hold."""
    stamps = [stamp for path in paths for _, stamp in _bundles(path)]
    return sum(size for stamp in stamps for name, _, size, *_ in stamp if name == GRAPH)


def _bundles(path: Path) -> Iterator[tuple[Path, Stamp]]:
    """`path` itself if it has a manifest, otherwise each sub-folder that holds any of a bundle's files."""
    own = _stamp(path)
    try:
        # Dot-folders are where bundles are staged, by `caveat train`, rsync and Kubernetes.
        inner = [entry for entry in sorted(path.iterdir()) if not entry.name.startswith((".", "lost+found"))]
    except _ABSENT:  # Any other failure to list it must not unload its models.
        inner = []
    stamps = [] if any(name == MANIFEST for name, *_ in own) else [(entry, _stamp(entry)) for entry in inner]
    bundles = [(folder, stamp) for folder, stamp in stamps if stamp]
    yield from bundles or ([(path, own)] if own else [])


def _stamp(folder: Path) -> Stamp:
    """The change time catches a copy that keeps sizes and modification times."""
    stamp = []
    for name in (MANIFEST, INCOMING, *HASHED_FILES):
        try:
            status = (folder / name).stat()
        except _ABSENT:
            continue
        except OSError as error:  # A folder that may not be read is a broken bundle, and not an absent one.
            return (("", error.errno or 0, 0, 0, 0),)
        stamp.append((name, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return tuple(stamp)
