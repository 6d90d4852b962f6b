"""A bundle's table networks, laid out for new data. A new category or gap starts with no weight."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from caveat.bundle.manifest import ModelSpec
from caveat.bundle.schema import CategoryFeature, TableInput
from caveat.inputs.features import cell_encoder
from caveat.job import Job
from caveat.progress import warn
from caveat_training.networks.mlp import Encoding, Ensemble
from caveat_training.recipes.start import Start, graph_weights
from caveat_training.recipes.tables.options import TableOptions

_RAMPS = ("columns", "slopes", "offsets", "means")
_NEEDED = {"members.flat.weight", "members.last", *(f"members.encoding.{name}" for name in _RAMPS)}


def unless_another_network(job: Job, options: TableOptions, texts: bool) -> Job:
    if job.start and texts:
        warn("a table with texts is trained afresh, so give it the earlier rows too")
        return replace(job, warm=False)
    if job.start is None or (options.network != "mlp" and graph_weights(job.start.graph).keys() >= _NEEDED):
        return job
    warn(
        f"the network of {job.start.name} is not an ensemble like the new one's, so the weights start afresh"
    )
    return replace(job, warm=False)


@dataclass(frozen=True)
class TableStart:
    start: Start
    places: Tensor
    """Where each of the bundle's encoded columns is in a new row."""
    columns: int

    @classmethod
    def of(cls, job: Job, spec: ModelSpec) -> Self | None:
        if (start := Start.of(job, spec.labels)) is None:
            return None
        new = {key: at for at, key in enumerate(_columns(spec))}
        return cls(start, torch.tensor([new[key] for key in _columns(start.bundle.manifest)]), len(new))

    def encoding(self, rows: Tensor) -> Encoding:
        encoding = Encoding(rows[:1])
        for name in _RAMPS:
            setattr(encoding, name, self._weights(f"encoding.{name}"))
        encoding.columns = self.places[encoding.columns]
        faint = self.start.weights.get("members.encoding.faint", torch.zeros(len(self.places), 0))
        encoding.faint = self._moved(faint[None])[0]
        encoding.faint_means = self.start.weights.get("members.encoding.faint_means", faint.sum(0) * 0)
        return encoding

    @torch.no_grad()
    def load(self, members: Ensemble, fold: int) -> None:
        """Each fold takes the bundle's next few members, so that all of them go on."""
        count = len(members.first)
        chosen = torch.arange(fold * count, (fold + 1) * count) % len(self._weights("last"))
        shape = (-1, members.first.shape[2])
        first_layer = {
            "first": self._weights("flat.weight").unflatten(0, shape).transpose(1, 2),
            "biases.0": self._weights("flat.bias").unflatten(0, shape)[:, None],
        }
        for name, own in members.named_parameters():
            values = (first_layer[name] if name in first_layer else self._weights(name))[chosen]
            if name == "first":
                values = self._moved(values) / members.gains
            elif self.start.labels and name in ("last", f"biases.{len(members.biases) - 1}"):
                values = self.start.relabelled(values, 2)
            own.copy_(values)

    def _weights(self, name: str) -> Tensor:
        return self.start.weights[f"members.{name}"]

    def _moved(self, values: Tensor) -> Tensor:
        """Axis 1 starts with the bundle's columns. What the encoding derives from them follows, and stays."""
        plain, derived = values.tensor_split([len(self.places)], dim=1)
        moved = plain.new_zeros(len(plain), self.columns, plain.shape[2]).index_copy(1, self.places, plain)
        return torch.cat([moved, derived], dim=1)


def _columns(spec: ModelSpec) -> list[tuple[str, str | int | None]]:
    assert isinstance(spec.input, TableInput)
    return [
        (feature.name, key)
        for feature in spec.input.features
        for key in (
            *(
                feature.categories
                if isinstance(feature, CategoryFeature)
                else range(cell_encoder(feature)[0])
            ),
            *[None] * feature.missing,
        )
    ]
