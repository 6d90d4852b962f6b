"""The recipe for a table: from its columns to a calibrated bundle."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from caveat.arrays import Integers
from caveat.bundle import Bundle
from caveat.bundle.manifest import ModelSpec, Target
from caveat.bundle.schema import TableInput
from caveat.calibration.cross_fit import OutOfFold
from caveat.calibration.finish import finish, finish_cross_fitted
from caveat.calibration.fit_ood import Length, Neighbours, PartRecipe, Range, Vacuity
from caveat.calibration.lone_values import LoneValues
from caveat.datasets.known import noting_examples
from caveat.datasets.load import DataOptions
from caveat.datasets.splits import Split
from caveat.datasets.tables.columns import Column
from caveat.datasets.tables.copies import originals
from caveat.datasets.tables.layout import Layout, typical_row
from caveat.datasets.tables.limits import winsorised
from caveat.datasets.tables.outliers import Outliers, encode_outliers
from caveat.datasets.tables.schema import bounded_target, fit_feature, refit_feature
from caveat.datasets.tables.training import TrainingTable
from caveat.engine.network import Network
from caveat.files import Reading
from caveat.inputs import TableEncoder
from caveat.inputs.categories import category_key
from caveat.inputs.features import FURTHEST
from caveat.job import Job
from caveat.kinds.load import load_labelled, load_unlabelled
from caveat.progress import say
from caveat_training.fit.gates import fit_gates, fit_rejecters
from caveat_training.fit.run import Run
from caveat_training.losses.dirichlet import OBJECTIVES
from caveat_training.losses.methods import REGRESSION_METHODS
from caveat_training.networks.mlp import joined
from caveat_training.networks.tables.labels import LabelBlend
from caveat_training.networks.tables.numbers import NumberBlend
from caveat_training.networks.tables.served import Blend, ServedTable, within
from caveat_training.networks.tables.strangeness import Extremes
from caveat_training.recipes.row_texts import RowTexts
from caveat_training.recipes.tables.fits import Fold, TableFit
from caveat_training.recipes.tables.graph import TableModel
from caveat_training.recipes.tables.options import LABEL_METHODS, TABLE_BETA, TableOptions
from caveat_training.recipes.tables.splits import split_table
from caveat_training.recipes.tables.start import TableStart, unless_another_network
from caveat_training.recipes.tables.texts import TextScores
from caveat_training.recipes.text_features import load_encoder


@dataclass(frozen=True)
class Prepared:
    """A table as the networks will see it."""

    table: TrainingTable
    folds: Sequence[Split]
    options: TableOptions
    spec: ModelSpec
    rows: Tensor
    numbers: list[int]
    passing: list[int]
    """These two are the `Layout`'s."""
    scores: TextScores | None = None
    """Of the texts. They then follow each of `rows`."""

    @property
    def schema(self) -> TableInput:
        assert isinstance(self.spec.input, TableInput)
        return self.spec.input

    @property
    def ood_parts(self) -> list[PartRecipe]:
        """Vacuity depends on every column, so it is left out where time must not count."""
        return [
            *([] if self.passing else [Vacuity(weight=0.5)]),
            Neighbours("input", neighbours=1, ignored=tuple(self.passing)),
            Length("outside"),
            Range(self.schema, tuple(self.passing)),
            *(self.scores.texts.ood_parts if self.scores else []),
        ]

    @property
    def truths(self) -> Tensor:
        """Each label's position, or (N, T) standardised numbers."""
        if self.spec.labels:
            places = {label: at for at, label in enumerate(self.spec.labels)}
            return torch.tensor([places[label] for label in self.table.targets[0].values])
        truths = winsorised(np.array([column.values for column in self.table.targets], float).T)
        truths = (truths - [t.mean for t in self.spec.targets]) / [t.scale for t in self.spec.targets]
        return torch.tensor(truths.clip(-FURTHEST, FURTHEST), dtype=torch.float32)

    def with_scores(self, texts: RowTexts) -> Self:
        units = originals(self.table) if self.table.groups is None else self.table.groups
        scores = TextScores.fit(texts, self.spec, self.truths, self.folds, units)
        return replace(self, rows=scores.rows, scores=scores)

    def fit(
        self, epochs: int | None, run: Run, outliers: Outliers | None = None, start: TableStart | None = None
    ) -> TableModel:
        train, ends = self.rows[_trained(self.folds)], None
        if self.passing:  # A trend is not drawn out into the future: a later time counts as the latest.
            ends = torch.tensor([[-FURTHEST], [FURTHEST]]).repeat(1, train.shape[1])
            ends[:, self.passing] = torch.stack(train[:, self.passing].aminmax(dim=0))
        fitting = TableFit(within(self.rows, ends), self.folds, self.options, epochs, run, start)
        folds, blend = self._labels(fitting) if self.spec.labels else self._numbers(fitting)
        if self.options.network == "blend":
            say(f"the trees have {blend.tree_weights.mean():.0%} of the blend")
        members, extremes = joined([fold.members for fold in folds]), Extremes(train, self.numbers)
        rejecters = None
        if outliers:
            rejecters = fit_rejecters(
                self.rows, torch.from_numpy(outliers.rows), outliers.columns, self.folds, run
            )
        network = ServedTable(members, blend, extremes, train.shape[1], ends, rejecters)
        return TableModel.of(network, folds, len(self.spec.labels or self.spec.targets))

    def _labels(self, fitting: TableFit) -> tuple[list[Fold], Blend]:
        objective, gates = OBJECTIVES[self.options.loss or "belief"], None
        folds = fitting.labels(self.truths, len(self.spec.labels), objective)
        if (wenn := self.options.method_for(True, 1) == "wenn") and self.numbers:
            beta = TABLE_BETA if self.options.beta is None else self.options.beta
            iterations = min(200, 10 * (fitting.epochs or 20))
            gates = fit_gates(self.rows, self.numbers, self.folds, beta, iterations, fitting.run)
        weights = torch.tensor([[fold.tree_weights] for fold in folds])
        return folds, LabelBlend(weights, objective.evidence, wenn or bool(self.options.outliers), gates)

    def _numbers(self, fitting: TableFit) -> tuple[list[Fold], Blend]:
        folds = fitting.numbers(self.truths)
        weights = torch.tensor([[fold.tree_weights] for fold in folds])
        return folds, NumberBlend(weights, torch.tensor([[fold.corrections] for fold in folds]))


