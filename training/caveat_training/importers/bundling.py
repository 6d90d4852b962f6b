"""From a converted model to a bundle: check it, fit its head and OOD score to a part of DATA, calibrate on the rest."""

from dataclasses import replace
from functools import partial
from typing import Any

import click
import numpy as np
import scipy
from onnx import helper

from caveat.arrays import Floats
from caveat.bundle.manifest import ModelSpec, Tensors
from caveat.bundle.schema import TableInput
from caveat.calibration.calibrate import calibration_answers
from caveat.calibration.finish import calibrated_bundle, measure_and_publish
from caveat.calibration.fit_ood import Length, Mahalanobis, Neighbours, PartRecipe, Range, fit_ood
from caveat.calibration.lone_values import LoneValues
from caveat.datasets.examples import Examples, Lazy
from caveat.datasets.load import DataOptions
from caveat.datasets.splits import Split, split
from caveat.datasets.tables.layout import Layout, typical_row
from caveat.datasets.tables.schema import bounded_target
from caveat.datasets.tables.timeline import time_feature
from caveat.engine.network import RAW, Network
from caveat.engine.runtime import INPUT
from caveat.errors import BundleError, CaveatError
from caveat.evaluation.assessment import assess, assess_cross_validated
from caveat.evaluation.observe import observe
from caveat.inputs.columns import feature_columns
from caveat.kinds.load import load_labelled
from caveat.progress import say
from caveat_training.importers.checks import agreement, check_unseen, require_answers
from caveat_training.importers.graph import FLOAT, Graph
from caveat_training.importers.heads import Seen, label_head, number_head, outside
from caveat_training.importers.identity import check_identity
from caveat_training.importers.onnx_file import open_session
from caveat_training.importers.source import FEATURES, SCORES, ConversionError, Converted, Given, blaming
from caveat_training.recipes.tables.splits import split_table

# The share of DATA that the head and the OOD score are fitted to, and the most examples. Widths need more.
_FOR_LABELS, _FOR_NUMBERS = (0.25, 2500), (0.4, 8000)
_OUTSIDE = "outside"


def bundle_import(given: Given, source: Converted) -> None:
    job, examples, table = given.job, source.examples, source.table
    types = {feature.name: feature.type for feature in source.schema.features}
    spec = _spec(source)
    job.check(spec.task, source.labels, types)
    if (job.coverage or given.labels) and not source.labels:
        flag = "--coverage" if job.coverage else "--label"
        raise CaveatError(f"{flag} has no meaning for this model, which predicts a number")
    given = replace(given, time=given.time and time_feature(given.time, types))
    parts = _split(given, source)
    test = load_labelled(job.test, spec, DataOptions(given.reading)) if job.test else None

    own, (scores, features) = source.own(), _outputs(source, spec)
    require_answers(source, np.c_[scores, own])
    answers = scipy.special.softmax(scores, axis=1) if source.labels else scores
    agreement(source, answers, own)
    places = {label: at for at, label in enumerate(source.labels)}
    truths = np.array([places.get(truth, truth) for truth in examples.truths])
    identity = check_identity(given, source, scores, answers, truths)

    seen = Seen(features, scores, truths, job.origin.seed)
    check_unseen(source, answers, truths, _without_scores(source, seen.features) if table else None)
    if table:
        spec = spec.model_copy(update={"example": typical_row(examples, seen.features, parts.train)})
        graph, recipes = _with_table_head(source, spec, seen, parts, given.time)
    else:
        graph, recipes, examples = _with_network_head(source, seen, parts)

    network = Network(spec, graph, files=source.files)
    say(agreement(source, _served(network, examples), own))
    familiar = np.random.default_rng(job.origin.seed).permutation(parts.train)
    ood_score = fit_ood(network, recipes, examples.take(familiar), examples.take(parts.validation))
    calibrating = examples.take(parts.calibration)
    record = calibration_answers(network, ood_score, calibrating)
    if table:
        ranges = next(recipe for recipe in recipes if isinstance(recipe, Range))
        lone = LoneValues.of(table, ranges.schema, seen.features, ranges.ignored, source.known)
        record.ood_scores = lone[parts.calibration].raised(record.ood_scores)
    bundle = calibrated_bundle(job, spec, graph, ood_score, record, calibrating, files=source.files)
    if test is not None or len(parts.held_out):
        judge = partial(assess, examples=examples.take(parts.held_out) if test is None else test)
        measure_and_publish(job, bundle, judge)
    else:
        vacuity = np.concatenate([each.vacuity for _, _, each in observe(network, calibrating, "evaluating")])
        heading = (
            "Cross-validated on the calibration examples: each was judged with thresholds fitted without it."
        )
        judge = partial(assess_cross_validated, examples=calibrating, vacuity=vacuity)
        measure_and_publish(job, bundle, judge, heading)
    click.echo(f"\n{identity}")


def _split(given: Given, source: Converted) -> Split:
    share, most = _FOR_LABELS if source.labels else _FOR_NUMBERS
    fitting = min(share, most / len(source.examples))
    if source.table:
        return split_table(source.table, given.job, given.time, fitting)[0]
    examples = source.examples
    return split(len(examples), given.job, list(examples.truths), examples.groups, fitting=fitting)


