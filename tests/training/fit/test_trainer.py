from dataclasses import replace

import pytest
import torch
from torch import nn

from caveat import CaveatError, DeviceError
from caveat.job import Job
from caveat_training.fit import run as run_module
from caveat_training.fit.run import Run, choose_device
from caveat_training.fit.trainer import Problem, Schedule, adamw, fit, shuffled

SCHEDULE = Schedule(12, adamw(0.1), averaging=0.5)


def line(run, validate=None):
    """y = 3x − 1, through dropout so that training draws random numbers."""
    run.reseed("network")
    x = torch.linspace(-1, 1, 256)[:, None]
    network = nn.Sequential(nn.Linear(1, 8), nn.Dropout(0.01), nn.Linear(8, 1))
    return Problem(network, *shuffled([x, 3 * x - 1], 32), lambda net, b: (net(b[0]) - b[1]) ** 2, validate)


def trained(run, schedule=SCHEDULE, validate=None):
    problem = line(run, validate)
    fit(problem, schedule, run)
    return problem.network(torch.tensor([[0.0], [1.0]])).flatten().tolist()


def test_it_learns_and_the_seed_decides_the_model():
    first, again, other = (trained(Run(seed, quiet=True)) for seed in (1, 1, 2))
    assert first == pytest.approx([-1, 2], abs=0.05)
    assert first == again != other


def test_it_stops_early_and_keeps_the_best_epoch():
    figures, seen = iter([5, 2, 3, 4, 1]), []

    def validate(network):
        seen.append(network(torch.tensor([[0.0], [1.0]])).flatten().tolist())
        return next(figures)

    assert trained(Run(quiet=True), replace(SCHEDULE, patience=2), validate) == seen[1]
    assert len(seen) == 4


def test_a_resumed_run_ends_exactly_where_an_unbroken_one_does(tmp_path, monkeypatch):
    monkeypatch.setattr(run_module, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    job, epochs = Job(tmp_path / "model", device="cpu"), []

    def interrupt_in_epoch_5(network):
        epochs.append(None)
        if len(epochs) == 5:
            raise KeyboardInterrupt
        return -len(epochs)

    with pytest.raises(KeyboardInterrupt):
        trained(Run.start(job, "data"), validate=interrupt_in_epoch_5)
    with pytest.raises(CaveatError, match="cannot resume"):
        Run.start(replace(job, resume=True), "other data")
    assert trained(Run.start(replace(job, resume=True), "data"), validate=interrupt_in_epoch_5) == trained(
        Run()
    )
    assert len(epochs) == 13


def test_a_loss_that_is_not_finite_is_an_error():
    problem = replace(line(Run()), loss=lambda network, batch: network(batch[0]) * torch.nan)
    with pytest.raises(CaveatError, match="diverged in epoch 1"):
        fit(problem, SCHEDULE, Run(quiet=True))


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
def test_cuda_without_a_gpu_stops_with_the_reason():
    with pytest.raises(DeviceError, match="CUDA is not available"):
        choose_device("cuda")
