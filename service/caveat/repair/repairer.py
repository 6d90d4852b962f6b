"""Repairing a bundle in place: when asked, or whenever its promises break."""

from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path

from caveat.bundle import MANIFEST, read_bundle
from caveat.bundle.folder import version_when_written
from caveat.calibration.summary import summary
from caveat.engine.predictor import Predictor
from caveat.errors import CaveatError, RecordUnavailableError
from caveat.promises.coverage import Coverage
from caveat.record.audit import Auditor
from caveat.record.database import Record
from caveat.record.examples import read_recorded
from caveat.record.sources import forget_sources, note_sources
from caveat.record.standings import LivePromises
from caveat.repair.evidence import MOST_TRUTHS, most_truths
from caveat.repair.repair import Repair, repair
from caveat.repair.steering import sagging, steered
from caveat.versions.history import Entry, read_history
from caveat.versions.listing import choices, timestamp
from caveat.versions.store import MOST_KEPT, OvertakenError, Versions
from caveat.wording import printable

_BY_HAND = "asked for with `caveat repair`"


class Repairer:
    """For the version that is in `folder` now."""

    def __init__(
        self, record: Record, folder: Path, name: str | None = None, since: float | None = None
    ) -> None:
        self._record, self._folder, self._versions, self._since = record, folder, Versions(folder), since
        self._history = self._versions.update()
        self._predictor = Predictor(read_bundle(folder), "cpu")
        self._name = name or self._predictor.bundle.name
        self._auditor = Auditor(record, self._predictor, self._name)
        self._was_broken = True
        self._wait_for = 0
        """How many truths the auditor must have read before another try is worth its time."""

    @property
    def outdated(self) -> bool:
        """Whether another version has gone into service, even if this one is back."""
        return read_history(self._folder).served != self._history.served

    def due(self) -> str | None:
        """Why to repair now, if at all."""
        broken = _broken(live := self._auditor.look())
        if self._was_broken and not broken:
            self._history, self._wait_for = self._versions.note_waiting(None, self._history), 0
        self._was_broken = bool(broken)
        if (read := self._auditor.truths_read) < self._wait_for or self._history.rolled_back:
            return None
        self._wait_for = read + 1
        if broken:
            return f"broken: {', '.join(broken)}"
        # A repair is made as soon as it can be, from few truths, and the world may not have stopped moving.
        calibration, gate = self._predictor.manifest.calibration, self._history.served[-1].gate
        if (
            not calibration.repaired_from
            or (used := gate.cases if gate else calibration.examples) > MOST_TRUTHS // 2
        ):
            return None
        outcomes = self._auditor.outcomes(Coverage.name)
        if (
            outcomes.misses[-2:].sum() == 2
        ):  # It may be the start of a run of wrong truths, which the audit will find.
            return None
        if sagging(outcomes):
            return "coverage is sagging again"
        enough = used <= live.audited - live.unlabelled
        return "twice as many truths as the last repair had" if enough else None

    def repair(self, why: str = _BY_HAND, force: bool = False) -> str:
        """What was changed, held or found lacking. `why` is what `due` gave."""
        current, factor = self._predictor, 1.0
        live, calibration = self._auditor.look(), current.manifest.calibration
        broken = _broken(live)
        if calibration.repaired_from:
            factor = steered(calibration.miss_factor, self._auditor.outcomes(Coverage.name))
        try:
            cases = read_recorded(
                self._record, self._name, self._original, self._since, most_truths(current.manifest)
            )
            found = repair(cases, current, self._original, factor, broken, force)
            said = self._act(found, why, force, bool(broken))
        except RecordUnavailableError:
            self._wait_for = 0  # The same truths will do, once it is back.
            raise
        except OvertakenError as error:
            return f"Nothing was changed: {error}."
        lacking = found.verdict.lacking if found.done is None else 0
        self._wait_for += (
            lacking or min(max(len(cases.answers) // 100, len(found.answers) // 10, 3), 50)
        ) - 1
        notes = [
            *found.notes,
            *[f"{live.doubtful:,} doubtful truth(s) wait on the review page"] * bool(live.doubtful),
        ]
        return "\n".join([said, *(f"note: {printable(note)}" for note in notes)])

    @cached_property
    def _original(self) -> Predictor:
        original = self._versions.original(self._predictor.bundle)
        return self._predictor if original is self._predictor.bundle else Predictor(original, "cpu")

    def _act(self, found: Repair, why: str, force: bool, broken: bool) -> str:
        verdict, old, name = found.verdict, self._predictor.bundle.version, self._name
        live = force or verdict.state == "live"
        # Where nothing is broken and nobody asked, a refinement that fails is no reason to call a person.
        if found.done is None or not (live or (verdict.state == "held" and (broken or why == _BY_HAND))):
            reason = f"{name} {verdict.needs}" if verdict.lacking else verdict.reason
            if broken:
                self._history = self._versions.note_waiting(reason, self._history)
            return printable(f"Nothing was changed: {reason}.")
        if (version := version_when_written(found.done.bundle)) == old:
            return f"Nothing was changed: version {old} was already fitted to the same truths."
        reason = why if live else verdict.reason
        entry = Entry(cause="repair", reason=reason, forced=force, gate=found.measured)
        if live or not (held := self._held_already(len(found.answers))):
            earlier = (each.version for each in self._history.served[-2 * MOST_KEPT :])
            forget_sources(self._record, self._folder, [v for v in earlier if not self._versions.kept(v)])
            note_sources(self._record, name, version, self._folder, found.answers)
            (self._versions.install if live else self._versions.hold)(found.done.bundle, entry, self._history)
        else:
            version = held
        said = (
            f"Repaired {name} from its latest {len(found.answers):,} audited truths: version {version} replaces "
            f"{old}, which `caveat rollback` brings back."
            if live
            else f"Held a repair of {name}: {reason}. {choices(version, str(self._folder))}"
        )
        return f"{printable(said)}\n{summary(found.done)}"

    def _held_already(self, cases: int) -> str | None:
        """A held repair stays until the evidence has doubled, so that a person has time to act on its version."""
        for held in read_history(self._folder).held:
            if held.cause == "repair" and held.gate and held.gate.cases <= cases < 2 * held.gate.cases:
                return held.version
        return None


def _broken(live: LivePromises) -> list[str]:
    return [name for name, standing in live.standings().items() if standing.status == "broken"]


def watch_folder(
    record: Record, folder: Path, name: str | None, since: float | None, stopped: Callable[[], bool]
) -> Iterator[str]:
    """Yields what it does. `stopped` waits for the next look. No fault of a bundle or of the record ends it."""
    repairers: dict[Path, Repairer] = {}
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
                if bundle not in repairers or repairers[bundle].outdated:
                    repairers[bundle] = Repairer(record, bundle, name if bundle == folder else None, since)
                if why := repairers[bundle].due():
                    yield f"{timestamp()} {printable(bundle.name)}, {why}\n{repairers[bundle].repair(why)}"
                faults.pop(bundle, None)
            except (
                Exception
            ) as error:  # One model's trouble, whatever it is, must not stop the others' repairs.
                fault = str(error) if isinstance(error, CaveatError | OSError) else repr(error)
                if faults.get(bundle) != fault:
                    yield f"{timestamp()} {printable(f'{bundle.name}: {fault}')}"
                faults[bundle] = fault
        if stopped():
            return
