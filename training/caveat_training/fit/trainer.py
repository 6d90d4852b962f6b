"""The one training loop. A task hands it a network, batches, a loss and a validation figure."""

import copy
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from caveat.errors import CaveatError
from caveat.progress import progress
from caveat_training.fit.run import Run

Tensors = Sequence[Tensor]


@dataclass(frozen=True)
class Problem:
    network: nn.Module
    batches: Callable[[], Iterable[Tensors]]
    """One epoch. Its randomness must come from torch's own generator, which the trainer seeds."""
    steps: int
    """How many batches an epoch has."""
    loss: Callable[[nn.Module, Tensors], Tensor]
    """Of one batch, which is on the run's device. The trainer takes the mean."""
    validate: Callable[[nn.Module], float] | None = None
    """Lower is better. Runs in eval mode with no gradients. With none, the last weights are kept."""


@dataclass(frozen=True)
class Schedule:
    epochs: int
    optimiser: Callable[[nn.Module], torch.optim.Optimizer]
    warm_up: float = 0.05
    """The share of the steps over which the learning rate rises."""
    decay: float = 0.95
    """The last share of the steps, over which it falls in a line to zero."""
    peak: float = 1.0
    """The factor on the learning rate between the two."""
    patience: int | None = None
    """Stop after this many epochs with no better validation figure."""
    averaging: float = 0.0
    """The decay, at each step, of a moving average of the weights that is validated and kept in their place."""
    clip_norm: float | None = None
    bfloat16_on_cpu: bool = False
    """Pays for convolutions and transformers, but not for small networks. A GPU always takes it."""

    def rate(self, done: float) -> float:
        """The factor on the learning rate when a share `done` of the steps is over."""
        return self.peak * min(
            1.0, done / self.warm_up if self.warm_up else 1, (1 - done) / self.decay if self.decay else 1
        )


def adamw(learning_rate: float, weight_decay: float = 0.0) -> Callable[[nn.Module], torch.optim.Optimizer]:
    def make(network: nn.Module) -> torch.optim.Optimizer:
        trained = [weights for weights in network.parameters() if weights.requires_grad]
        groups = [
            {"params": [weights for weights in trained if weights.ndim > 1], "weight_decay": weight_decay},
            {"params": [weights for weights in trained if weights.ndim <= 1], "weight_decay": 0.0},
        ]
        return torch.optim.AdamW(groups, learning_rate, fused=True)

    return make


def shuffled(tensors: Tensors, size: int) -> tuple[Callable[[], Iterator[Tensors]], int]:
    """`Problem.batches` and `Problem.steps` for tensors in memory, in near-equal batches of at most `size`."""
    steps = math.ceil(len(tensors[0]) / size)

    def batches() -> Iterator[Tensors]:
        for rows in torch.randperm(len(tensors[0])).tensor_split(steps):
            yield [tensor[rows] for tensor in tensors]

    return batches, steps


def fit(problem: Problem, schedule: Schedule, run: Run, stage: str = "training") -> list[dict[str, float]]:
    """Train the network in place, and leave it in eval mode with its best weights. Returns each epoch's figures.

    A stage that a checkpoint shows as finished is loaded and not run again.
    """
    trainer = _Trainer(problem, schedule, run)
    if saved := run.load(stage):
        trainer.restore(saved)
    total, done = schedule.epochs * problem.steps, len(trainer.history) * problem.steps
    with progress(stage, total, initial=done, disable=run.quiet) as bar:
        while not trainer.finished():
            run.reseed(stage, len(trainer.history))
            figures = trainer.epoch(bar.update)
            bar.set_postfix(figures, refresh=False)
            if trainer.finished() or run.checkpoint_due():
                run.save(stage, trainer.state())
        if len(trainer.history) < schedule.epochs:
            bar.set_postfix_str("stopped early: no longer improving", refresh=False)
    problem.network.load_state_dict(trainer.best or trainer.judged.state_dict())
    problem.network.eval()
    return trainer.history


class _Trainer:
    def __init__(self, problem: Problem, schedule: Schedule, run: Run) -> None:
        self.problem, self.schedule, self.run = problem, schedule, run
        self.network = problem.network.to(run.device)
        self.judged = copy.deepcopy(self.network) if schedule.averaging else self.network
        self.optimiser = schedule.optimiser(self.network)
        self.peak_rates = [group["lr"] for group in self.optimiser.param_groups]
        self.history: list[dict[str, float]] = []
        self.best: dict[str, Tensor] = {}
        self.best_epoch = 0

    def finished(self) -> bool:
        epochs, patience = len(self.history), self.schedule.patience
        stalled = bool(self.best) and patience is not None and epochs - 1 - self.best_epoch >= patience
        return stalled or epochs >= self.schedule.epochs

    def epoch(self, on_step: Callable[[], object]) -> dict[str, float]:
        self.network.train()
        pairs = _float_state(self.judged), _float_state(self.network)
        total = torch.zeros((), device=self.run.device)
        for step, batch in enumerate(self.problem.batches(), len(self.history) * self.problem.steps):
            total += self._step(step, batch)
            if self.schedule.averaging:
                # A short memory at first, or the random start would linger in the average.
                get_ema_multi_avg_fn(min(self.schedule.averaging, (1 + step) / (10 + step)))(*pairs, step)
            on_step()
        figures = {"loss": total.item() / self.problem.steps}
        if not math.isfinite(figures["loss"]):
            raise CaveatError(
                f"training diverged in epoch {len(self.history) + 1}: the loss is not finite; "
                "try another --seed, or smaller weights for the regularisers"
            )
        if self.problem.validate is not None:
            with torch.no_grad():
                figures["validation"] = figure = self.problem.validate(self.judged.eval())
            if figure < (self.history[self.best_epoch]["validation"] if self.best else math.inf):
                self.best, self.best_epoch = copy.deepcopy(self.judged.state_dict()), len(self.history)
        self.history.append(figures)
        return figures

    def _step(self, step: int, batch: Tensors) -> Tensor:
        rate = self.schedule.rate((step + 0.5) / (self.schedule.epochs * self.problem.steps))
        for group, peak in zip(self.optimiser.param_groups, self.peak_rates, strict=True):
            group["lr"] = peak * rate
        with self.run.mixed_precision(self.schedule.bfloat16_on_cpu):
            loss = self.problem.loss(self.network, [tensor.to(self.run.device) for tensor in batch]).mean()
        self.optimiser.zero_grad()
        loss.backward()
        if self.schedule.clip_norm:
            nn.utils.clip_grad_norm_(self.network.parameters(), self.schedule.clip_norm, foreach=True)
        self.optimiser.step()
        return loss.detach()

    def state(self) -> dict[str, Any]:
        return {
            "network": self.network.state_dict(),
            "judged": self.judged.state_dict(),
            "optimiser": self.optimiser.state_dict(),
            "history": self.history,
            "best": self.best,
            "best_epoch": self.best_epoch,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.network.load_state_dict(state["network"])
        self.judged.load_state_dict(state["judged"])
        self.optimiser.load_state_dict(state["optimiser"])
        self.history, self.best, self.best_epoch = state["history"], state["best"], state["best_epoch"]


def _float_state(network: nn.Module) -> list[Tensor]:
    return [tensor for tensor in network.state_dict().values() if tensor.is_floating_point()]
