"""`--time` for a model that exists: its examples in order, and an OOD score that time alone cannot raise."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from caveat.arrays import Floats, Integers
from caveat.bundle.manifest import ModelSpec
from caveat.bundle.schema import Input
from caveat.datasets.examples import Examples
from caveat.datasets.tables.timeline import moments, passing, time_feature
from caveat.errors import CaveatError
from caveat.inputs.columns import feature_columns
from caveat.ood.score import OodScore

_PERIODS = 5


@dataclass(frozen=True)
class Timeline:
    schema: Input
    times: Floats
    """Of each example. One with none counts as the earliest."""
    shown: list[str]
    passing: list[str]
    """The features that move with time."""

    @classmethod
    def of(cls, spec: ModelSpec, examples: Examples, time: str) -> Self:
        if not (schema := spec.input).features:
            raise CaveatError("--time names a column of a table, and this model takes none")
        name, rows = time_feature(time, {f.name: f.type for f in schema.features}), list(examples.inputs)
        columns = {
            f.name: [row[f.name] for row in rows] for f in schema.features if f.type in ("date", "number")
        }
        shown = [
            f"{value:.10g}" if isinstance(value, float) else str(value).removesuffix("T00:00:00")
            for value in columns[name]
        ]
        return cls(schema, np.nan_to_num(moments(columns[name]), nan=-np.inf), shown, passing(name, columns))

    def periods(self) -> dict[str, Integers]:
        """Each fifth of the examples that have a time, the earliest first."""
        order = np.argsort(self.times, kind="stable")[np.isinf(self.times).sum() :]
        return {
            f"{at}: {self.shown[rows[0]]} to {self.shown[rows[-1]]}": rows
            for at, rows in enumerate(np.array_split(order, _PERIODS), 1)
            if len(rows)
        }

    def earlier_and_latest(self, groups: Integers) -> tuple[Integers, Integers]:
        """The latest are up to a fifth of the examples, in whole groups, and at least one group."""
        _, places = np.unique(groups, return_inverse=True)
        latest = np.full(places.max() + 1, -np.inf)
        np.maximum.at(latest, places, self.times)
        order = np.argsort(latest, kind="stable")[::-1]
        taken = np.searchsorted(np.bincount(places)[order].cumsum(), len(places) / _PERIODS, side="right")
        own = np.isin(places, order[: max(1, int(taken))])
        return np.flatnonzero(~own), np.flatnonzero(own)

    def timeless(self, score: OodScore) -> OodScore:
        """The distance between rows skips the columns that move with time, and a part that cannot is dropped."""
        places = zip(self.schema.features, feature_columns(self.schema), strict=True)
        moving = {f: range(own.start, own.stop) for f, own in places if f.name in self.passing}
        skipped = {column for part in score.parts for column in part.ignored}
        # `outside` measures the numbers, but for those that training knew to move with time.
        outside_moves = any(f.type == "number" and own[0] not in skipped for f, own in moving.items())
        ignored = tuple(sorted(skipped.union(*moving.values())))
        kept = [
            (part.model_copy(update={"ignored": ignored} if part.source == "input" else {}), score.arrays[at])
            for at, part in enumerate(score.parts)
            if (part.source == "input" and score.arrays[at].whitening is None)
            or (part.source == "outside" and not outside_moves)
        ]
        if all(part.kind == "range" for part, _ in kept):
            raise CaveatError(
                "--time needs a model whose OOD score has a distance between rows: train it again"
            )
        return OodScore([part for part, _ in kept], dict(enumerate(arrays for _, arrays in kept)))
