import numpy as np
import onnx
import pytest
import torch
from torch import nn

from caveat_training.export import export
from caveat_training.networks.adversaries import PixelGenerator, pixel_critic
from caveat_training.networks.classifiers import NETWORKS, resnet10, resnet20
from caveat_training.networks.served import ServedStages

SHAPES = [(1, 16, 16), (3, 19, 45)]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("name", NETWORKS)
def test_every_network_takes_odd_and_oblong_images(name, shape):
    assert NETWORKS[name](shape, 7)(torch.rand(2, *shape)).shape == (2, 7)


def test_a_graph_pools_by_the_slow_kernel_only_where_a_side_is_odd():
    served = ServedStages(resnet10((3, 20, 20), 2))
    graph = onnx.load_from_string(export(served, np.zeros((2, 20, 20, 3), np.uint8), served.OUTPUTS)).graph
    pools = [node for node in graph.node if node.op_type == "AveragePool"]
    assert [onnx.helper.get_node_attr_value(node, "ceil_mode") for node in pools] == [0, 0, 1]


def test_resnet20_has_the_published_depth_and_size():
    network = resnet20((3, 32, 32), 10)
    assert sum(isinstance(m, nn.Conv2d) and m.kernel_size == (3, 3) for m in network.modules()) == 19
    assert sum(weights.numel() for weights in network.parameters()) == pytest.approx(0.27e6, rel=0.02)


@pytest.mark.parametrize("shape", SHAPES)
def test_generated_images_have_the_shape_and_span_the_range_of_real_ones(shape):
    torch.manual_seed(0)
    images = PixelGenerator(shape)(8)
    assert images.shape == (8, *shape)
    assert 0 <= images.min() < 0.01
    assert 0.99 < images.max() <= 1
    assert pixel_critic(shape)(images).shape == (8,)
