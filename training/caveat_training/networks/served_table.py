"""What turns a table's trained members into the graph that is served."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from caveat.inputs.features import FURTHEST

# In standard deviations: how far a value may lie from all that training saw, inside a gap and past an end.
_GAP_MARGIN, _END_MARGIN = 0.25, 0.5
_GAPS_IN_A_COLUMN = 4
# Members that saw the same rows agree more than the truth warrants. Chosen on validation rows.
_DISAGREEMENT_WEIGHT = 4


def pool_mean(raw: Tensor) -> Tensor:
    """(members, N, outputs) to (N, outputs)."""
    return raw.mean(dim=0)


def pool_nig(raw: Tensor) -> Tensor:
    """(members, N, 4) to (N, 4): the mean, with the members' disagreement about γ as lost evidence.

    The Student-t's squared scale is β/α · (1 + 1/ν). Adding v, the weighted variance of γ, to it, all of it on the
    epistemic side, gives 1/ν′ = 1/ν + v·α/β.
    """
    mean = raw.mean(dim=0)
    gamma, _, rest = mean.split([1, 1, 2], dim=1)
    nu, alpha_minus_one, beta = softplus(mean[:, 1:].clamp(min=-30)).split(1, dim=1)
    variance = _DISAGREEMENT_WEIGHT * (raw[:, :, :1] - gamma).square().mean(dim=0)
    nu = nu / (1 + nu * variance * (1 + alpha_minus_one) / beta)
    # The inverse of softplus is ν + log(1 − e^−ν). ONNX has no expm1, and tanh keeps a small ν's digits too.
    half = torch.tanh(nu / 2)
    return torch.cat([gamma, nu + torch.log(2 * half / (1 + half) + 1e-30), rest], dim=1)


class Pooled(nn.Module):
    def __init__(self, members: nn.Module, pool: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.members, self.pool = members, pool

    def forward(self, rows: Tensor) -> Tensor:
        return self.pool(self.members(rows))


class ServedTable(nn.Module):
    """Adds `outside`, (N, 1): how deep a row's numbers lie in the gaps, or past the ends, of their columns.

    The distance to the nearest training row misses a gap in one column among many, since it is ruled by
    the others.
    """

    OUTPUTS = ("raw", "outside")
    columns: Tensor
    lows: Tensor
    highs: Tensor

    def __init__(self, network: nn.Module, train: Tensor, numbers: Sequence[int]) -> None:
        """`numbers` are the columns of `train` (M, D) that hold a number."""
        super().__init__()
        self.network = network
        spans = [(column, *span) for column in numbers for span in _empty_spans(train[:, column])]
        columns, lows, highs = torch.tensor(spans or [(0, 0.0, 0.0)]).unbind(dim=1)
        self.register_buffer("columns", columns.long())
        self.register_buffer("lows", lows.clone())
        self.register_buffer("highs", highs.clone())

    def forward(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        values = rows.index_select(1, self.columns)
        depths = torch.minimum(values - self.lows, self.highs - values).relu()
        return self.network(rows), depths.sum(dim=1, keepdim=True)


def _empty_spans(values: Tensor) -> list[tuple[float, float]]:
    seen = values.unique()
    widest = seen.diff().argsort(descending=True, stable=True)[:_GAPS_IN_A_COLUMN].tolist()
    gaps = [(float(seen[at]) + _GAP_MARGIN, float(seen[at + 1]) - _GAP_MARGIN) for at in widest]
    ends = [(-2 * FURTHEST, float(seen[0]) - _END_MARGIN), (float(seen[-1]) + _END_MARGIN, 2 * FURTHEST)]
    return [(low, high) for low, high in gaps + ends if low < high]
