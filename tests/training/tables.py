"""Table models from arrays."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

import caveat
from caveat.datasets.tables.columns import Column
from caveat.datasets.tables.training import TrainingTable
from caveat.inputs import TableEncoder
from caveat.job import Job
from caveat.tasks import task_for
from caveat_training.fit.run import Run
from caveat_training.recipes.tables.graph import TableModel
from caveat_training.recipes.tables.options import TableOptions
from caveat_training.recipes.tables.recipe import Prepared, prepare, train_table
from caveat_training.recipes.tables.splits import split_table


def table_of(features, **targets):
    def column(name, values):
        if values.dtype.kind == "U":
            return Column(name, "category", values.tolist())
        return Column(name, "number", [None if np.isnan(value) else value for value in values.tolist()])

    return TrainingTable(
        [column(f"x{at}", values) for at, values in enumerate(features.T)],
        [column(name, values) for name, values in targets.items()],
        list(range(len(features))),
    )


def as_rows(features):
    return [{f"x{at}": value for at, value in enumerate(row)} for row in features]


def served(table, folder, epochs):
    train_table(Job(folder / "model", epochs=epochs), table, TableOptions())
    model = caveat.load(folder / "model", device="cpu", threads=1)
    return lambda features: model.predict(as_rows(features))


@dataclass
class Fitted:
    """Without the cost of an export."""

    prepared: Prepared
    model: TableModel

    def raw(self, features):
        return self.model(
            torch.from_numpy(TableEncoder(self.prepared.spec.input).encode(as_rows(features)).tensor)
        )

    def opinion(self, features):
        return task_for(self.prepared.spec).opinion(self.raw(features))

    def forecast(self, features):
        return task_for(self.prepared.spec).forecast(self.opinion(features))


def fitted(table, epochs, **options):
    prepared = prepare(table, split_table(table, Job(Path())), TableOptions(**options))
    return Fitted(prepared, prepared.fit(epochs, Run(quiet=True)))
