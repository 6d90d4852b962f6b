"""UR-ERN, figures 4, 5 and 7: a U-Net on NYU Depth v2, started inside and outside the HUA.

It learns log depth, as the product does, where the paper learns disparity. σ is the epistemic one throughout.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from matplotlib.axes import Axes
from scipy.special import ndtr
from torch import Tensor, nn

from caveat.arrays import Floats, Pixels
from caveat.bundle.schema import ImageInput
from caveat.heads.nig import NIG
from caveat.tasks.figures.metrics import LEVELS, auroc, delta1, kept_means, rmse, student_calibration
from caveat_training.fit.muon import ConvolutionMuon
from caveat_training.fit.trainer import Problem, Schedule, Tensors, fit, shuffled
from caveat_training.losses.nig import NIGLoss
from caveat_training.networks.layout import use_channels_last
from caveat_training.networks.unet import UNet
from caveat_training.papers.setup import Setup, Table
from caveat_training.papers.ur_ern.hua import DEEP, rival_losses
from caveat_training.papers.ur_ern.nyu import Scenes, load_scenes

_WEIGHT = 0.1  # The paper's λ. It gives no λ₁.
_SHARES = np.linspace(0.05, 1, 20)


def run(setup: Setup) -> list[Table]:
    height, width = setup.pick((16, 16), (32, 48), (128, 160))
    train, test, outdoor = load_scenes(setup, ImageInput(height=height, width=width, channels=3))
    rows: list[dict[str, str | float]] = []
    with setup.figure("depth", 2, 4) as grid:
        for (start, bias), panels in zip({"outside": 0.0, "inside": DEEP}.items(), grid, strict=True):
            for method, loss in rival_losses(_WEIGHT).items():
                network = _learn(setup, train, loss, bias, f"{method}, {start} the HUA")
                figures = _judge(
                    _opinion(network, test.photos), test, _opinion(network, outdoor), method, panels
                )
                rows.append({"HUA": start, "method": method, **figures})
            panels[0].set(
                title=f"{start} the HUA", xlabel="column of one photo", ylabel="log depth ± σ", ylim=(-1, 3)
            )
            panels[1].set(title="cutoff", xlabel="share of pixels kept", ylabel="RMSE of log depth")
            panels[2].plot([0, 1], [0, 1], "k:")
            panels[2].set(title="calibration", xlabel="expected", ylabel="observed")
            panels[3].set(title="indoor, and outdoor (dashed)", xlabel="a photo's mean entropy")
        grid[0, 1].legend(fontsize="small")
    return [
        Table(f"{len(test.photos)} test photos at {width}×{height}, and {len(outdoor)} outdoor ones", rows)
    ]


def _learn(setup: Setup, train: Scenes, loss: NIGLoss, bias: float, stage: str) -> UNet:
    run = replace(setup.start(), quiet=setup.scale == "quick")
    network = UNet(setup.pick(2, 8, 32))
    use_channels_last(network)
    centre = float(np.log(train.depths[train.depths > 0]).mean())
    network.head.bias = nn.Parameter(torch.tensor([centre, 0, bias, 0]))

    def pixel_loss(network: nn.Module, batch: Tensors) -> Tensor:
        photos, depths = (tensor.flip(2) for tensor in batch) if torch.rand(()) < 0.5 else batch
        known = depths > 0
        return (loss(network(photos)[0], depths.where(known, 1).log()) * known).sum() / known.sum()

    problem = Problem(
        network, *shuffled([torch.from_numpy(part) for part in train], setup.pick(8, 16, 32)), pixel_loss
    )
    epochs = setup.pick(1, 12, 2400)
    # The shorter the run, the larger the steps that the head needs to climb from −30.
    rate = min(0.06, 1.5 / math.sqrt(epochs * problem.steps))
    optimiser = partial(ConvolutionMuon, learning_rate=rate, filter_rate=rate)
    fit(problem, Schedule(epochs, optimiser, bfloat16_on_cpu=setup.scale != "quick"), run, stage)
    return network


@torch.no_grad()
def _opinion(network: UNet, photos: Pixels) -> NIG:
    parts = torch.from_numpy(photos).split(32)
    return NIG.from_raw(
        torch.cat([network(part.to(network.head.weight.device))[0].cpu() for part in parts]).numpy()
    )


def _entropy(opinion: NIG) -> Floats:
    """Of a normal with the epistemic variance, as a mean over each photo."""
    return np.asarray(np.log(2 * np.pi * np.e * opinion.variances()[1]).mean(axis=(1, 2)) / 2)


def _judge(opinion: NIG, test: Scenes, outdoor: NIG, method: str, panels: Sequence[Axes]) -> dict[str, float]:
    known, sigma = test.depths > 0, np.sqrt(opinion.variances()[1])
    truth = np.log(np.where(known, test.depths, np.nan))
    errors = (truth - opinion.gamma)[known]
    cutoff = np.sqrt(kept_means(errors**2, sigma[known], _SHARES))
    # Kuleshov, Fenner and Ermon (2018): how often the truth is below each quantile of N(γ, σ²).
    quantiles = np.sort(ndtr(errors / sigma[known]))
    observed = np.searchsorted(quantiles, LEVELS) / len(quantiles)
    entropies = _entropy(opinion), _entropy(outdoor)

    line = 0, truth.shape[1] // 2
    (drawn,) = panels[0].plot(opinion.gamma[line])
    colour, band = drawn.get_color(), np.minimum(sigma[line], 10)
    panels[0].fill_between(
        range(len(band)), opinion.gamma[line] - band, opinion.gamma[line] + band, color=colour, alpha=0.15
    )
    panels[0].plot(truth[line], "k:")
    panels[1].plot(_SHARES, cutoff, label=method)
    panels[2].plot(LEVELS, observed)
    for values, style in zip(entropies, ("-", "--"), strict=True):
        panels[3].hist(values, 20, density=True, histtype="step", color=colour, linestyle=style)
    return {
        "α − 1": float(np.median(opinion.alpha_minus_one)),
        "σ": float(np.median(sigma)),
        "δ1": delta1(np.exp(opinion.gamma[known]), test.depths[known]),
        "log RMSE": rmse(errors),
        "of the surest half": float(np.interp(0.5, _SHARES, cutoff)),
        "calibration error": float(np.abs(observed - LEVELS).mean()),
        "of the Student-t": student_calibration(
            errors, opinion.scale[known], opinion.degrees_of_freedom[known]
        )[1],
        "indoor entropy": float(entropies[0].mean()),
        "outdoor entropy": float(entropies[1].mean()),
        "AUROC": auroc(*entropies),
    }
