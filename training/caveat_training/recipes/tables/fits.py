"""Fitting each fold's networks and trees to a table's encoded rows: NIG or NIW for numbers, WENN for labels."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from caveat.datasets.splits import Split
from caveat.heads.amounts import OUTLINE_WIDTH
from caveat.heads.niw import raw_width
from caveat_training.fit.ensemble_muon import EnsembleMuon
from caveat_training.fit.run import Run
from caveat_training.fit.trainer import Problem, Schedule, Tensors, adamw, fit, shuffled
from caveat_training.fit.trees import Trees, number_weight, tree_weight
from caveat_training.losses.dirichlet import Objective
from caveat_training.losses.methods import regulariser_weights
from caveat_training.losses.nig import NIGLoss
from caveat_training.losses.niw import NIWLoss
from caveat_training.losses.outline import log_rmse, outline, outline_figure, outline_loss
from caveat_training.networks.mlp import Encoding, Ensemble, Plain
from caveat_training.networks.tables.labels import log_evidence
from caveat_training.recipes.start import GENTLE
from caveat_training.recipes.tables.options import TableOptions
from caveat_training.recipes.tables.start import TableStart

Loss = Callable[[Tensor, Tensor], Tensor]
# Several folds answer together, so each needs fewer members, and the served graph stays cheap.
_GAINS_ALONE, _GAINS_OF_A_FOLD = (0.05, 0.15, 0.4, 0.8), (0.07, 0.25, 0.8)
# With one member in each fold, the folds differ in their place.
_LIGHT_GAINS = (0.25, 0.07, 0.8, 0.15, 0.4)
# For each class, at the start. The belief loss only raises it, so familiar rows keep their probabilities.
_FIRST_EVIDENCE = 1000


@dataclass(frozen=True)
class Fold:
    """One fold's model, on the CPU. It has seen nothing of the rows that the fold calibrates on."""

    members: Ensemble | Plain
    trees: list[Trees | None]
    """One for the labels, or one for each target."""
    tree_weights: list[float]
    corrections: list[float]
    """For each target, as `NumberBlend` takes them."""


