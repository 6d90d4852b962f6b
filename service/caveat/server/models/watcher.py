"""Keeps the models in service in step with the served folders. A service has one, however many workers it has."""

import logging
from collections.abc import Callable
from pathlib import Path

from caveat.bundle import Bundle, find_bundle, shipped_folder
from caveat.engine.agreement import way_name
from caveat.engine.sessions import Placement
from caveat.errors import BundleError
from caveat.server.counts import SharedCounts
from caveat.server.models.folders import Changes, Folders
from caveat.server.settings import Settings
from caveat.server.telemetry.metrics import BROKEN_BUNDLES, LOAD_FAILURES

log = logging.getLogger(__name__)


def served_paths(settings: Settings) -> list[Path]:
    return list(map(find_bundle, settings.paths)) or [shipped_folder()]


class Watcher:
    def __init__(
        self,
        settings: Settings,
        counts: SharedCounts,
        load: Callable[[Bundle], Placement],
        switch: Callable[[dict[str, str]], None],
    ) -> None:
        """`load` makes a version ready, and `switch` puts just these versions in service."""
        self._folders, self._switch = Folders(served_paths(settings), load), switch
        self._failures, self._broken = counts.own(LOAD_FAILURES), counts.own(BROKEN_BUNDLES)

    def start(self) -> None:
        """Raises unless there is a model to serve."""
        changes = self._folders.look()
        if not changes.loaded:
            if changes.failures:
                raise BundleError(f"no bundle could be loaded: {'; '.join(map(str, changes.failures))}")
            raise BundleError(f"found no bundle in {', '.join(map(str, self._folders.paths))}")
        self._apply(changes, {})

    def look(self) -> None:
        before = self._folders.versions
        try:
            self._apply(self._folders.look(), before)
        except Exception:  # Such as no file left to list a folder with. The next look may go better.
            log.exception("watching the served folders failed")

    def _apply(self, changes: Changes, before: dict[str, str]) -> None:
        if changes != Changes():
            self._switch(self._folders.versions)
        self._failures[0] += len(changes.failures)
        self._broken[0] = len(self._folders.broken)
        for error in changes.failures:
            log.error("bundle skipped: %s", error)
        for bundle, placement in changes.loaded:
            facts = {"model": bundle.name, "version": bundle.version, "provider": placement.provider}
            facts["precision"] = way_name(placement)
            log.info("model replaced" if bundle.name in before else "model loaded", extra=facts)
        for name in changes.removed:
            log.info("model removed", extra={"model": name})
