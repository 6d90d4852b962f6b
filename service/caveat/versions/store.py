"""The earlier versions of a bundle. They lie beside it, behind a dot, where no server looks for models."""

import shutil
from pathlib import Path

from caveat.bundle import Bundle, read_bundle, shipped_folder, write_bundle
from caveat.bundle.folder import copy_bundle
from caveat.errors import CaveatError

MOST_KEPT = 20
_REPLACED, _UNDONE = "replaced", "undone"


class Versions:
    """Each is a folder NUMBER-VERSION-FATE, whose fate says whether a repair replaced it or a rollback undid it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()
        if shipped_folder().resolve() in self._folder.parents:
            raise CaveatError(
                f"a shipped model is never changed: copy {self._folder} to a folder of your own, and serve that"
            )
        self.place = self._folder.with_name(f".{self._folder.name}.versions")

    def original(self, current: Bundle) -> Bundle:
        """What `current` was repaired from. Every repair starts there, so that no mistake of one outlives it."""
        version = current.manifest.calibration.repaired_from
        return next((read_bundle(kept) for kept in self._kept() if _version(kept) == version), current)

    def rolled_back(self, current: Bundle) -> bool:
        """Whether `current` is in place because of a rollback."""
        return any(kept.name.endswith(f"{_UNDONE}-for-{current.version}") for kept in self._kept()[-1:])

    def replace(self, old: Bundle, new: Bundle) -> Bundle:
        if read_bundle(self._folder).version != old.version:
            raise CaveatError(f"{self._folder} was replaced during the repair: try again")
        copy = self._keep(old, _REPLACED)
        written = write_bundle(new, self._folder)
        if written.version == old.version:  # Such copies would push out the versions that differ.
            shutil.rmtree(copy)
        for kept in self._kept()[:-MOST_KEPT]:
            if read_bundle(kept).manifest.calibration.repaired_from:  # An original cannot be made again.
                shutil.rmtree(kept)
        return written

    def roll_back(self, version: str | None = None) -> tuple[Bundle, Bundle]:
        """The version that was in place, which is kept too, and the one that is back."""
        current, kept = read_bundle(self._folder), self._kept()
        if version is None:
            chosen = [
                each for each in kept if each.name.endswith(_REPLACED) and _version(each) != current.version
            ]
        else:
            chosen = [each for each in kept if _version(each) == version]
        if not chosen:
            known = ", ".join(dict.fromkeys(map(_version, reversed(kept)))) or "none"
            wanted = f"version {version}" if version else "earlier version"
            raise CaveatError(f"{self._folder} has no {wanted} to go back to; kept: {known}")
        self._keep(current, f"{_UNDONE}-for-{_version(chosen[-1])}")
        restored = copy_bundle(chosen[-1], self._folder)
        shutil.rmtree(chosen[-1])
        return current, restored

    def _kept(self) -> list[Path]:
        return sorted(self.place.glob("[0-9]*-*-*"))

    def _keep(self, bundle: Bundle, fate: str) -> Path:
        number = max((int(kept.name.split("-")[0]) for kept in self._kept()), default=0) + 1
        copy_bundle(self._folder, copy := self.place / f"{number:06}-{bundle.version}-{fate}")
        return copy


def _version(kept: Path) -> str:
    return kept.name.split("-")[1]
