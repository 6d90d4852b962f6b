"""Gates on a table model's evidence, which leave the networks alone: by WENN's WGAN stage, and from outliers."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, softplus

from caveat.datasets.splits import Split
from caveat_training.fit.run import Run
from caveat_training.fit.wenn import WennSettings, fit_wenn
from caveat_training.losses.dirichlet import OUTLIER_WEIGHT, Objective
from caveat_training.networks.adversaries import FeatureGenerator, feature_critic
from caveat_training.networks.tables.strangeness import Gates

_BATCH, _SPREAD, _RATE = 128, 4.0, 1e-2
# The generator ends among the real rows, where a gate would learn odds of about β. So each is moved until
# this share of its fold's rows is given no more than these odds.
_OPEN_SHARE, _OPEN_ODDS = 0.98, 0.002

_OUTLIER_STEPS, _OUTLIER_DECAY = 400, 0.1
# In standard deviations. Without noise a gate learns a few outliers by heart, and passes their neighbours.
_NOISE = 0.1
# Outliers that look like familiar rows must not use up the false-alarm rate.
_UNREJECTED_SHARE = 0.99

# In place of labels, a row has (folds,) flags for the gates that may learn from it.
_OBJECTIVE = Objective(
    "exp",
    loss=lambda odds, learners: (softplus(odds) * learners).mean(dim=1),
    vacuity=lambda odds: odds.sigmoid().mean(dim=1),
    reward=lambda odds: logsigmoid(odds).mean(dim=1),
)


def fit_gates(
    rows: Tensor, columns: Sequence[int], folds: Sequence[Split], beta: float, iterations: int, run: Run
) -> Gates:
    """One generator serves all folds. The stage is short, so a resumed run repeats it whole."""
    real, learners = (tensor.to(run.device) for tensor in _learned(rows[:, columns], folds))

    def draw() -> tuple[Tensor, Tensor]:
        picks = torch.randint(len(real), (_BATCH,))
        return real[picks], learners[picks]

    run.reseed("wgan")
    gates = Gates(columns, len(folds)).to(run.device)
    generator, critic = FeatureGenerator(real, _SPREAD), feature_critic(len(columns))
    settings = WennSettings(iterations, beta=beta, classifier_rate=_RATE)
    fit_wenn(gates, generator.to(run.device), critic.to(run.device), draw, settings, _OBJECTIVE)
    return _opened(gates.cpu(), rows, folds, _OPEN_SHARE, _OPEN_ODDS)


def fit_rejecters(
    rows: Tensor, outliers: Tensor, columns: Sequence[int], folds: Sequence[Split], run: Run
) -> Gates:
    """Gates whose log odds are above zero where a row is like the `outliers`, which are encoded as `rows` are."""
    run.reseed("outliers")
    gates, outliers = Gates(columns, len(folds)), outliers[:, columns]
    real, learners = _learned(rows[:, columns], folds)
    optimiser = torch.optim.AdamW(gates.parameters(), _RATE, weight_decay=_OUTLIER_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, _OUTLIER_STEPS)
    for _ in range(_OUTLIER_STEPS):
        picks = torch.randint(len(real), (_BATCH,))
        both = torch.cat([real[picks], outliers[torch.randint(len(outliers), (_BATCH,))]])
        familiar, foreign = gates(both + _NOISE * torch.randn_like(both)).split(_BATCH)
        loss = _OBJECTIVE.loss(familiar, learners[picks]) - OUTLIER_WEIGHT * _OBJECTIVE.reward(foreign)
        optimiser.zero_grad()
        torch.autograd.backward(loss.mean())
        optimiser.step()
        schedule.step()
    return _opened(gates, rows, folds, _UNREJECTED_SHARE, 1)


def _learned(rows: Tensor, folds: Sequence[Split]) -> tuple[Tensor, Tensor]:
    """The rows that any fold trains on, and (N, folds) flags for which."""
    learners = torch.zeros(len(rows), len(folds))
    for at, fold in enumerate(folds):
        learners[fold.train, at] = 1
    used = learners.any(dim=1)
    return rows[used], learners[used]


@torch.no_grad()
def _opened(gates: Gates, rows: Tensor, folds: Sequence[Split], share: float, odds: float) -> Gates:
    """Each is moved until that share of its fold's rows is given no more than those odds."""
    for at, fold in enumerate(folds):
        found = gates(rows[[*fold.train, *fold.validation]][:, gates.columns])[:, at]
        gates.offsets[at] = (found.quantile(share) - math.log(odds)).relu()
    return gates
