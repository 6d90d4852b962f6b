"""Muon (Jordan and others, 2024) for a network's inner weights, with AdamW for every other parameter.

torch.optim.Muon takes matrices alone, and the trainer wants one optimiser for the whole network.
"""

from collections.abc import Callable
from itertools import compress
from typing import Any

import torch
from torch import Tensor, nn


def orthogonalise(matrices: Tensor) -> Tensor:
    """Move every singular value of `matrices` [..., rows, columns] close to 1, by Newton-Schulz iteration."""
    if matrices.shape[-2] > matrices.shape[-1]:
        return orthogonalise(matrices.mT).mT
    x: Tensor = matrices / (matrices.norm(dim=(-2, -1), keepdim=True) + 1e-12)
    for _ in range(4):
        gram = x @ x.mT
        x = 3.4445 * x + (2.0315 * gram @ gram - 4.775 * gram) @ x  # the authors' coefficients
    return x


class Muon(torch.optim.AdamW):
    """AdamW, but the groups marked `"muon": True` step along their orthogonalised Nesterov momentum.

    Those hold matrices, stacks of matrices [members, rows, columns], or a convolution's filters.
    """

    def __init__(self, groups: list[dict[str, Any]], momentum: float = 0.9, **adamw: Any) -> None:
        super().__init__(groups, **adamw)
        self._momentum = momentum
        self._marked = [group.get("muon", False) for group in groups]

    @torch.no_grad()
    def step(self, closure: Callable[[], float] | None = None) -> Any:
        for group in compress(self.param_groups, self._marked):
            for weights in group["params"]:
                gradient, weights.grad = weights.grad, None  # AdamW passes over what has no gradient.
                state = self.state[weights]
                if not state:  # AdamW expects a step when it resumes.
                    state.update(momentum=torch.zeros_like(weights), step=torch.zeros(()))
                ahead = gradient.lerp(state["momentum"].lerp_(gradient, 1 - self._momentum), self._momentum)
                direction = orthogonalise(ahead.flatten(1) if ahead.ndim == 4 else ahead)
                self._shrink(weights, group)
                weights.sub_(direction.reshape(weights.shape), alpha=group["lr"])
        return super().step(closure)

    def _shrink(self, weights: Tensor, group: dict[str, Any]) -> None:
        weights.mul_(1 - group["lr"] * group["weight_decay"])


class ConvolutionMuon(Muon):
    """For a network whose filters BatchNorm follows, which are known by having no bias.

    BatchNorm undoes a filter's scale, so in place of weight decay the filters are held at unit length, on
    average. `filter_rate` is then about the angle that one turns in a step.
    """

    def __init__(self, network: nn.Module, learning_rate: float, filter_rate: float) -> None:
        filters = [m.weight for m in network.modules() if isinstance(m, nn.Conv2d) and m.bias is None]
        rest = [p for p in network.parameters() if not any(p is weights for weights in filters)]
        groups: list[dict[str, Any]] = [
            {"params": rest},
            {"params": filters, "lr": filter_rate, "muon": True},
        ]
        super().__init__(groups, momentum=0.8, lr=learning_rate, weight_decay=0.01)

    def _shrink(self, weights: Tensor, group: dict[str, Any]) -> None:
        weights.div_(weights.norm() / len(weights) ** 0.5)
