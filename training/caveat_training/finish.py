"""The end of every recipe: calibrate the exported graph, judge it on held-out data, and write the bundle."""

import shutil
from collections.abc import Sequence
from dataclasses import replace

import click
import numpy as np

from caveat.bundle import Bundle, write_bundle
from caveat.bundle.manifest import Manifest, ModelSpec
from caveat.network import Network
from caveat.predictor import Predictor
from caveat_training.calibration.familiarity import PartRecipe, fit_familiarity
from caveat_training.calibration.promises import calibrate
from caveat_training.data.examples import Examples
from caveat_training.data.splits import Split
from caveat_training.job import Job


def finish(
    job: Job,
    spec: ModelSpec,
    graph: bytes,
    novelty: Sequence[PartRecipe],
    examples: Examples,
    split: Split,
    test: Examples | None = None,
    familiar_examples: int = 10_000,
) -> Bundle:
    """`test` is the job's own test data. The OOD distances are fitted on at most `familiar_examples`."""
    from caveat_training.evaluate import assess

    network = Network(spec, graph)
    familiar = np.random.default_rng(job.origin.seed).permutation(split.train)[:familiar_examples]
    familiarity = fit_familiarity(network, novelty, examples.take(familiar), examples.take(split.validation))
    coverage = job.coverage_for(len(spec.labels))
    calibration, arrays = calibrate(network, familiarity, examples.take(split.calibration), coverage)
    manifest = Manifest(**dict(spec), calibration=calibration, defaults=job.defaults, origin=job.origin)
    bundle = Bundle(manifest, graph, arrays, name=job.out.resolve().name)

    assessment = assess(Predictor(bundle, "cpu"), examples.take(split.held_out) if test is None else test)
    bundle = write_bundle(replace(bundle, metrics=assessment.metrics), job.out)
    shutil.rmtree(job.checkpoints, ignore_errors=True)
    click.echo(assessment.summary())
    click.echo(f"\nWrote {job.out} (version {bundle.version}). Serve it with: caveat serve {job.out}")
    return bundle
