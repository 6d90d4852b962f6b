"""A bundle calibrated again on the audited truths since the data last changed, and put to the gate."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import scipy

from caveat.bundle import Bundle
from caveat.calibration.borrow import can_lend
from caveat.calibration.recalibrate import Method, Recalibration, figures_before, recalibrate
from caveat.calibration.summary import accepts_nothing, cautions
from caveat.engine.predictor import Predictor
from caveat.promises.base import TOTAL
from caveat.record.examples import Recorded
from caveat.repair.doubts import predictions_moved
from caveat.repair.evidence import Evidence, fewest_truths, gather
from caveat.repair.gate import Gate, Verdict
from caveat.repair.trial import Trial
from caveat.repair.widen import widened, with_digests
from caveat.tasks import task_for
from caveat.versions.history import Measurement
from caveat.wording import number, percent

# An interval or set this large, beside that of a model that ignores its input, is of no use.
_USELESS = 0.9
# So many cases since a break began are no longer just the run of bad luck that raised the alarm.
_LONG_BREAK = 200


@dataclass(frozen=True)
class Repair:
    verdict: Verdict
    done: Recalibration | None = None
    measured: Measurement | None = None
    answers: list[str] = field(default_factory=list)
    """The ids of those that it rests on."""
    notes: list[str] = field(default_factory=list)


def repair(
    found: Recorded,
    current: Predictor,
    original: Predictor,
    miss_factor: float,
    broken: Sequence[str],
    force: bool,
) -> Repair:
    """`broken` are the promises that the live audit finds broken."""
    needed = fewest_truths(found, original.manifest)
    if len(found.answers) < needed:
        return Repair(Verdict.too_few(len(found.answers), needed), notes=found.notes())
    start, said = widened(original, found.examples)
    base = original if start is original.bundle else Predictor(start, "cpu")
    evidence = gather(found, base, base.manifest, needed)
    notes = evidence.notes()
    if (count := int(evidence.site.answers.complete.sum())) < needed:
        return Repair(Verdict.too_few(count, needed), notes=notes)

    gate = Gate(evidence, current, evidence.site if base is current else None)
    # A slow drift has no clear start, but the run of misses does.
    if 0 < (first := min((c.since or 0 for c in gate.broken), default=0)) <= len(evidence) - _LONG_BREAK:
        run = evidence.since(first)
        on_run = Gate(run, current, run.site if base is current else None)
        # The test is lenient at first, so on the run alone it may miss the very break that it found.
        if _confirms(on_run, broken) or not _confirms(gate, broken):
            evidence, gate = run, on_run
    # A new version starts a new audit, so one that cures nothing would hide the break.
    if broken and not force and not _confirms(gate, broken):
        return Repair(_incurable(evidence), notes=notes)

    doubt = None if force else gate.doubt(base, evidence.site)
    tried, figures = [], task_for(base.manifest).figures
    for method in _methods(evidence, gate, base, miss_factor):
        done, candidate, trial = _candidate(evidence, gate, base, original.bundle, method)
        if method.borrowing == "all" and gate.broken and _accepts_too_much(candidate, trial):
            continue
        ratio = figures.vagueness(done.out_of_fold, base.manifest.defaults.confidence)
        verdict = gate.judge(candidate, trial, repair=True, cure=broken)
        if why := doubt or (ratio >= _USELESS and _gives_up(done, evidence, base)):
            verdict = Verdict("held", why)
        tried.append((verdict, done, candidate, trial, method, ratio))
        if doubt or (verdict.state == "live" and trial.accepted.mean() >= gate.trial.accepted.mean() / 2):
            break
    passed = [each for each in tried if each[0].state == "live"]
    verdict, done, candidate, trial, method, ratio = max(
        passed or tried[:1], key=lambda t: t[3].accepted.mean()
    )

    if base is not current:
        before = figures_before(current, evidence.recent.examples, base.manifest.defaults, gate.site.answers)
        done = replace(done, before=before)
    said += [f'"{name}" has {len(new):,} new categories' for name, new in done.categories.items() if new]
    done = replace(done, categories={})  # Recorded text must not outlive `erase` in a log either.
    if method.miss_factor < 0.9:
        aim = percent(1 - method.miss_factor * (1 - base.manifest.defaults.confidence))
        said.append(f"this version aims at a coverage of up to {aim}, to make up for recent misses")
    if ratio >= _USELESS:
        said.append(
            f"the answers are now {number(ratio, 2)} times as uncertain as they would be with no model at all. "
            "A repair keeps the promises but learns nothing, so retrain: `caveat export`, then `caveat train --from`"
        )
    notes += [*said, *accepts_nothing(candidate), *cautions(done.bundle, evidence.recent.examples)]
    ids = [answer.id for answer in evidence.recent.answers]
    return Repair(verdict, done, gate.measured(candidate, trial), ids, notes)


def _confirms(gate: Gate, broken: Sequence[str]) -> bool:
    return any(check.promise.name in broken for check in gate.broken)


def _incurable(evidence: Evidence) -> Verdict:
    causes = [f"{count:,} cases {why}" for why, count in evidence.unusable.items()]
    if outside := len(evidence.recent.outside):
        causes.append(f"{outside:,} foreign inputs or new labels")
    said = f"the promises hold on the {len(evidence):,} usable cases since the last change"
    if causes:
        said += f". A repair cannot cover the {' and the '.join(causes)}: correct the inputs, or retrain"
    else:
        said += ", so the break may be over. Label more audited answers to settle that"
    return Verdict("waiting", said)


def _methods(evidence: Evidence, gate: Gate, base: Predictor, miss_factor: float) -> list[Method]:
    """In the order in which they are tried. The old examples are worth adding while they outnumber the new."""
    rate = base.manifest.defaults.false_alarm_rate
    new_inputs = scipy.special.bdtrc(evidence.flagged.sum() - 1, len(evidence), rate) < 0.02
    own = Method(miss_factor, bool(new_inputs), borrowing="gaps")
    calibration, methods = base.manifest.calibration, [own]
    if calibration.examples > len(evidence) and can_lend(base.manifest):
        methods.append(pooled := replace(own, borrowing="all"))
        broken = Trial.run(base, evidence.recent.examples, gate.asked, evidence.site).broken(base.promises)
        if not broken:
            methods = [replace(pooled, miss_factor=1), own]
    # One segment may have moved alone.
    return methods + [replace(own, correct_bias=False)] * bool(calibration.by and base.manifest.targets)


def _accepts_too_much(candidate: Predictor, trial: Trial) -> bool:
    """After a break the old examples are known to mislead, so a calibration that uses them gets no margin for luck."""
    return any(
        check.outcomes.misses.mean() > check.outcomes.promised.mean()
        for check in trial.checks(candidate.promises)
        if check.promise.suspends and check.part == TOTAL and not check.outcomes.on_average.all()
    )


def _candidate(
    evidence: Evidence, gate: Gate, base: Predictor, original: Bundle, method: Method
) -> tuple[Recalibration, Predictor, Trial]:
    usual = base.manifest
    done = recalibrate(
        base,
        evidence.recent.examples,
        usual.defaults,
        usual.calibration.coverage,
        site=evidence.site,
        method=method,
    )
    manifest, origin = done.bundle.manifest, usual.calibration.repaired_from or original.version
    calibration = manifest.calibration.model_copy(update={"repaired_from": origin})
    changes = {"calibration": calibration, "input": with_digests(usual.input, done.categories)}
    new = replace(done.bundle, manifest=manifest.model_copy(update=changes))
    trial = Trial.of(done.folds, gate.asked)
    order = np.argsort(np.concatenate([answers.groups for _, answers in done.folds]))
    return replace(done, bundle=new), Predictor(new, "cpu"), trial[order]


def _gives_up(done: Recalibration, evidence: Evidence, base: Predictor) -> str | None:
    """Wrong labels cannot make a set larger than all the labels, so no other test sees how far off they are."""
    before, after = (figures.get("mean_set_size", 0) for figures in (done.before, done.bundle.metrics))
    if after > 1.15 * before > 0 and not predictions_moved(evidence.site.answers, base.promises.answers):
        return "its sets would be nearly as large as with no model at all. If the truths are right, retrain"
    return None
