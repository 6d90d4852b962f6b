"""Repairing a bundle in place: when asked, or whenever its promises break."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path

from caveat.bundle import MANIFEST, read_bundle
from caveat.calibration.summary import accepts_nothing, summary
from caveat.engine.predictor import Predictor
from caveat.errors import CaveatError, RecordUnavailableError
from caveat.record.audit import Auditor
from caveat.record.database import Record
from caveat.repair.repair import MOST_TRUTHS, repair
from caveat.repair.steering import sagging, steered
from caveat.versions.history import Entry
from caveat.versions.store import Versions
from caveat.wording import printable


class Repairer:
    """For the version that is in `folder` now."""

    def __init__(
        self, record: Record, folder: Path, name: str | None = None, since: float | None = None
    ) -> None:
        self._record, self._versions, self._since = record, Versions(folder), since
        self._history = self._versions.update()
        self._predictor = Predictor(read_bundle(folder), "cpu")
        self._name = name or self._predictor.bundle.name
        self._auditor = Auditor(record, self._predictor, self._name)
        self._wait_for = 0
        """How many truths the auditor must have read before another try can succeed."""

    def repair(self) -> str:
        """What was changed, or what is lacking."""
        old = self._predictor.bundle
        factor, calibration = 1.0, old.manifest.calibration
        if calibration.repaired_from:
            self._auditor.look()
            factor = steered(calibration.miss_factor, self._auditor.outcomes("coverage"))
        original = self._versions.original(old)
        try:
            found = repair(self._record, self._name, self._predictor, original, self._since, factor)
        except RecordUnavailableError:
            self._wait_for = 0  # The same truths will do, once it is back.
            raise
        notes, entry = found.notes, Entry(cause="repair", reason="a promise was broken")
        if found.done is None:
            self._wait_for += found.lacking - 1
            said = (
                f"Nothing was changed: {self._name} needs {found.lacking:,} more audited answers with a truth. "
                f"It has {found.used:,} from since the last change in its data."
            )
        elif (new := self._versions.install(found.done.bundle, entry, self._history)).version == old.version:
            return printable(f"Nothing was changed: version {old.version} rests on these very truths.")
        else:
            notes = [*accepts_nothing(Predictor(new, "cpu")), *notes]
            said = (
                f"Repaired {self._name} from its latest {found.used:,} audited truths: version {new.version} replaces "
                f"{old.version}, which `caveat rollback` brings back."
            )
        lines = [printable(said), *([summary(found.done)] if found.done else [])]
        return "\n".join([*lines, *(f"note: {printable(note)}" for note in notes)])

    def due(self) -> str | None:
        """Why to repair now, if at all."""
        live, calibration = self._auditor.look(), self._predictor.manifest.calibration
        truths, read = live.audited - live.unlabelled, self._auditor.truths_read
        if read < self._wait_for or self._history.rolled_back:
            return None
        self._wait_for = read + 1
        if broken := [
            promise for promise, standing in live.standings().items() if standing.status == "broken"
        ]:
            return f"broken: {', '.join(broken)}"
        # A repair is made as soon as it can be, from few truths, and the world may not have stopped moving.
        if not calibration.repaired_from or calibration.examples > MOST_TRUTHS // 2:
            return None
        if sagging(self._auditor.outcomes("coverage")):
            return "coverage is sagging again"
        return "twice as many truths as the last repair had" if calibration.examples <= truths else None


def watch_folder(
    record: Record, folder: Path, name: str | None, since: float | None, stopped: Callable[[], bool]
) -> Iterator[str]:
    """Yields what it does. `stopped` waits for the next look. No fault of a bundle or of the record ends it."""
    repairers: dict[Path, tuple[bytes, Repairer]] = {}
    faults: dict[Path, str] = {}
    yield f"Watching {printable(str(folder))} and the record in {record.name}."
    while True:
        bundles = (
            [folder]
            if (folder / MANIFEST).exists()
            else [m.parent for m in sorted(folder.glob(f"[!.]*/{MANIFEST}"))]
        )
        repairers = {bundle: repairers[bundle] for bundle in bundles if bundle in repairers}
        for bundle in bundles:
            try:
                manifest = (bundle / MANIFEST).read_bytes()
                if bundle not in repairers or repairers[bundle][0] != manifest:
                    repairers[bundle] = (
                        manifest,
                        Repairer(record, bundle, name if bundle == folder else None, since),
                    )
                if why := repairers[bundle][1].due():
                    yield f"{_now()} {printable(bundle.name)}, {why}\n{repairers[bundle][1].repair()}"
                faults.pop(bundle, None)
            except (CaveatError, OSError) as error:
                if faults.get(bundle) != str(error):
                    yield f"{_now()} {printable(f'{bundle.name}: {error}')}"
                faults[bundle] = str(error)
        if stopped():
            return


def _now() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
