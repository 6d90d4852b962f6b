"""How a depth network is trained: the pretrained one for accuracy, the U-Net on the paper's loss alone."""

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from caveat.bundle.manifest import Target
from caveat_training.fit.depth_views import Frames
from caveat_training.fit.muon import Muon
from caveat_training.fit.run import Run
from caveat_training.fit.trainer import Problem, Schedule, Tensors, adamw, fit
from caveat_training.losses.depth import DepthLoss
from caveat_training.losses.nig import NIGLoss
from caveat_training.networks.depth import DepthNetwork
from caveat_training.networks.layout import use_channels_last
from caveat_training.networks.unet import UNet

BATCH = 4
# Tuning the blocks before the last third takes twice the time, and measured no better.
_TUNED_SHARE = 1 / 3
_BACKBONE_RATE, _RATE_FALL_BY_BLOCK = 5e-5, 0.85
_ACCURACY_WEIGHT = 20.0


def depth_target(frames: Frames) -> Target:
    return Target(name="depth", unit="m", mean=frames.log_mean, scale=frames.log_deviation)


def fit_depth(
    network: DepthNetwork | UNet,
    train: Frames,
    validation: Frames,
    nig: NIGLoss,
    epochs: int,
    run: Run,
    target: Target | None = None,
    peak: float = 1,
) -> list[dict[str, float]]:
    """Trains in place, on log depth standardised by `target` or `depth_target(train)`. Returns each epoch's figures."""
    pretrained = isinstance(network, DepthNetwork)
    loss = DepthLoss(target or depth_target(train), nig, _ACCURACY_WEIGHT if pretrained else 0)
    steps = math.ceil(len(train) / BATCH)

    def batches() -> Iterator[Tensors]:
        return (train.varied(rows, run.device) for rows in torch.randperm(len(train)).tensor_split(steps))

    def validate(network: nn.Module) -> float:
        errors = []
        for rows in torch.arange(len(validation)).split(BATCH):
            photos, depths = validation.plain(rows, run.device)
            with run.mixed_precision(on_cpu=True):
                raw, _ = network(photos)
            errors.append(loss.log_error(raw, depths))
        return torch.cat(errors).mean().item()

    use_channels_last(network)
    problem = Problem(network, batches, steps, lambda net, batch: loss(net(batch[0])[0], batch[1]), validate)
    schedule = Schedule(
        epochs,
        _tuning_optimiser if pretrained else adamw(1e-3, 0.01),
        decay=0.7,
        peak=peak,
        patience=max(5, epochs // 2),
        averaging=0.998,
        clip_norm=5.0,
        bfloat16_on_cpu=True,
    )
    return fit(problem, schedule, run)


def _tuning_optimiser(network: Any) -> Muon:
    """Muon for the decoder's inner weights, which it trains in far fewer steps; AdamW for the rest."""
    decoder, blocks = list(network.decoder.parameters()), network.backbone.blocks()
    groups: list[dict[str, Any]] = [
        {
            "params": [weights for weights in decoder if _inner(weights)],
            "lr": 0.01,
            "weight_decay": 0.05,
            "muon": True,
        },
        {"params": [weights for weights in decoder if not _inner(weights)], "lr": 1e-3},
    ]
    for back in range(math.ceil(len(blocks) * _TUNED_SHARE)):
        tuned = blocks[-1 - back].requires_grad_().parameters()
        groups.append({"params": tuned, "lr": _BACKBONE_RATE * _RATE_FALL_BY_BLOCK**back})
    return Muon(groups, betas=(0.9, 0.99), weight_decay=0.01, fused=True)


def _inner(weights: Tensor) -> bool:
    """Not a bias, nor one of the narrow layers that read the photo or write the outputs."""
    return weights.ndim > 1 and min(weights.shape[:2]) > 16
