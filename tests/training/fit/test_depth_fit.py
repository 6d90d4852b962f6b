import pytest
import torch

from caveat_training.fit.depth import fit_depth
from caveat_training.fit.depth_views import Frames
from caveat_training.fit.run import Run
from caveat_training.losses.nig import NIGLoss
from caveat_training.networks.depth import DepthNetwork
from caveat_training.networks.pretrained import Pretrained
from caveat_training.networks.unet import UNet
from tests import rooms, tiny


def test_the_u_net_learns_from_the_evidential_loss_alone():
    torch.manual_seed(0)
    train, validation = (Frames(tiny.examples("depth", n, seed=n), (16, 32)) for n in (80, 20))
    history = fit_depth(UNet(width=4), train, validation, NIGLoss(), 4, Run(quiet=True))
    assert history[-1]["validation"] < 0.85 * history[0]["validation"]


def test_a_resumed_run_tunes_the_last_blocks_exactly_as_an_unbroken_one(tmp_path):
    backbone = rooms.write_backbone(tmp_path / "backbone")
    frames = Frames(tiny.examples("depth", 4), (28, 28))

    def trained(run=None):
        torch.manual_seed(0)
        network = DepthNetwork(Pretrained(backbone, (28, 28)))
        if run:
            fit_depth(network, frames, frames, NIGLoss(), 3, run)
        return network.state_dict()

    class Killed(Run):
        def checkpoint_due(self):
            return True

        def save(self, stage, state):
            super().save(stage, state)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        trained(Killed(folder=tmp_path, quiet=True))
    start, unbroken, resumed = trained(), trained(Run(quiet=True)), trained(Run(folder=tmp_path, quiet=True))
    torch.testing.assert_close(resumed, unbroken, atol=0, rtol=0)
    moved = [name for name in start if name.startswith("backbone") and not start[name].equal(resumed[name])]
    assert moved
    assert all(".1." in name for name in moved)
