"""The NIG loss over a depth map with holes, and two terms on γ alone that make it more accurate."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from caveat.bundle.manifest import Target
from caveat_training.losses.nig import NIGLoss


def scale_invariant_error(error: Tensor, valid: Tensor) -> Tensor:
    """[N] from [N, h, w]: Eigen, Puhrsch and Fergus (2014), eq. 4 with λ = ½, under a square root."""
    mean, square = (_mean(power, valid) for power in (error, error.square()))
    return (square - mean.square() / 2 + 1e-6).sqrt()


def slope_error(error: Tensor, valid: Tensor) -> Tensor:
    """[N] from [N, h, w]: how much the error changes between near pixels, which is large at a blurred edge."""
    total = torch.zeros(len(error), device=error.device)
    for axis in (1, 2):
        for step in (2, 8):
            if (length := error.shape[axis] - step) > 0:
                change = error.narrow(axis, step, length) - error.narrow(axis, 0, length)
                total += _mean(change.abs(), valid.narrow(axis, step, length) & valid.narrow(axis, 0, length))
    return total


@dataclass(frozen=True)
class DepthLoss:
    """The likelihood lets a network give up on hard pixels by calling them uncertain; `accuracy_weight` stops it."""

    target: Target
    nig: NIGLoss
    accuracy_weight: float = 0.0

    def __call__(self, raw: Tensor, depths: Tensor) -> Tensor:
        """[N] from raw outputs [N, 4, h, w] and `depths` [N, H, W] in metres, with 0 for no reading."""
        truth, valid = self._truth(raw, depths)
        error = raw[:, 0] - truth
        accuracy = scale_invariant_error(error, valid) + slope_error(error, valid) / 5
        return _mean(self.nig(raw, truth), valid) + self.accuracy_weight * accuracy

    def log_error(self, raw: Tensor, depths: Tensor) -> Tensor:
        """[N]: the mean absolute error of log depth, which is about AbsRel."""
        truth, valid = self._truth(raw, depths)
        return self.target.scale * _mean((raw[:, 0] - truth).abs(), valid)

    def _truth(self, raw: Tensor, depths: Tensor) -> tuple[Tensor, Tensor]:
        depths = functional.interpolate(depths[:, None], raw.shape[2:], mode="nearest-exact")[:, 0]
        valid = depths > 0
        return torch.where(valid, (depths.log() - self.target.mean) / self.target.scale, 0), valid


def _mean(values: Tensor, valid: Tensor) -> Tensor:
    return (values * valid).sum((1, 2)) / valid.sum((1, 2)).clamp(min=1)
