"""UR-ERN, figure 3: y = x³ + noise, learned on [−4, 4] and tested out to ±6."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from matplotlib.axes import Axes

from caveat.heads.nig import NIG
from caveat.tasks.figures.metrics import rmse
from caveat_training.losses.methods import PAPER_WEIGHT
from caveat_training.losses.nig import NIGLoss
from caveat_training.papers.setup import Setup, Table
from caveat_training.papers.ur_ern.hua import DEEP, fit_perceptron, rival_losses

GRID = np.linspace(-6, 6, 601)
OUTSIDE_HUA, INSIDE_HUA = (0, 0, 0, 0), (0, 0, DEEP, 0)
_STARTS = {
    "no bias": OUTSIDE_HUA,
    "−14 on all outputs": (-14, -14, -14, -14),
    "−30 on o_α": INSIDE_HUA,
}
_NOISE = 3


def learn(setup: Setup, loss: NIGLoss, bias: Sequence[float], epochs: int) -> NIG:
    """The trained network's opinion at each point of `GRID`. As in the paper, y is not standardised."""
    x = torch.linspace(-4, 4, 1000)
    y = x**3 + _NOISE * torch.randn(len(x), generator=torch.Generator().manual_seed(setup.seed))
    network = fit_perceptron(setup, x[:, None], y, loss, (100, 100, 100), bias, epochs)
    return NIG.from_raw(network(torch.tensor(GRID).float()[:, None]))


def trials(setup: Setup, loss: NIGLoss, bias: Sequence[float], axes: Axes, count: int) -> dict[str, float]:
    """The median figures of `count` seeds. The first is drawn."""
    seeds = range(setup.seed, setup.seed + count)
    opinions = [learn(replace(setup, seed=seed), loss, bias, setup.pick(1, 100, 500)) for seed in seeds]
    _draw(opinions[0], axes)
    figures = [_figures(opinion) for opinion in opinions]
    return {name: float(np.median([trial[name] for trial in figures])) for name in figures[0]}


def _figures(opinion: NIG) -> dict[str, float]:
    near, errors, sigma = np.abs(GRID) <= 4, opinion.gamma - GRID**3, np.sqrt(opinion.variances()[1])
    return {
        "α − 1": float(np.median(opinion.alpha_minus_one[near])),
        "RMSE near": rmse(errors[near]),
        "epistemic σ near": float(np.median(sigma[near])),
        "RMSE far": rmse(errors[~near]),
        "epistemic σ far": float(np.median(sigma[~near])),
        "far within 3σ": float(np.mean((np.abs(errors) <= 3 * sigma)[~near])),
    }


def _draw(opinion: NIG, axes: Axes) -> None:
    sigma = np.sqrt(opinion.variances()[1])
    for width in (1, 2, 3):
        band = np.clip([opinion.gamma - width * sigma, opinion.gamma + width * sigma], -300, 300)
        axes.fill_between(GRID, *band, color="C0", alpha=0.2, linewidth=0)
    axes.plot(GRID, GRID**3, "k--", GRID, opinion.gamma, "C0")
    axes.vlines([-4, 4], -220, 220, "grey", ":")
    axes.set_ylim(-220, 220)


def run(setup: Setup) -> list[Table]:
    rows: list[dict[str, str | float]] = []
    with setup.figure("cubic", len(_STARTS), 3, sharex=True, sharey=True) as grid:
        for (start, bias), line in zip(_STARTS.items(), grid, strict=True):
            for (method, loss), axes in zip(rival_losses(PAPER_WEIGHT).items(), line, strict=True):
                figures = trials(setup, loss, bias, axes, setup.pick(1, 3, 9))
                rows.append({"start": start, "method": method, **figures})
                axes.set_title(f"{method}, {start}")
    return [Table("Near is |x| ≤ 4, and far is 4 < |x| ≤ 6; errors are against x³", rows)]
