"""A table's texts as a few more columns: the scores of a linear head, each from a fold that did not see the row."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from caveat.arrays import Integers
from caveat.bundle.manifest import ModelSpec
from caveat.datasets.folds import folds as divided
from caveat.datasets.splits import Split
from caveat.engine.network import Network
from caveat.engine.runtime import Runtime
from caveat.inputs import Batch
from caveat.inputs.batch import INPUT, Layout
from caveat.inputs.cells import quoted
from caveat.progress import say
from caveat_training.export import chain, export
from caveat_training.fit.penalised import Scales, Trial, fit_penalised, seen_by, simplest_supported
from caveat_training.networks.text_heads import Linear, ScoredRows
from caveat_training.recipes.row_texts import RowTexts
from caveat_training.recipes.text_features import FromSummaries, named_outputs

_FIRST_SCALE, _FOLDS = 0.04, 5


@dataclass(frozen=True)
class TextScores:
    texts: RowTexts
    served: ScoredRows
    """With the mean of the folds' heads."""
    of_folds: list[ScoredRows]
    rows: Tensor
    """(N, D + scores), for the table's networks and trees to train on."""

    @classmethod
    def fit(
        cls, texts: RowTexts, spec: ModelSpec, truths: Tensor, folds: Sequence[Split], units: Integers
    ) -> Self:
        """`truths` are labels' positions, or (N, T) standardised numbers. Rows of one unit stay together."""
        parts: list[tuple[Integers, Integers]]
        if len(folds) > 1:
            parts = [(seen_by(fold), np.flatnonzero(~np.isin(units, units[seen_by(fold)]))) for fold in folds]
        else:
            parts = list(divided(folds[0].train, units, _FOLDS))
        names = [feature.name for feature in spec.input.features if feature.type == "text"]
        inputs = torch.cat(texts.columns(texts.inputs)[1], dim=1)
        # Two labels need one score.
        outputs = len(spec.labels or spec.targets) - (len(spec.labels) == 2)

        def loss(scores: Tensor, truth: Tensor) -> Tensor:
            if spec.labels:
                logits = torch.nn.functional.pad(scores, (len(spec.labels) - outputs, 0))
                return cross_entropy(logits, truth, reduction="none")
            return ((scores - truth.nan_to_num()) * truth.isfinite()).square().sum(dim=1) / 2

        def fitted(scales: Scales, rows: Integers) -> Linear:
            each = torch.tensor([scales.get(name, 0.0) for name in names])
            head = Linear(each.repeat_interleave(texts.columns.width), outputs)
            fit_penalised(head, lambda some, truth: loss(head(some), truth), [inputs[rows], truths[rows]])
            return head

        def trial(scales: Scales) -> Trial[Linear]:
            heads = [fitted(scales, rows) for rows, _ in parts]
            losses = [
                loss(head(inputs[own]), truths[own]) for head, (_, own) in zip(heads, parts, strict=True)
            ]
            return Trial(scales, heads, torch.cat(losses))

        say("fitting a linear head to the texts")
        chosen = simplest_supported(trial, {}, dict.fromkeys(names, _FIRST_SCALE))
        for name in [name for name in names if name not in chosen.scales]:
            say(f"{quoted(name)} does not help in cross-validation, so it only counts for the OOD flag")
        scale = chosen.mean_model()(inputs).std().clamp(min=1e-3)
        served, *of_folds = (
            ScoredRows(texts.columns, head if chosen.scales else None, scale).eval()
            for head in (chosen.mean_model(), *chosen.models)
        )
        rows = served(texts.inputs)[0]
        for scored, (_, own) in zip(of_folds, parts, strict=True):
            rows[own] = scored(texts.inputs[own])[0]
        return cls(texts, served, of_folds, rows)

    def graph(self, table_graph: bytes) -> bytes:
        front = export(self.served, self.texts.inputs[:32].numpy(), self.served.outputs)
        return self.texts.graph(chain(front, table_graph))

    def network(self, served: Network, table_graph: bytes, fold: int | None = None) -> Network:
        """Of one fold, or of all."""
        front = self.served if fold is None else self.of_folds[fold]
        table = Runtime(table_graph, {INPUT: Layout((self.rows.shape[1],), np.float32)}, "cpu", 1)

        def outputs(batch: Batch) -> dict[str, np.ndarray]:
            found = named_outputs(front, front.outputs, self.texts.joined(batch))
            return table.run({INPUT: found.pop(front.outputs[0])}) | found

        return FromSummaries(served, outputs)
