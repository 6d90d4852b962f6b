"""Which versions of a bundle have served, why each came, and which candidates are held.

It is `history.json` in `.NAME.versions/`, beside the bundle. Reading takes no lock and writes nothing.
"""

import re
import time
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from caveat.bundle import MANIFEST
from caveat.bundle.folder import read_version
from caveat.bundle.manifest import Manifest
from caveat.errors import BundleError, first_problem

HISTORY = "history.json"
# Release 0.1 kept no history, but named each kept folder by what had become of it.
_OLD_FOLDER = re.compile(r"\d+-(\w+)-(?:replaced|undone-for-(\w+))")


class Figure(BaseModel):
    name: str
    current: float | None = Field(description="The same figure for the version that was in service")
    candidate: float | None


class Measurement(BaseModel):
    """What the gate measured, on truths that had not fitted the candidate."""

    cases: int = Field(description="How many distinct cases it was judged on")
    figures: list[Figure]


class Entry(BaseModel):
    version: str = ""
    parent: str | None = Field(None, description="The version that was in service at the time")
    time: float = Field(default_factory=time.time, description="In seconds since 1970")
    cause: Literal["copy", "repair", "promote", "rollback"] = Field(
        description="`copy` is a version that was put in the folder by any other means"
    )
    reason: str = Field(description="Why it went live, or why it is held")
    forced: bool = Field(False, description="Whether `--force` skipped the gate")
    undoes: bool = Field(False, description="Whether it is a rollback by one step")
    gate: Measurement | None = None


class History(BaseModel):
    served: list[Entry] = Field([], description="Oldest first. The last one is in service")
    held: list[Entry] = Field([], description="The candidates that the gate has left to a person")
    waiting: str | None = Field(None, description="Why the repairer has not repaired a broken promise")
    pending: Entry | None = Field(None, description="Only on disk: a version that is about to go live")

    @property
    def rolled_back(self) -> bool:
        return self.served[-1].cause == "rollback"

    def earlier(self) -> list[str]:
        """Where one rollback after another leads, the first step first."""
        stack: list[str] = []
        for entry in self.served:
            if entry.undoes:
                del stack[-1:]
            if stack[-1:] != [entry.version]:
                stack.append(entry.version)
        return stack[-2::-1]

    def add(self, entry: Entry) -> None:
        """A held repair is of the version that it would have replaced, and lapses with that version."""
        self.served.append(
            entry.model_copy(update={"parent": self.served[-1].version if self.served else None})
        )
        self.held = [each for each in self.held if each.cause != "repair" and each.version != entry.version]
        self.waiting = None


def versions_folder(folder: Path) -> Path:
    """Behind a dot, where no server looks for models."""
    folder = folder.resolve()
    return folder.with_name(f".{folder.name}.versions")


def read_history(folder: Path) -> History:
    """Of the bundle in `folder`. It ends with the version that is there now, however that came."""
    history, version = stored_history(folder), read_version(folder)
    if (pending := history.pending) and pending.version == version:
        history.add(pending)
    history.pending = None
    if not history.served or history.served[-1].version != version:
        history.add(_found(folder, version))
    return history


def stored_history(folder: Path) -> History:
    file = versions_folder(folder) / HISTORY
    try:
        return History.model_validate_json(file.read_bytes())
    except FileNotFoundError:
        return _history_of_old_folders(file.parent)
    except OSError as error:
        raise BundleError(f"cannot read {file}: {error.strerror}") from None
    except ValidationError as error:
        raise BundleError(
            f"{file} is damaged ({first_problem(error)}). Remove it to start a new history; the trained models stay"
        ) from None


def _history_of_old_folders(place: Path) -> History:
    history, originals = History(), set[str | None]()
    for kept in sorted(place.glob("*-*")):
        if not (named := _OLD_FOLDER.fullmatch(kept.name)):
            continue
        version, restored = named.groups()
        if not history.served or history.served[-1].version != version:
            history.add(_found(kept, version))
        if restored:
            # Going past a repair to its original took `--to`.
            when, undoes = kept.stat().st_mtime, restored not in originals
            history.add(
                Entry(version=restored, time=when, cause="rollback", reason="rolled back", undoes=undoes)
            )
        else:
            originals.add(repaired_from(kept))
    return history


def _found(folder: Path, version: str) -> Entry:
    return Entry(
        version=version,
        time=(folder / MANIFEST).stat().st_ctime,
        cause="repair" if repaired_from(folder) else "copy",
        reason="found in the folder",
    )


def repaired_from(folder: Path) -> str | None:
    with suppress(OSError, ValidationError):
        return Manifest.model_validate_json((folder / MANIFEST).read_bytes()).calibration.repaired_from
    return None
