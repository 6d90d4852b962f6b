import numpy as np
import pytest
import torch
from torch import nn

from caveat import CaveatError
from caveat.engine.runtime import Runtime
from caveat.inputs.batch import Layout
from caveat_training.export import check_parity, export

SAMPLE = np.random.default_rng(0).normal(size=(7, 3)).astype(np.float32)


class Small(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.norm = nn.Linear(3, 4), nn.BatchNorm1d(4)

    def forward(self, rows):
        return (self.norm(self.layer(rows)),)


@pytest.fixture(scope="module")
def exported():
    torch.manual_seed(0)
    network = Small()
    return network, export(network, SAMPLE[:2], ["raw"])


def test_the_graph_takes_any_batch_size_and_agrees_with_torch_in_eval_mode(exported):
    network, graph = exported
    found = Runtime(graph, {"input": Layout((3,), np.float32)}, "cpu", 1).run({"input": SAMPLE})["raw"]
    assert found == pytest.approx(network.eval()(torch.tensor(SAMPLE))[0].detach().numpy(), abs=1e-5)


def test_the_graph_holds_no_path_of_the_machine_that_made_it(exported):
    assert b".py" not in exported[1]


def test_the_parity_check_catches_a_graph_of_other_weights(exported):
    with pytest.raises(CaveatError, match="disagrees with torch"):
        check_parity(Small().eval(), exported[1], SAMPLE, ["raw"])
