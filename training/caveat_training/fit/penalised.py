"""Small models with a Gaussian prior on every weight, and which of their inputs cross-validation supports."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from caveat.arrays import Integers
from caveat.datasets.splits import Split

Model = TypeVar("Model", bound=nn.Module)
Scales = Mapping[str, float]
"""The prior's standard deviation for the weights of each group of inputs. A group that is left out is not used."""

_ITERATIONS, _CHUNK = 80, 8192
_FACTOR, _MOST_STEPS = 2.0, 4
# An input is kept if it lowers the summed loss by this much, which makes the held-out truths 20 times as likely.
_LEAST_GAIN = 3.0


@dataclass(frozen=True)
class Trial(Generic[Model]):
    scales: Scales
    models: list[Model]
    """One for each fold."""
    losses: Tensor
    """Of each row, under the fold that did not see it."""

    def mean_model(self) -> Model:
        mean = copy.deepcopy(self.models[0])
        for name, weights in mean.named_parameters():
            weights.data = torch.stack([model.get_parameter(name) for model in self.models]).mean(dim=0)
        return mean


def fit_penalised(model: nn.Module, loss: Callable[..., Tensor], columns: Sequence[Tensor]) -> None:
    """Minimises the sum of `loss(*columns)` and half the squared weights. The model scales its weights itself."""
    optimiser = torch.optim.LBFGS(
        model.parameters(),
        max_iter=_ITERATIONS,
        history_size=10,
        tolerance_change=1e-3,
        line_search_fn="strong_wolfe",
    )

    def total() -> float:
        optimiser.zero_grad()
        value = torch.stack([weights.square().sum() for weights in model.parameters()]).sum() / 2
        torch.autograd.backward(value)
        found = value.item()
        for chunk in zip(*(column.split(_CHUNK) for column in columns), strict=True):
            torch.autograd.backward(value := loss(*chunk).sum())
            found += value.item()
        return found

    optimiser.step(total)
    model.requires_grad_(False).eval()


def seen_by(fold: Split) -> Integers:
    """These models do not stop early, so they train on the validation rows too."""
    return np.concatenate([fold.train, fold.validation])


def simplest_supported(
    trial: Callable[[Scales], Trial[Model]], first: Scales, further: Scales
) -> Trial[Model]:
    """Adds each of `further` in turn, at the best scale near its own, and keeps it only if the loss clearly falls."""
    kept = trial(first)
    for name, scale in further.items():
        best = trial({**kept.scales, name: scale})
        for factor in (_FACTOR, 1 / _FACTOR):
            for _ in range(_MOST_STEPS):
                tried = trial({**best.scales, name: best.scales[name] * factor})
                if not tried.losses.mean() < best.losses.mean() - 1e-4:
                    break
                best = tried
            if best.scales[name] != scale:
                break
        if (kept.losses - best.losses).sum() > _LEAST_GAIN:
            kept = best
    return kept