def train_table(
    job: Job, table: TrainingTable, options: TableOptions, reading: Reading | None = None
) -> Bundle:
    """`reading` is for the job's test file, and for the outliers."""
    job = noting_examples(unless_another_network(job, options, table.has_texts), table.examples())
    earlier = job.start.manifest if job.start else None
    folds = split_table(table, job, options.time)
    backbone = load_encoder(options.backbone, options.max_tokens) if table.has_texts else None
    prepared = prepare(
        table, folds, replace(options, max_tokens=backbone.max_tokens if backbone else None), earlier
    )
    spec = prepared.spec
    data_options = DataOptions(reading or Reading())
    test = load_labelled(job.test, spec, data_options) if job.test else None
    outliers = None
    if options.outliers:
        rejected = load_unlabelled(options.outliers, spec, data_options)
        outliers = encode_outliers(rejected.inputs, prepared.schema, prepared.passing)
    fingerprint = hashlib.sha256(prepared.rows.numpy().data)
    fingerprint.update(outliers.rows.data if outliers else b"")
    fingerprint.update(repr([target.values for target in table.targets]).encode() + folds[0].train.tobytes())
    fingerprint.update(repr([c.values for c in table.features if c.type == "text"]).encode())
    run, files, candidates = Run.start(job, fingerprint.digest()), {}, []
    if backbone:
        assert isinstance(spec.input, TableInput) and spec.example
        texts = RowTexts(spec.input, backbone, table.examples(), run)
        prepared, files, candidates = (
            prepared.with_scores(texts),
            texts.files,
            texts.candidates([spec.example]),
        )
    model = prepared.fit(job.epochs, run, outliers, TableStart.of(job, spec))
    say("exporting the graph")
    table_graph = model.export(prepared.rows[folds[0].train[:32]])
    graph = prepared.scores.graph(table_graph) if prepared.scores else table_graph
    if len(folds) == 1:
        familiar = 2048 if backbone else 10_000
        return finish(
            job,
            spec,
            graph,
            prepared.ood_parts,
            table.examples(),
            folds[0],
            test,
            familiar,
            files,
            candidates=candidates,
        )
    found = _out_of_fold(prepared, model, table_graph, Network(spec, graph, files=files), job.origin.seed)
    return finish_cross_fitted(job, spec, graph, found, test, files, candidates)