def _spec(source: Converted) -> ModelSpec:
    common: dict[str, Any] = {
        "method": f"imported {source.name}",
        "imported": True,
        "input": source.schema,
        "tensors": Tensors(alone=source.alone),
        "example": source.example,
    }
    if source.labels:
        return ModelSpec(
            task="classification",
            labels=source.labels,
            label_column=source.label_column,
            evidence="exp",
            **common,
        )
    assert source.table
    target = bounded_target(source.table.targets[0], np.arange(len(source.examples)))
    return ModelSpec(task="regression", targets=(target,), interval="skewed", **common)


def _outputs(source: Converted, spec: ModelSpec) -> tuple[Floats, Floats]:
    """Every example's scores, and its features or encoded row. Until there is a head, the scores stand in for it."""
    graph, names = Graph.after(source.graph), [SCORES] if source.table else [SCORES, FEATURES]
    raw = graph.joined([SCORES] * (1 if source.labels else 7))
    content, failure = (
        graph.finished({RAW: raw} | {name: name for name in names}),
        f"once converted, {source.step} does not run",
    )
    scores, features = [], []
    try:
        with blaming(failure):
            for _, _, seen in observe(
                Network(spec, content, files=source.files), source.examples, "running the model"
            ):
                # An output that was not finite has been made 0.
                scores.append(np.where(seen.always_ood[:, None], np.nan, seen.tensors[SCORES]))
                features.append(seen.tensors[INPUT if source.table else FEATURES])
    except BundleError as error:
        raise ConversionError(f"{failure}: {error}") from None
    return np.concatenate(scores, dtype=float), np.concatenate(features)


def _fitted_to(seen: Seen, parts: Split) -> Seen:
    rows = np.r_[parts.train, parts.validation]
    return Seen(seen.features[rows], seen.scores[rows], seen.truths[rows], seen.seed)


def _with_table_head(
    source: Converted, spec: ModelSpec, seen: Seen, parts: Split, time: str | None
) -> tuple[bytes, list[PartRecipe]]:
    assert source.table and isinstance(source.schema, TableInput)
    layout, graph = Layout.of(source.table, source.schema, time), Graph.after(source.graph)
    steady = [at for at in range(seen.features.shape[1]) if at not in layout.passing] or [0]
    features, fitting = (
        graph.columns(INPUT, steady),
        _fitted_to(replace(seen, features=seen.features[:, steady]), parts),
    )
    outputs = {
        RAW: label_head(graph, features, fitting, source.margins)
        if source.labels
        else number_head(graph, features, fitting, spec.targets[0])
    }
    recipes: list[PartRecipe] = [
        Neighbours(INPUT, neighbours=1, ignored=tuple(layout.passing)),
        Range(source.schema, tuple(layout.passing)),
    ]
    if layout.numbers:
        outputs[_OUTSIDE] = outside(graph, INPUT, seen.features[parts.train], layout.numbers)
        recipes.append(Length(_OUTSIDE))
    return graph.finished(outputs), recipes


def _with_network_head(
    source: Converted, seen: Seen, parts: Split
) -> tuple[bytes, list[PartRecipe], Examples]:
    """The examples come back with their outputs, so that the slow graph need not run on them again."""

    def headed(graph: Graph) -> bytes:
        raw = label_head(graph, graph.cast(FEATURES), _fitted_to(seen, parts), source.margins, network=True)
        return graph.finished({RAW: raw, FEATURES: FEATURES})

    tensors = {SCORES: seen.scores.astype(np.float32), FEATURES: seen.features.astype(np.float32)}
    head = headed(Graph([helper.make_tensor_value_info(name, FLOAT, [None, None]) for name in tensors]))
    raw = open_session(head).run([RAW], tensors)[0]
    known = Lazy(range(len(raw)), lambda at: {RAW: raw[at], FEATURES: seen.features[at]})
    # Few examples cannot place a wide network's covariance, so it is shrunk the more, the fewer they are.
    shrinkage = float(np.clip(seen.features.shape[1] / len(parts.train), 0.01, 1))
    recipes: list[PartRecipe] = [
        Mahalanobis(FEATURES, unit_length=True, shrinkage=shrinkage),
        Neighbours(FEATURES, unit_length=True, references=1024),
    ]
    return headed(Graph.after(source.graph)), recipes, replace(source.examples, outputs=known)


def _served(network: Network, examples: Examples) -> Floats:
    forecasts = [
        network.task.forecast(seen.opinion) for _, _, seen in observe(network, examples, "comparing")
    ]
    return np.concatenate(
        [getattr(each, "probabilities" if network.task.spec.labels else "prediction") for each in forecasts]
    )


def _without_scores(source: Converted, rows: Floats) -> Floats:
    assert isinstance(source.schema, TableInput)
    places = zip(source.schema.features, feature_columns(source.schema), strict=True)
    return np.delete(rows, [own.start for feature, own in places if getattr(feature, "score", None)], axis=1)
