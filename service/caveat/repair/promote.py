"""A retrained model through the gate, on the recorded inputs that it answers again."""

from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from caveat.bundle import read_bundle
from caveat.bundle.folder import MANIFEST
from caveat.calibration.site import Site
from caveat.datasets.known import CALIBRATED, seen_by
from caveat.engine.predictor import Predictor
from caveat.errors import InputError, RecordUnavailableError
from caveat.evaluation.compare import require_comparable
from caveat.record.database import Record
from caveat.record.entries import Answer
from caveat.record.examples import Recorded, has_model, read_recorded
from caveat.record.reading import audit_of
from caveat.record.sources import sources_of
from caveat.repair.evidence import gather, most_truths
from caveat.repair.gate import Gate, Verdict
from caveat.repair.trial import Trial
from caveat.truths import truths_of
from caveat.versions.history import Entry, Measurement, read_history
from caveat.versions.listing import choices, measurement
from caveat.versions.store import OvertakenError, Versions
from caveat.wording import printable

# With fewer cases, a coverage of 80% could pass for 90%.
FEWEST_CASES = 60


def force(candidate: Path, folder: Path) -> str:
    """Also in place of a model of another task."""
    versions = Versions(folder)
    new = Predictor(read_bundle(candidate), "cpu").bundle  # A bundle that does not load must never go live.
    entry = Entry(version=new.version, cause="promote", reason="promoted without the gate", forced=True)
    history = versions.update()
    if held := [each for each in history.held if each.version == new.version]:
        reason = f"promoted by a person, though it was held: {held[0].reason}"
        entry = entry.model_copy(update={"reason": reason, "gate": held[0].gate})
    versions.install(candidate, entry, history)
    return _promoted(new.version, history.served[-1].version)


def promote(
    record: Record,
    candidate: Path,
    folder: Path,
    name: str | None,
    since: float | None,
    stopped: Callable[[], bool],
) -> Iterator[str]:
    """Yields what it finds, until the candidate is live or held. `stopped` waits for the next look."""
    versions, new = Versions(folder), Predictor(read_bundle(candidate), "cpu")
    name = name or read_bundle(folder).name
    version, seen, wait_for = new.bundle.version, None, (0, 0)
    # An imported model does not say which cases trained it, and it may have been retrained on an export.
    if since is None and new.manifest.imported and new.bundle.graph != read_bundle(folder).graph:
        since = (candidate / MANIFEST).stat().st_mtime
        yield (
            f"note: {version} is an imported model, so only answers given after the import judge it. "
            "If it was not trained on earlier ones, add those with --since"
        )
    while True:
        try:
            history = read_history(folder)
            audit = audit_of(record, name, (old := history.served[-1].version))
            if old == version:
                yield _promoted(version, old)
                return
            truths = sum(audit.labelled.values())
            if history.served != seen or truths >= wait_for[0] or audit.corrections != wait_for[1]:
                history = versions.update()
                verdict, measured, notes = judge(
                    record, name, Predictor(read_bundle(folder), "cpu"), new, since
                )
                entry = Entry(version=version, cause="promote", reason=verdict.reason, gate=measured)
                if verdict.state == "live":
                    versions.install(candidate, entry, history)
                    said = _promoted(version, old)
                elif verdict.state == "held":
                    versions.hold(candidate, entry, history)
                    said = f"Held {version}: {verdict.reason}. {choices(version, str(folder))}"
                else:
                    said = f"Nothing was changed: {version} {verdict.needs}."
                lines = [printable(said), *map(measurement, filter(None, [measured]))]
                yield "\n".join([*lines, *(f"note: {printable(note)}" for note in notes)])
                if verdict.state != "waiting":
                    return
                # An estimate can be too high, so it looks again before it has all that it asked for.
                seen, wait_for = (
                    history.served,
                    (truths + min(verdict.lacking, FEWEST_CASES), audit.corrections),
                )
        except OvertakenError:
            continue
        except RecordUnavailableError as error:
            if stopped():
                raise
            yield printable(str(error))
            continue
        if stopped():
            return


def judge(
    record: Record, name: str, current: Predictor, candidate: Predictor, since: float | None
) -> tuple[Verdict, Measurement | None, list[str]]:
    """With what was measured, and notes."""
    require_comparable(current.manifest, candidate.manifest)
    if not has_model(record, name):
        return Verdict.too_few(0, FEWEST_CASES), None, [f'the record has no answer of "{name}" yet']
    ours, theirs = (
        read_recorded(record, name, each, since, most_truths(each.manifest)) for each in (current, candidate)
    )
    readable = {answer.id: row for row, answer in enumerate(theirs.answers)}
    latest = ours.answers[-FEWEST_CASES * 5 :]
    if lost := [
        answer for answer in latest if answer.id not in readable and not _can_answer(candidate, answer)
    ]:
        reason = f"it does not take the inputs, or lacks the labels, of {len(lost)} of the last {len(latest)} cases"
        return Verdict("held", reason), None, theirs.notes()

    def beside(found: Recorded) -> Recorded:
        """The same cases, in the candidate's own columns and spelling."""
        return theirs.take(readable[answer.id] for answer in found.answers)

    ours = ours.take(row for row, answer in enumerate(ours.answers) if answer.id in readable)
    repaired_on = sources_of(record, candidate.bundle.version)
    fitted = seen_by([current.bundle], ours.examples) | seen_by([candidate.bundle], beside(ours).examples)
    fitted |= seen_by([candidate.bundle], beside(ours).examples, CALIBRATED)
    fitted |= np.array([answer.id in repaired_on for answer in ours.answers], bool)
    ours.left_out += Counter({"that a model was trained or calibrated on": int(fitted.sum())})
    ours = ours.take(np.flatnonzero(~fitted).tolist())
    if len(ours.answers) < FEWEST_CASES:
        return Verdict.too_few(len(ours.answers), FEWEST_CASES), None, ours.notes()

    evidence = gather(ours, current, candidate.manifest, FEWEST_CASES)
    if len(evidence) < FEWEST_CASES:
        return Verdict.too_few(len(evidence), FEWEST_CASES), None, evidence.notes()
    gate, examples = Gate(evidence, current, evidence.site), beside(evidence.recent).examples
    if why := gate.refusal(candidate):
        return Verdict("held", why), None, evidence.notes()
    site = Site.observe(candidate, examples)
    trial = Trial.run(candidate, examples, gate.asked, site)
    doubt = gate.doubt(candidate, site)
    verdict = Verdict("held", doubt) if doubt else gate.judge(candidate, trial, repair=False)
    return verdict, gate.measured(candidate, trial), evidence.notes()


def _can_answer(candidate: Predictor, answer: Answer) -> bool:
    """An image is not at hand here, but any image model takes any image."""
    try:
        if answer.input is not None:
            candidate.prepare([answer.input])
    except InputError:
        return False
    return answer.truth is None or truths_of(candidate.manifest).can_give(answer.truth)


def _promoted(new: str, old: str) -> str:
    if new == old:
        return f"Nothing was changed: version {new} is in service already."
    return f"Promoted {new}: it replaces {old}, which `caveat rollback` brings back."
