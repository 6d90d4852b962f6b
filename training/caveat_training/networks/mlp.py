"""Perceptrons for tables: the papers' plain one, and the small ensemble that is the default."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

_RAMPS_IN_A_COLUMN = 32
_RAMPS = 256


def plain_mlp(inputs: int, outputs: int, widths: Sequence[int]) -> nn.Sequential:
    """The papers' network: ReLU layers of these widths, and a last `Linear`."""
    layers = nn.Sequential()
    for before, after in pairwise([inputs, *widths]):
        layers.extend([nn.Linear(before, after), nn.ReLU()])
    return layers.append(nn.Linear(widths[-1], outputs))


class Ramps(nn.Module):
    """(N, D) standardised columns to (N, `width`): each softly clipped, and as ramps between its quantiles.

    The ramps are the piecewise-linear encoding of Gorishniy, Rubachev and Babenko (2022). They let a small
    network follow steps and skewed columns, as trees do. They also let it overfit, so each column's start
    faint, and have a gain that training turns up or down.
    """

    FIRST_GAIN = 0.03
    columns: Tensor
    slopes: Tensor
    offsets: Tensor
    means: Tensor

    def __init__(self, train: Tensor) -> None:
        super().__init__()
        ranked = train.sort(dim=0).values
        varied = ((ranked.diff(dim=0) > 0).sum(dim=0) > 1).nonzero()[:, 0].tolist()
        each = min(_RAMPS_IN_A_COLUMN, max(4, _RAMPS // max(1, len(varied))))
        quantiles = ranked[torch.linspace(0, len(ranked) - 1, each + 1).long()]
        spans = [
            (column, low, high)
            for column in varied
            for low, high in pairwise(quantiles[:, column].unique().tolist())
            if high - low > 1e-4  # A steeper ramp would follow float32's rounding.
        ]
        # ONNX Runtime does not take every operator on an empty tensor.
        columns, lows, highs = torch.tensor(spans or [(0, -1.0, 1.0)]).unbind(dim=1)
        self.register_buffer("columns", columns.long())
        self.register_buffer("slopes", 2 / (highs - lows))
        self.register_buffer("offsets", -1 - lows * self.slopes)
        self.register_buffer("means", self._ramps(quantiles).mean(dim=0))
        self.log_gains = nn.Parameter(torch.zeros(train.shape[1]))
        self.width = train.shape[1] + len(columns)

    def forward(self, rows: Tensor) -> Tensor:
        gains = self.FIRST_GAIN * self.log_gains.exp()[self.columns]
        clipped = 4 * torch.tanh(rows / 4)
        return torch.cat([clipped, (self._ramps(rows) - self.means) * gains], dim=1)

    def _ramps(self, rows: Tensor) -> Tensor:
        return (rows.index_select(1, self.columns) * self.slopes + self.offsets).clamp(-1, 1)


class Ensemble(nn.Module):
    """(N, D) to (members, N, outputs): perceptrons that start apart and run as one batched product."""

    def __init__(
        self, train: Tensor, outputs: int, members: int = 4, width: int = 64, depth: int = 3
    ) -> None:
        super().__init__()
        self.encoding = Ramps(train)
        columns = train.shape[1]
        first = torch.zeros(members, self.encoding.width, width)
        first[:, :columns].normal_(std=columns**-0.5)
        self.first = nn.Parameter(first)
        self.hidden = nn.ParameterList(
            torch.randn(members, width, width) / width**0.5 for _ in range(depth - 1)
        )
        self.last = nn.Parameter(torch.zeros(members, width, outputs))
        self.biases = nn.ParameterList(torch.zeros(members, 1, size) for size in [*[width] * depth, outputs])

    def forward(self, rows: Tensor) -> Tensor:
        first_bias, *biases = self.biases
        layer: Tensor = self.encoding(rows).expand(len(self.first), -1, -1).bmm(self.first) + first_bias
        for weights, bias in zip([*self.hidden, self.last], biases, strict=True):
            layer = silu(layer).bmm(weights) + bias
        return layer
