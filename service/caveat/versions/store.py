"""Changing the version in a bundle's folder, under one lock, and keeping the others beside it."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from caveat.bundle import Bundle, read_bundle, shipped_folder, write_bundle
from caveat.bundle.folder import copy_bundle, finish_writing
from caveat.errors import BundleError, CaveatError
from caveat.versions.history import (
    HISTORY,
    Entry,
    History,
    read_history,
    repaired_from,
    stored_history,
    versions_folder,
)

MOST_KEPT = 20
_PATIENCE_SECONDS = 120


class OvertakenError(CaveatError):
    """The version in service changed while a candidate was being judged against it."""


class Versions:
    """Every step leaves the folder and the history consistent, so a process may be killed between any two.

    A candidate is made and judged without the lock, so that a rollback never waits for a repair. It then goes live
    only if the history is still the one that it was judged against.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()
        if shipped_folder().resolve() in self._folder.parents:
            raise CaveatError(
                f"a shipped model is never changed: copy {self._folder} to a folder of your own, and serve that"
            )
        self.place = versions_folder(folder)
        self._scratch = self.place / ".scratch"

    def update(self) -> History:
        """Note and keep the version that is in the folder now, so that a rollback can return to it."""
        with self._changing() as history:
            return history

    def kept(self, version: str) -> Path | None:
        return self._kept().get(version)

    def original(self, current: Bundle) -> Bundle:
        """What `current` was repaired from. Every repair starts there, so that no mistake of one outlives it."""
        kept = self.kept(current.manifest.calibration.repaired_from or "")
        return read_bundle(kept) if kept else current

    def install(self, candidate: Bundle | Path, entry: Entry, seen: History) -> Bundle:
        """Put a new bundle, or a copy of a folder, in service. `seen` is the history when it was judged."""
        with self._changing(seen) as history:
            new = self._keep(candidate, entry.version)
            if new.version != history.served[-1].version:
                self._switch(history, entry.model_copy(update={"version": new.version}))
            return new

    def hold(self, candidate: Bundle | Path, entry: Entry, seen: History) -> Bundle:
        """Keep and list a candidate. A held repair takes the place of the one before it."""
        with self._changing(seen) as history:
            new = self._keep(candidate, entry.version)
            history.held = [
                *(
                    e
                    for e in history.held
                    if e.version != new.version and not e.cause == entry.cause == "repair"
                ),
                entry.model_copy(update={"version": new.version, "parent": history.served[-1].version}),
            ]
            if entry.cause == "repair":
                history.waiting = None
            return new

    def note_waiting(self, why: str | None, seen: History) -> History:
        """Say why no repair is made, or with None that none is needed. Either way a held repair is out of date."""
        with self._changing(seen) as history:
            history.waiting, history.held = why, [each for each in history.held if each.cause != "repair"]
            return history

    def roll_back(self, version: str | None = None) -> tuple[str, str]:
        """The version that was in service, and the one that is now."""
        with self._changing() as history:
            current, earlier = history.served[-1].version, history.earlier()
            wanted = version or next(iter(earlier), "")
            if not self.kept(wanted):
                known = ", ".join(each for each in self._kept() if each != current) or "none"
                missing = f"version {wanted}" if wanted else "earlier version"
                raise CaveatError(f"{self._folder} has no {missing} to go back to; kept: {known}")
            if wanted == current:
                raise CaveatError(f"version {current} is in service already")
            reason = "rolled back with --to" if version else "rolled back"
            self._switch(history, Entry(version=wanted, cause="rollback", reason=reason, undoes=not version))
            return current, wanted

    def discard(self, version: str) -> None:
        """Delete a held or earlier version's files. An earlier version keeps its line in the history."""
        with self._changing() as history:
            if version == history.served[-1].version:
                raise CaveatError(f"version {version} is in service: replace it or roll back first")
            if not self.kept(version):
                raise CaveatError(f"{self._folder} keeps no version {version}; see `caveat versions`")
            history.held = [each for each in history.held if each.version != version]
            self._save(history)
            while kept := self.kept(version):
                self._remove(kept)

    @contextmanager
    def _changing(self, seen: History | None = None) -> Iterator[History]:
        read_history(self._folder)  # Nothing is made beside a folder that is no bundle.
        self.place.mkdir(exist_ok=True)
        try:
            lock = FileLock(self.place / "lock").acquire(_PATIENCE_SECONDS)
        except Timeout:
            raise CaveatError(f"another command has held {self.place / 'lock'} for too long") from None
        with lock:
            shutil.rmtree(self._scratch, ignore_errors=True)
            self._scratch.mkdir(exist_ok=True)
            finish_writing(self._folder)
            history = read_history(self._folder)
            # A damaged bundle cannot be kept, and must not stand in the way of a rollback.
            if not self.kept(history.served[-1].version):
                with suppress(BundleError):
                    self._keep(self._folder)
            self._save(history)
            if seen and seen.served != history.served:
                raise OvertakenError(f"version {history.served[-1].version} went into service meanwhile")
            yield history
            self._save(history)
            self._prune(history)

    def _switch(self, history: History, entry: Entry) -> None:
        self._save(history.model_copy(update={"pending": entry}))
        copy_bundle(self._kept()[entry.version], self._folder, self._scratch)
        history.add(entry)

    def _save(self, history: History) -> None:
        if (self.place / HISTORY).exists() and history == stored_history(self._folder):
            return
        with (draft := self._scratch / HISTORY).open("wb") as file:
            file.write(history.model_dump_json(indent=1).encode())
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self.place / HISTORY)

    def _kept(self) -> dict[str, Path]:
        """A folder's name is its version, or from release 0.1, NUMBER-VERSION-FATE."""
        folders = (each for each in sorted(self.place.glob("[!.]*")) if each.is_dir())
        return {each.name.split("-")[:2][-1]: each for each in folders}

    def _keep(self, bundle: Bundle | Path, judged: str = "") -> Bundle:
        draft = self._scratch / "bundle"
        new = copy_bundle(bundle, draft) if isinstance(bundle, Path) else write_bundle(bundle, draft)
        if judged not in ("", new.version):
            raise CaveatError(f"{bundle} changed while it was being judged: run the command again")
        if not self.kept(new.version):
            draft.rename(self.place / new.version)
        return new

    def _prune(self, history: History) -> None:
        """Only repairs are removed, since a trained model cannot be made again."""
        served = list(dict.fromkeys(entry.version for entry in reversed(history.served)))
        wanted = {*served[: MOST_KEPT + 1], *history.earlier()[:1], *(each.version for each in history.held)}
        for version, kept in self._kept().items():
            if version not in wanted and repaired_from(kept):
                self._remove(kept)

    def _remove(self, kept: Path) -> None:
        """Renamed first, so that no half of a bundle is ever listed."""
        shutil.rmtree(kept.rename(self._scratch / kept.name))
