"""The end of every recipe: calibrate the exported graph, judge it on held-out data, and write the bundle."""

import shlex
import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import click
import numpy as np
from pydantic import JsonValue

from caveat.bundle import Bundle, write_bundle
from caveat.bundle.answers import LabelledAnswers
from caveat.bundle.manifest import Manifest, ModelSpec
from caveat.calibration.calibrate import calibration, calibration_answers
from caveat.calibration.cross_fit import OutOfFold
from caveat.calibration.fit_ood import PartRecipe, fit_ood
from caveat.calibration.lone_values import usual_new_categories
from caveat.calibration.segments import pooling, segmented
from caveat.calibration.summary import accepts_nothing
from caveat.calibration.unknown_lens import with_allowance, without_allowance
from caveat.datasets import known
from caveat.datasets.examples import Examples
from caveat.datasets.segments import find_segments, segments_by
from caveat.datasets.splits import Split
from caveat.engine.network import Network
from caveat.engine.predictor import Predictor
from caveat.errors import CaveatError
from caveat.evaluation import Assessment, assess
from caveat.evaluation.assessment import assess_cross_validated
from caveat.job import Job
from caveat.ood.score import OodScore
from caveat.progress import warn
from caveat.wording import printable


def finish(
    job: Job,
    spec: ModelSpec,
    graph: bytes,
    ood_parts: Sequence[PartRecipe],
    examples: Examples,
    split: Split,
    test: Examples | None = None,
    familiar_examples: int = 10_000,
    files: dict[str, bytes] | None = None,
    familiar: Examples | None = None,
    candidates: Sequence[dict[str, JsonValue]] = (),
) -> Bundle:
    """`test` is the job's own test data. The most familiar of `candidates` becomes the bundle's example.

    The OOD distances are fitted on `familiar`, or else on at most `familiar_examples` of those that trained.
    """
    network = Network(spec, graph, files=files)
    rows = np.random.default_rng(job.origin.seed).permutation(split.train)[:familiar_examples]
    ood_score = fit_ood(network, ood_parts, familiar or examples.take(rows), examples.take(split.validation))
    answers = calibration_answers(network, ood_score, examples.take(split.calibration))
    bundle = calibrated_bundle(job, spec, graph, ood_score, answers, examples.take(split.calibration), files)
    return measure_and_publish(
        job,
        with_example(bundle, candidates),
        partial(assess, examples=examples.take(split.held_out) if test is None else test),
    )


def finish_cross_fitted(
    job: Job,
    spec: ModelSpec,
    graph: bytes,
    found: OutOfFold,
    test: Examples | None,
    files: dict[str, bytes] | None = None,
    candidates: Sequence[dict[str, JsonValue]] = (),
) -> Bundle:
    """The most familiar of `candidates` becomes the bundle's example."""
    bundle = calibrated_bundle(job, spec, graph, found.ood_score, found.answers, found.examples, files)
    bundle = with_example(bundle, candidates)
    if test is not None:
        return measure_and_publish(job, bundle, partial(assess, examples=test))
    heading = (
        "Cross-validated: each row was answered by a fold that had not seen it, with thresholds fitted\n"
        "without it. The served model combines the folds, and usually does a little better."
    )
    judge = partial(assess_cross_validated, examples=found.examples, vacuity=found.vacuity)
    return measure_and_publish(job, bundle, judge, heading)


def with_example(bundle: Bundle, candidates: Sequence[dict[str, JsonValue]]) -> Bundle:
    if not candidates:
        return bundle
    results = Predictor(bundle, "cpu").predict(candidates)
    best = max(range(len(results)), key=lambda at: (results[at].verdict == "accept", results[at].ood_p_value))
    return replace(bundle, manifest=bundle.manifest.model_copy(update={"example": candidates[best]}))


def calibrated_bundle(
    job: Job,
    spec: ModelSpec,
    graph: bytes,
    ood_score: OodScore,
    answers: LabelledAnswers,
    examples: Examples,
    files: dict[str, bytes] | None = None,
) -> Bundle:
    """`answers` are to `examples`, from networks that had not seen them."""
    answers = without_allowance(answers, spec.camera, examples)
    calibrated, arrays = calibration(answers, ood_score, job.coverage_for(len(spec.labels)))
    manifest = Manifest(**dict(spec), calibration=calibrated, defaults=job.defaults, origin=job.origin)
    every = segments_by(manifest, job.by)
    files = (files or {}) | ({known.FILE: job.known.digests} if job.known else {})
    bundle = Bundle(manifest, graph, arrays, name=job.out.resolve().name, further_files=files)
    return with_allowance(segmented(bundle, every, find_segments(spec, every, examples))[0], examples)


def measure_and_publish(
    job: Job,
    bundle: Bundle,
    judge: Callable[[Predictor], Assessment],
    heading: str = "On data that neither trained nor calibrated the model:",
) -> Bundle:
    predictor, summary = Predictor(bundle, "cpu"), ""
    for caution in [*usual_new_categories(bundle), *accepts_nothing(predictor)]:
        warn(caution)
    try:
        assessment = judge(predictor)
    except CaveatError as error:
        # The model is sound without its figures, and may have taken hours.
        warn(f"the model could not be measured, so run `caveat evaluate` on other data: {error}")
    else:
        bundle = replace(bundle, metrics=assessment.metrics)
        summary = "\n".join([*map(printable, pooling(bundle.manifest)), heading, assessment.summary()])
    bundle = publish(bundle, job.out, summary)
    shutil.rmtree(job.checkpoints, ignore_errors=True)
    return bundle


def publish(bundle: Bundle, out: Path, summary: str) -> Bundle:
    """Writes first, so that a closed pipe cannot cost the model."""
    written = write_bundle(bundle, out)
    click.echo(
        f"{summary}\n\nWrote {out} (version {written.version}). Serve it with: caveat serve {shlex.quote(str(out))}"
    )
    return written
