import numpy as np
import pytest
import torch
from torch import nn

from caveat_training.fit.wenn import WennSettings, fit_wenn, gradient_penalty
from caveat_training.losses.dirichlet import BELIEF
from caveat_training.networks.adversaries import (
    FeatureGenerator,
    PixelGenerator,
    feature_critic,
    pixel_critic,
)
from caveat_training.networks.classifiers import small_cnn


@pytest.mark.parametrize(("slope", "penalty"), [((3.0, 4.0), 16), ((0.3, 0.4), 0)])
def test_the_penalty_is_the_squared_excess_of_the_critics_slope_over_one(slope, penalty):
    found = gradient_penalty(lambda x: x @ torch.tensor(slope), torch.randn(8, 2), torch.randn(8, 2))
    assert found.item() == pytest.approx(penalty)


def test_the_wgan_stage_makes_far_inputs_vacuous_and_keeps_the_accuracy():
    torch.manual_seed(0)
    labels = torch.arange(600) % 2
    points = 0.5 * torch.randn(600, 2) + torch.tensor([[-1.0, 0], [1, 0]])[labels]
    angles = torch.linspace(0, 2 * torch.pi, 24)
    far = 6 * torch.stack([angles.cos(), angles.sin()], dim=1)
    network = nn.Sequential(nn.Linear(2, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 2))
    optimiser = torch.optim.Adam(network.parameters(), 0.01)
    for _ in range(30):
        optimiser.zero_grad()
        BELIEF.loss(network(points), labels).mean().backward()
        optimiser.step()
    assert BELIEF.vacuity(network(far)).mean() < 0.05

    def draw():
        rows = torch.randint(600, (64,))
        return points[rows], labels[rows]

    history = fit_wenn(network, FeatureGenerator(points), feature_critic(2), draw, WennSettings(220))
    assert BELIEF.vacuity(network(far)).mean() > 0.8
    assert BELIEF.vacuity(network(points)).mean() < 0.2
    assert (network(points).argmax(dim=1) == labels).float().mean() > 0.96  # the best possible is 0.977
    distances = np.array([step.distance for step in history])
    assert abs(distances[-20:].mean()) < distances[10:60].mean() / 2


def test_generated_images_never_enter_the_batchnorm_statistics():
    torch.manual_seed(0)
    shape = (1, 16, 16)
    network, real = small_cnn(shape, 2), (torch.rand(4, *shape), torch.tensor([0, 1, 0, 1]))
    statistics = [buffer.clone() for buffer in network.buffers()]
    head = network.head.weight.clone()
    fit_wenn(network, PixelGenerator(shape), pixel_critic(shape), lambda: real, WennSettings(2))
    assert all(map(torch.equal, statistics, network.buffers()))
    assert not torch.equal(head, network.head.weight)
    assert not any(module.training for module in network.modules())
