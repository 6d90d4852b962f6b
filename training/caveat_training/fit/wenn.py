"""WENN's second stage: Algorithm 1 of Hu, Ou, Zhao, Cho and Chen (2021), with a WGAN-GP.

A generator learns to come ever closer to the data, and on the way the pretrained classifier learns to
give its samples no evidence. The loop is the same for pixels and for feature vectors.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from caveat.progress import progress
from caveat_training.losses.dirichlet import BELIEF, OUTLIER_WEIGHT, Objective

_PENALTY_WEIGHT = 10.0  # Gulrajani and others, 2017
_FIRST_BATCHES = 16


@dataclass(frozen=True)
class WennSettings:
    """The defaults suit a perceptron on standardised features.

    The paper has β = 0.1, n_d = 2, n_e = 1, both rates 1e-4, no replay, and batches of 256.
    """

    iterations: int = 500
    beta: float = 0.2
    critic_steps: int = 2
    """n_d"""
    classifier_steps: int = 1
    """n_e"""
    classifier_rate: float = 3e-3
    """Falls to 0 by the last iteration, so that the classifier ends settled."""
    adversary_rate: float = 2e-4
    replay: float = 0.5
    """The share of the classifier's outliers that come from earlier iterations. The paper stops early
    so that the first, far samples are not forgotten; replaying them makes the length uncritical."""
    mixed_precision: bool = False
    """Run the classifier in bfloat16."""


@dataclass(frozen=True)
class WennStep:
    """One iteration's measurements, each on one batch."""

    distance: float
    """The critic's estimate of the Wasserstein distance (eq. 12)."""
    real_vacuity: float
    generated_vacuity: float


def gradient_penalty(critic: nn.Module, real: Tensor, generated: Tensor) -> Tensor:
    """The mean of max(0, ‖∇D‖ − 1)² at random points between real and generated samples, both [N, ...].

    This is the one-sided form. With few features the two-sided one traps a critic whose slope starts
    the wrong way round, as the slope cannot pass through 0, and the distance comes out negative.
    """
    share = torch.rand(len(real), *[1] * (real.ndim - 1), device=real.device)
    between = torch.lerp(real, generated, share).requires_grad_()
    (gradient,) = torch.autograd.grad(critic(between).sum(), between, create_graph=True)
    penalty: Tensor = (gradient.flatten(1).norm(dim=1) - 1).relu().square().mean()
    return penalty


class _Replay:
    """Earlier batches: all of the first ones, then ever fewer, since the generator moves fastest at the start."""

    def __init__(self) -> None:
        self._batches: list[Tensor] = []
        self._seen = 0

    def mix(self, fresh: Tensor, share: float) -> Tensor:
        """`fresh`, with `share` of its samples replaced by earlier ones."""
        self._seen += 1
        if torch.randint(self._seen, ()) < _FIRST_BATCHES:
            self._batches.append(fresh)
        picks = torch.randint(len(self._batches), (int(share * len(fresh)),)).tolist()
        earlier = [
            self._batches[pick][row % len(self._batches[pick])][None] for row, pick in enumerate(picks)
        ]
        return torch.cat([*earlier, fresh[len(earlier) :]])


def _descend(optimiser: torch.optim.Optimizer, loss: Tensor) -> None:
    optimiser.zero_grad()
    loss.backward(inputs=optimiser.param_groups[0]["params"])
    optimiser.step()


def fit_wenn(
    classifier: nn.Module,
    generator: nn.Module,
    critic: nn.Module,
    draw: Callable[[], tuple[Tensor, Tensor]],
    settings: WennSettings,
    objective: Objective = BELIEF,
    watch: Callable[[int], None] | None = None,
    draw_outliers: Callable[[], Tensor] | None = None,
) -> list[WennStep]:
    """Tune a pretrained `classifier` in place, leave it in eval mode, and return the history.

    `draw` gives a random batch of real inputs and their labels, on the networks' device. `watch` is
    called after each iteration with its index, while the classifier is in eval mode. `draw_outliers`
    gives a batch of real examples of what to reject, which get no evidence beside the generator's samples.
    """
    trainable = [parameter for parameter in classifier.parameters() if parameter.requires_grad]
    classifier_optimiser = torch.optim.Adam(trainable, settings.classifier_rate)
    schedule = torch.optim.lr_scheduler.LinearLR(classifier_optimiser, 1, 0, settings.iterations)
    generator_optimiser, critic_optimiser = (
        torch.optim.Adam(network.parameters(), settings.adversary_rate, betas=(0.5, 0.9))
        for network in (generator, critic)
    )
    replay = _Replay()
    history = []

    def classify(inputs: Tensor) -> Tensor:
        with torch.autocast(inputs.device.type, torch.bfloat16, enabled=settings.mixed_precision):
            raw: Tensor = classifier(inputs)
        return raw

    classifier.eval()
    bar = progress("WGAN stage", settings.iterations, delay=2)
    for iteration in range(settings.iterations):
        for _ in range(settings.critic_steps):  # lines 2 to 6
            real = draw()[0]
            with torch.no_grad():
                generated = generator(len(real))
            distance = critic(real).mean() - critic(generated).mean()
            _descend(critic_optimiser, _PENALTY_WEIGHT * gradient_penalty(critic, real, generated) - distance)

        generated = generator(len(real))  # line 7
        vacuity = objective.vacuity(classify(generated)).mean()
        _descend(generator_optimiser, -critic(generated).mean() - settings.beta * vacuity)

        _train_with_fixed_statistics(classifier)
        for _ in range(settings.classifier_steps):  # lines 8 to 12, as one step on eq. 10
            real, labels = draw()
            with torch.no_grad():
                outliers = replay.mix(generator(len(real)), settings.replay)
            given = draw_outliers() if draw_outliers else real[:0]
            raw = classify(torch.cat([real, outliers, given]))
            on_real, on_outliers, on_given = raw.split([len(real), len(outliers), len(given)])
            loss = (
                objective.loss(on_real, labels).mean() - settings.beta * objective.reward(on_outliers).mean()
            )
            if len(given):
                loss = loss - OUTLIER_WEIGHT * objective.reward(on_given).mean()
            _descend(classifier_optimiser, loss)
        schedule.step()
        classifier.eval()

        history.append(WennStep(distance.item(), objective.vacuity(on_real).mean().item(), vacuity.item()))
        if watch:
            watch(iteration)
        bar.update()
    bar.close()
    return history


def _train_with_fixed_statistics(classifier: nn.Module) -> None:
    """Dropout on, BatchNorm as it is served: generated samples must not enter its statistics."""
    for module in classifier.modules():
        module.training = not isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d)
