"""Muon (Jordan and others, 2024) for the hidden layers of a table's ensemble, with AdamW for the rest."""

from typing import Any

from caveat_training.fit.muon import Muon
from caveat_training.networks.mlp import Ensemble


class EnsembleMuon(Muon):
    def __init__(self, network: Ensemble, rate: float, hidden_rate: float, weight_decay: float) -> None:
        groups: list[dict[str, Any]] = [
            {"params": [network.first, network.last]},
            {"params": list(network.biases), "weight_decay": 0.0},
            {"params": list(network.hidden), "lr": hidden_rate, "muon": True},
        ]
        super().__init__(groups, lr=rate, betas=(0.9, 0.95), weight_decay=weight_decay, fused=True)
