import copy

import pytest
import torch

from caveat_training.fit.muon import ConvolutionMuon, orthogonalise
from caveat_training.networks.classifiers import small_cnn


@pytest.mark.parametrize("shape", [(16, 144), (32, 9)])
def test_orthogonalising_evens_out_the_singular_values_and_keeps_their_directions(shape):
    matrix = 1e-3 * torch.randn(shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    found = left.T @ orthogonalise(matrix) @ right.T
    torch.testing.assert_close(found, torch.eye(len(found)), atol=0.35, rtol=0)


def test_a_restored_optimiser_takes_the_same_step():
    torch.manual_seed(0)
    network, pixels = small_cnn((1, 16, 16), 2), torch.rand(4, 1, 16, 16)

    def step(network, optimiser):
        optimiser.zero_grad()
        network(pixels).square().mean().backward()
        optimiser.step()

    optimiser = ConvolutionMuon(network, 0.01, 0.05)
    step(network, optimiser)
    twin = copy.deepcopy(network)
    restored = ConvolutionMuon(twin, 0.01, 0.05)
    restored.load_state_dict(copy.deepcopy(optimiser.state_dict()))
    step(network, optimiser)
    step(twin, restored)
    assert all(map(torch.equal, network.parameters(), twin.parameters()))
