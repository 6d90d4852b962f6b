import math

import pytest
import torch

from caveat.bundle.manifest import Target
from caveat_training.losses.depth import DepthLoss, scale_invariant_error, slope_error
from caveat_training.losses.nig import NIGLoss

LOSS = DepthLoss(Target(name="depth", mean=1, scale=0.5), NIGLoss(), accuracy_weight=20)


def test_an_error_of_scale_counts_half_and_has_no_slope():
    valid, offset = torch.ones(1, 4, 4, dtype=torch.bool), torch.full((1, 4, 4), 0.2)
    assert scale_invariant_error(offset, valid).item() == pytest.approx(0.2 / math.sqrt(2), rel=1e-3)
    assert slope_error(offset, valid).item() == 0
    assert slope_error(0.1 * torch.arange(4.0).expand(1, 4, 4), valid).item() == pytest.approx(0.2)


def test_holes_teach_nothing_even_where_a_whole_map_is_one():
    torch.manual_seed(0)
    raw, depths = torch.randn(2, 4, 12, 12, requires_grad=True), 1 + torch.rand(2, 24, 24)
    depths[0, :, :12] = depths[1] = 0
    LOSS(raw, depths).sum().backward()
    assert not raw.grad[0, :, :, :6].any()
    assert not raw.grad[1].any()
    assert raw.grad[0, :, :, 6:].all()


def test_the_validation_figure_is_in_log_metres():
    depths = torch.full((1, 4, 4), math.e * 1.1)
    assert LOSS.log_error(torch.zeros(1, 4, 4, 4), depths).item() == pytest.approx(math.log(1.1), rel=1e-4)
