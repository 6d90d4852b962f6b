"""What follows a sentence encoder in a text classifier: a small head for each fold."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


class Standardise(nn.Module):
    """Summaries (N, F), centred and scaled like `familiar` (M, F). They join `parts` vectors of one width."""

    centre: Tensor
    scale: Tensor

    def __init__(self, familiar: Tensor, parts: int) -> None:
        super().__init__()
        self.register_buffer("centre", familiar.mean(dim=0))
        # One scale for a whole part, so that a feature which barely varies is not magnified.
        squares = (familiar - self.centre).square().view(len(familiar), parts, -1).mean((0, 2))
        self.register_buffer(
            "scale", squares.sqrt().clamp(min=1e-6).repeat_interleave(len(self.centre) // parts)
        )

    def forward(self, summary: Tensor) -> Tensor:
        return (summary - self.centre) / self.scale


class TextHeads(nn.Module):
    """The heads share out the evidence by their mean, and there is as much of it as one head has on average.

    The plain mean of their outputs would have less, and so would flag more texts than the folds did in calibration.
    """

    OUTPUTS = ("raw", "embedding")

    def __init__(self, standardise: Standardise, heads: Sequence[nn.Module]) -> None:
        super().__init__()
        self.standardise, self.heads = standardise, nn.ModuleList(heads)

    def forward(self, summary: Tensor) -> tuple[Tensor, Tensor]:
        embedding = self.standardise(summary)
        raw = torch.stack([head(embedding) for head in self.heads])
        return raw.mean(dim=0).log_softmax(dim=1) + raw.logsumexp(dim=2, keepdim=True).mean(dim=0), embedding
