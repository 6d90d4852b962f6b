"""What follows a sentence encoder in a text classifier: a small head for each fold."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from caveat.inputs.text_rows import embedding_output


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


class TextColumns(nn.Module):
    """Parts (N, D + T·F) inputs, each a row followed by the summaries of its T texts.

    It gives the rows, the standardised summaries (N, T·F), and for the OOD score each summary's direction (N, F).
    An empty text is at the centre of both.
    """

    def __init__(self, joined: Tensor, columns: int, flags: Sequence[int], parts: int) -> None:
        """`flags` are the columns that are 1 where each text is not empty. `joined` is from the training rows."""
        super().__init__()
        self.columns, self.flags = columns, list(flags)
        self.width = (joined.shape[1] - columns) // max(1, len(flags))
        self.outputs = tuple(map(embedding_output, range(len(flags))))
        present = [self._summary(joined, at)[joined[:, flag] > 0] for at, flag in enumerate(flags)]
        self.standardise = nn.ModuleList(Standardise(familiar, parts) for familiar in present)

    def forward(self, joined: Tensor) -> tuple[Tensor, list[Tensor], list[Tensor]]:
        standard, directions = [], []
        for at, (flag, own) in enumerate(zip(self.flags, self.standardise, strict=True)):
            assert isinstance(own, Standardise)
            summary, present = self._summary(joined, at), joined[:, flag, None]
            standard.append(own(summary) * present)
            direction, usual = (nn.functional.normalize(x / own.scale, dim=-1) for x in (summary, own.centre))
            directions.append((direction - usual) * present)
        return joined[:, : self.columns], standard, directions

    def _summary(self, joined: Tensor, at: int) -> Tensor:
        return joined[:, self.columns + at * self.width : self.columns + (at + 1) * self.width]


class Linear(nn.Module):
    """For `fit_penalised`: (N, F) to (N, outputs), where `scales` (F,) is the prior of each input's weights."""

    scales: Tensor

    def __init__(self, scales: Tensor, outputs: int) -> None:
        super().__init__()
        self.register_buffer("scales", scales[:, None])
        self.weights = nn.Parameter(torch.zeros(len(scales), outputs))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs @ (self.weights * self.scales) + 3 * self.bias


class ScoredRows(nn.Module):
    """What comes before a table's networks: each row, followed by what a linear `head` makes of its texts."""

    def __init__(self, texts: TextColumns, head: Linear | None, scale: Tensor) -> None:
        """With no head, the texts count only for the OOD score. Its scores are divided by `scale`."""
        super().__init__()
        self.texts, self.head = texts, head
        self.register_buffer("scale", scale)
        self.outputs = ("scored", *texts.outputs)

    def forward(self, joined: Tensor) -> tuple[Tensor, ...]:
        rows, standard, directions = self.texts(joined)
        scores = [self.head(torch.cat(standard, dim=1)) / self.scale] if self.head else []
        return torch.cat([rows, *scores], dim=1), *directions
