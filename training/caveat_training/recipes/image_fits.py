"""The two stages of training an image or text classifier."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from caveat.progress import say
from caveat_training.fit.run import Run
from caveat_training.fit.trainer import Problem, Tensors, fit
from caveat_training.fit.wenn import fit_wenn
from caveat_training.losses.dirichlet import OUTLIER_WEIGHT, Objective
from caveat_training.losses.distillation import belief_gap, feature_gap
from caveat_training.networks.classifiers import Pupil, StagedClassifier
from caveat_training.recipes.image_plans import Rows, Training

_WGAN_BATCH = 64
_BELIEF_WEIGHT = 1.0
_FEATURE_WEIGHT = 4.0


@dataclass(frozen=True)
class Taught:
    """What a teacher made of each row of the images."""

    raw: Tensor
    features: Tensor


def fit_enn(
    plan: Training,
    rows: Rows,
    objective: Objective,
    run: Run,
    taught: Taught | None = None,
    stage: str = "training",
) -> None:
    labels, train, validation, outliers = _on_device(rows, run)
    steps = math.ceil(len(train) / plan.batch_size)
    trained = plan.network
    if taught is not None:
        assert isinstance(trained, StagedClassifier)
        trained = Pupil(trained, taught.features.shape[1])

    def batches() -> Iterator[Tensors]:
        for real in train[torch.randperm(len(train), device=run.device)].tensor_split(steps):
            both = torch.cat([real, _draw(outliers, math.ceil(len(real) / 2))]) if len(outliers) else real
            yield plan.inputs(both, True), labels[real], both

    def loss(network: nn.Module, batch: Tensors) -> Tensor:
        inputs, truths, both = batch
        if isinstance(network, Pupil) and taught is not None:
            raw, guessed = network.recite(inputs)
            total = _BELIEF_WEIGHT * belief_gap(raw, taught.raw[both]).mean()
            total = total + _FEATURE_WEIGHT * feature_gap(guessed, taught.features[both]).mean()
        else:
            raw, total = network(inputs), inputs.new_zeros(())
        total = total + objective.loss(raw[: len(truths)], truths).mean()
        if len(outliers):
            total = total - OUTLIER_WEIGHT * objective.reward(raw[len(truths) :]).mean()
        return total

    def validate(network: nn.Module) -> float:
        """The Brier score: a few confident mistakes rule the loss itself, long before accuracy peaks."""
        total = 0.0
        for some in validation.split(plan.batch_size):
            with run.mixed_precision(plan.schedule.bfloat16_on_cpu):
                raw = network(plan.inputs(some, False))
            truth = nn.functional.one_hot(labels[some], raw.shape[1])
            total += (objective.probabilities(raw) - truth).square().sum().item()
        return total / len(validation)

    fit(Problem(trained, batches, steps, loss, validate), plan.schedule, run, stage)


def fit_wgan(plan: Training, rows: Rows, objective: Objective, run: Run) -> None:
    """Short beside the first stage, so a resumed run repeats it whole."""
    labels, train, _, outliers = _on_device(rows, run)

    def draw() -> tuple[Tensor, Tensor]:
        some = _draw(train, _WGAN_BATCH)
        return plan.inputs(some, True), labels[some]

    def draw_outliers() -> Tensor:
        return plan.inputs(_draw(outliers, _WGAN_BATCH // 2), True)

    run.reseed("wgan")
    generator, critic = (network.to(run.device) for network in plan.adversaries())
    settings = replace(plan.wenn, mixed_precision=run.has_bfloat16(plan.schedule.bfloat16_on_cpu))
    given = draw_outliers if len(outliers) else None
    history = fit_wenn(plan.network, generator, critic, draw, settings, objective, draw_outliers=given)
    late = history[-math.ceil(len(history) / 10) :]
    say(
        f"WGAN stage: vacuity ends at {np.mean([step.real_vacuity for step in late]):.2f} on real examples "
        f"and {np.mean([step.generated_vacuity for step in late]):.2f} on generated ones"
    )


def _on_device(rows: Rows, run: Run) -> list[Tensor]:
    parts = (rows.labels, rows.train, rows.validation, rows.outliers)
    return [torch.from_numpy(part).to(run.device) for part in parts]


def _draw(rows: Tensor, count: int) -> Tensor:
    return rows[torch.randint(len(rows), (count,), device=rows.device)]
