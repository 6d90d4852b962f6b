"""Muon (Jordan and others, 2024) for the hidden layers of a table's ensemble, with AdamW for the rest."""

from collections.abc import Callable
from typing import Any

import torch

from caveat_training.fit.muon import orthogonalise
from caveat_training.networks.mlp import Ensemble


class EnsembleMuon(torch.optim.AdamW):
    MOMENTUM = 0.9

    def __init__(self, network: Ensemble, rate: float, hidden_rate: float, weight_decay: float) -> None:
        groups = [
            {"params": [network.first, network.last]},
            {"params": [*network.biases, *network.encoding.parameters()], "weight_decay": 0.0},
            {"params": list(network.hidden), "lr": hidden_rate},
        ]
        super().__init__(groups, rate, betas=(0.9, 0.95), weight_decay=weight_decay, fused=True)

    @torch.no_grad()
    def step(self, closure: Callable[[], float] | None = None) -> Any:
        hidden = self.param_groups[-1]
        layers, state = hidden["params"], self.state[hidden["params"][0]]
        gradient = torch.cat([layer.grad for layer in layers])
        if not state:  # AdamW expects a step when it resumes.
            state.update(momentum=torch.zeros_like(gradient), step=torch.zeros(()))
        state["momentum"].lerp_(gradient, 1 - self.MOMENTUM)
        directions = torch.vmap(orthogonalise)(gradient.lerp(state["momentum"], self.MOMENTUM))
        for layer, direction in zip(layers, directions.chunk(len(layers)), strict=True):
            layer.mul_(1 - hidden["lr"] * hidden["weight_decay"]).sub_(direction, alpha=hidden["lr"])
            layer.grad = None  # AdamW passes over what has no gradient.
        return super().step(closure)