@dataclass(frozen=True)
class TableFit:
    rows: Tensor
    """(N, D), encoded."""
    folds: Sequence[Split]
    options: TableOptions
    epochs: int | None
    run: Run
    start: TableStart | None = None

    def numbers(self, truths: Tensor) -> list[Fold]:
        """`truths` is (N, T), standardised, with NaN for an empty cell."""
        count, options = truths.shape[1], self.options
        weights = regulariser_weights(
            options.method_for(False, count), options.evidence_weight, options.uncertainty_weight
        )
        width = 4 if count == 1 else raw_width(count)
        papers, likelihood = (
            (NIGLoss(*weights), NIGLoss(0, 0)) if count == 1 else (NIWLoss(weights[1]), NIWLoss(0))
        )

        def loss(raw: Tensor, truth: Tensor) -> Tensor:
            own = papers(raw[:, :width], truth.squeeze(1)).mean() + outline_loss(raw, truth)
            return own if options.network == "mlp" else own + log_rmse(raw[:, :count], truth)

        def judge(raw: Tensor, truth: Tensor) -> Tensor:
            return likelihood(raw[:, :width], truth.squeeze(1)).mean() + outline_figure(raw, truth)

        start = torch.zeros(width + OUTLINE_WIDTH * count)
        fitted = self._members(truths, lambda _: start, loss, judge, apart=OUTLINE_WIDTH * count)
        return [self._blend_numbers(members, fold, truths) for fold, members in fitted]

    def labels(self, labels: Tensor, classes: int, objective: Objective) -> list[Fold]:
        """`labels` is (N,), each class's position."""

        def start(own: Tensor) -> Tensor:
            shares = (own.bincount(minlength=classes) + 1) / (len(own) + classes)
            return (_FIRST_EVIDENCE * classes * shares).log() * (objective.evidence == "exp")

        def judge(raw: Tensor, truth: Tensor) -> Tensor:
            """With the Brier score, as a few confident mistakes rule the log loss long before accuracy peaks."""
            chances = objective.probabilities(raw)
            brier = (chances - nn.functional.one_hot(truth, classes)).square().sum(1).mean()
            return brier + nn.functional.nll_loss(chances.log(), truth)

        fitted = self._members(labels, start, objective.loss, judge)
        return [self._blend_labels(members, fold, labels, classes, objective) for fold, members in fitted]

    def _members(
        self, truths: Tensor, start: Callable[[Tensor], Tensor], loss: Loss, judge: Loss, apart: int = 0
    ) -> Iterator[tuple[Split, Ensemble | Plain]]:
        """`start` gives the first outputs from the training truths. The last `apart` are not the papers'."""
        # It sees no truth, so the folds can share it, and the served graph computes it once.
        trained = self.rows[np.unique(np.concatenate([fold.train for fold in self.folds]))]
        encoding = self.start.encoding(trained) if self.start else Encoding(trained)
        alone = len(self.folds) == 1
        for at, fold in enumerate(self.folds, 1):
            self.run.reseed("fold", at)
            first = start(truths[fold.train])
            members = (
                Plain(self.rows.shape[1], first, apart)
                if self.options.network == "mlp"
                else Ensemble(encoding, first, self._gains(at - 1))
            )
            if self.start and isinstance(members, Ensemble):
                self.start.load(members, at - 1)
            self._train(members, fold, truths, loss, judge, "training" if alone else f"fold {at}")
            yield fold, members.cpu()

    def _gains(self, fold: int) -> Sequence[float]:
        if self.options.network == "light":
            return [_LIGHT_GAINS[fold % len(_LIGHT_GAINS)]]
        return _GAINS_ALONE if len(self.folds) == 1 else _GAINS_OF_A_FOLD

    def _train(
        self, members: nn.Module, fold: Split, truths: Tensor, loss: Loss, judge: Loss, stage: str
    ) -> None:
        """Each member learns by its own `loss`; the `judge` of their mean on validation rows stops them."""
        rows, truth = (tensor[fold.validation].to(self.run.device) for tensor in (self.rows, truths))
        count = len(fold.train)
        batches, steps = shuffled([self.rows[fold.train], truths[fold.train]], 128 if count < 4000 else 256)
        # Time grows with the root of the rows, until ten passes over them take longer than that.
        epochs = self.epochs or max(10, math.ceil(max(600, 16 * math.sqrt(count)) / steps))
        optimiser: Callable[[Any], torch.optim.Optimizer] = (
            adamw(5e-3)
            if self.options.network == "mlp"
            else partial(EnsembleMuon, rate=0.01, hidden_rate=0.03, weight_decay=0.2)
        )

        def member_loss(network: nn.Module, batch: Tensors) -> Tensor:
            # bfloat16 has three digits, too few for a prediction.
            with torch.autocast(self.run.device.type, enabled=False):
                raw = network(batch[0])
                return loss(raw.flatten(0, 1), torch.cat([batch[1]] * len(raw)))

        def validate(network: nn.Module) -> float:
            return judge(_pooled(network, rows), truth).item()

        schedule = Schedule(epochs, optimiser, patience=max(5, epochs // 3), averaging=0.97, clip_norm=1.0)
        schedule = replace(schedule, peak=GENTLE) if self.start else schedule
        fit(Problem(members, batches, steps, member_loss, validate), schedule, self.run, stage)

    def _trees(self, train: Any, validation: Any, truths: Tensor, classes: int = 0) -> Trees | None:
        if self.options.network != "blend":
            return None
        parts = [(self.rows[rows].numpy(), truths[rows].numpy()) for rows in (train, validation)]
        return Trees.fit(parts[0], parts[1], classes, self.run.seed + int(train.sum()))

    def _blend_labels(
        self, members: Ensemble | Plain, fold: Split, labels: Tensor, classes: int, objective: Objective
    ) -> Fold:
        weight = 0.0
        if trees := self._trees(fold.train, fold.validation, labels, classes):
            rows, truth = self.rows[fold.validation], labels[fold.validation]
            own = log_evidence(_pooled(members, rows), objective.evidence)
            other = torch.tensor(trees(rows.numpy()), dtype=own.dtype)
            weight = tree_weight(
                lambda share: nn.functional.cross_entropy(
                    own.lerp(other, share), truth, reduction="sum"
                ).item()
            )
        return Fold(members, [trees if weight else None], [weight], [])

    def _blend_numbers(self, members: Ensemble | Plain, fold: Split, truths: Tensor) -> Fold:
        means, log_below, log_above = outline(_pooled(members, self.rows), truths.shape[1])
        blended = Fold(members, [], [], [])
        for truth, mean, below, above in zip(
            truths.T, means.T, log_below.exp().T, log_above.exp().T, strict=True
        ):
            known = truth.isfinite().numpy()
            train, validation = (rows[known[rows]] for rows in (fold.train, fold.validation))
            weight = 0.0
            if trees := self._trees(train, validation, truth):
                gap = torch.tensor(trees(self.rows.numpy())[:, 0], dtype=mean.dtype) - mean
                weight = number_weight(*(each[validation] for each in (truth - mean, gap, below + above)))
                mean = mean + weight * gap
            # Clipped gradients and early stopping both leave a long tail short of its share of the mean.
            seen = np.r_[train, validation]
            blended.corrections.append(float(((truth - mean)[seen].sum() / above[seen].sum()).nan_to_num()))
            blended.trees.append(trees if weight else None)
            blended.tree_weights.append(weight)
        return blended


@torch.no_grad()
def _pooled(members: nn.Module, rows: Tensor) -> Tensor:
    return torch.cat([members(part).mean(dim=0) for part in rows.split(1024)])