def _out_of_fold(
    prepared: Prepared, model: TableModel, table_graph: bytes, served: Network, seed: int
) -> OutOfFold:
    scores, networks = prepared.scores, []
    for at, fold in enumerate(prepared.folds):
        extremes = Extremes(prepared.rows[np.r_[fold.train, fold.validation]], prepared.numbers)
        graph = model.fold_graph(table_graph, at, extremes)
        networks.append(scores.network(served, graph, at) if scores else Network(prepared.spec, graph))
    return OutOfFold.collect(
        scores.network(served, table_graph) if scores else served,
        networks,
        prepared.folds,
        prepared.ood_parts,
        prepared.table.examples(),
        LoneValues.of(
            prepared.table,
            prepared.schema,
            prepared.rows[:, : served.encoder.width].numpy(),
            prepared.passing,
        ),
        seed,
    )


def prepare(
    table: TrainingTable, folds: Sequence[Split], options: TableOptions, earlier: ModelSpec | None = None
) -> Prepared:
    """With several folds the columns are scaled on all rows. That takes no truth, and lets them share a graph."""
    method, train = options.method_for(table.labelled, len(table.targets)), _trained(folds)
    if earlier:
        pairs = zip(earlier.input.features, table.features, strict=True)
        features = tuple(refit_feature(feature, column, train) for feature, column in pairs)
    else:
        features = tuple(fit_feature(column, train) for column in table.features)
    schema = TableInput(features=features, missing_values=table.missing_values, max_tokens=options.max_tokens)
    examples = table.examples()
    batch = TableEncoder(schema).encode(examples.inputs)
    common = {
        "method": (LABEL_METHODS | REGRESSION_METHODS)[method],
        "input": schema,
        "example": typical_row(examples, batch.tensor, train),
    }
    if table.labelled:
        spec = ModelSpec(
            task="classification",
            labels=tuple(sorted(set(table.targets[0].values), key=category_key)),
            label_column=table.targets[0].name,
            evidence="exp",
            **common,
        )
    else:
        spec = ModelSpec(
            task="regression" if len(table.targets) == 1 else "multi_regression",
            targets=tuple(_target(column, train, earlier) for column in table.targets),
            interval="skewed",
            **common,
        )
    rows = torch.from_numpy(batch.tensor)
    layout = Layout.of(table, schema, options.time)
    return Prepared(table, folds, options, spec, rows, layout.numbers, layout.passing)


def _trained(folds: Sequence[Split]) -> Integers:
    return np.unique(np.concatenate([fold.train for fold in folds]))


def _target(column: Column, train: Integers, earlier: ModelSpec | None) -> Target:
    own = bounded_target(column, train)
    kept = [target for target in earlier.targets if target.name == column.name] if earlier else []
    return own.model_copy(update={"mean": kept[0].mean, "scale": kept[0].scale}) if kept else own
