"""Muon (Jordan and others, 2024) for convolutions, with Adam for every other parameter.

torch.optim.Muon takes matrices alone, and a trainer wants one optimiser for the whole network.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn


def orthogonalise(matrix: Tensor) -> Tensor:
    """Move every singular value of `matrix` [rows, columns] close to 1, by Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    x = matrix / (matrix.norm() + 1e-12)
    for _ in range(4):
        gram = x @ x.T
        x = 3.4445 * x + (2.0315 * gram @ gram - 4.775 * gram) @ x  # the authors' coefficients
    return x


class ConvolutionMuon(torch.optim.AdamW):
    """Orthogonalised momentum for the filters that BatchNorm follows; AdamW for the rest.

    BatchNorm undoes a filter's scale, so each is held at unit length. The learning rate is then about
    the angle that it turns in a step, and weight decay is not needed. Such filters are known by having no bias.
    """

    MOMENTUM = 0.8

    def __init__(self, network: nn.Module, learning_rate: float, filter_rate: float) -> None:
        filters = [m.weight for m in network.modules() if isinstance(m, nn.Conv2d) and m.bias is None]
        rest = [p for p in network.parameters() if not any(p is weight for weight in filters)]
        groups = [{"params": rest}, {"params": filters, "lr": filter_rate}]
        super().__init__(groups, lr=learning_rate, weight_decay=0.01)

    @torch.no_grad()
    def step(self, closure: Callable[[], float] | None = None) -> Any:
        filters = self.param_groups[1]
        for weight in filters["params"]:
            gradient, weight.grad = weight.grad, None  # AdamW passes over what has no gradient
            momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
            self.state[weight].setdefault("step", torch.zeros(()))  # AdamW expects one when it resumes
            momentum.lerp_(gradient, 1 - self.MOMENTUM)
            direction = orthogonalise(gradient.lerp(momentum, self.MOMENTUM).flatten(1))
            weight.div_(weight.norm(dim=None) / len(weight) ** 0.5)
            weight.sub_(direction.reshape(weight.shape), alpha=filters["lr"])
        return super().step(closure)
