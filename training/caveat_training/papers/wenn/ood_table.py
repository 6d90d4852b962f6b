"""WENN, Table 1: ResNet-20's AUROC against other image sets and noise, on the data that we have."""

import torch
from torch import Tensor, nn

from caveat.tasks.figures.metrics import auroc
from caveat_training.papers.setup import Setup, Table
from caveat_training.papers.wenn.corpus import NOISE
from caveat_training.papers.wenn.detectors import Detector
from caveat_training.papers.wenn.separation import scores
from caveat_training.papers.wenn.study import PAPER, TABLE_1, Study, studies

_BATCHWISE = "WENN (batch statistics)"
_COLUMNS = ("MSP", "ENN", "GEN", "CCC", "ODIN", "ACET", "OE", "CCU", "WENN: entropy", "WENN: vacuity")
# The paper's Table 1.
_QUOTED = {
    "fashion": {
        "MNIST": (96.9, 90.1, 96.2, 99.9, 99.2, 95.6, 92.0, 96.2, 100.0, 100.0),
        "notMNIST": (87.5, 87.8, 93.6, 96.4, 90.2, 92.4, 93.0, 96.7, 99.9, 100.0),
        NOISE: (93.0, 91.6, 96.9, 95.4, 94.9, 100.0, 99.3, 100.0, 99.9, 100.0),
    },
    "cifar10": {
        "CIFAR-100": (86.3, 75.0, 84.0, 84.0, 87.1, 85.2, 86.0, 92.5, 98.6, 99.5),
        "SVHN": (88.9, 78.6, 85.4, 80.5, 85.1, 89.6, 92.1, 98.9, 100.0, 100.0),
        "LSUN": (88.8, 64.4, 98.0, 99.7, 92.8, 89.1, 92.7, 98.6, 100.0, 100.0),
        NOISE: (93.8, 84.6, 82.4, 82.4, 99.3, 100.0, 100.0, 100.0, 100.0, 100.0),
    },
    "svhn": {
        "CIFAR-10": (95.2, 52.9, 50.2, 98.6, 95.8, 96.3, 100.0, 100.0, 99.3, 100.0),
        "CIFAR-100": (94.9, 51.8, 51.0, 98.2, 95.3, 95.6, 100.0, 100.0, 99.3, 100.0),
        "LSUN": (94.9, 55.5, 53.9, 100.0, 95.6, 97.0, 100.0, 100.0, 99.8, 99.9),
        NOISE: (95.8, 53.9, 53.2, 100.0, 96.6, 100.0, 100.0, 100.0, 99.8, 100.0),
    },
}


class _Batchwise(nn.Module):
    """BatchNorm as in the authors' code: on the statistics of each batch, in training and in testing.

    A batch is all familiar or all not, so its statistics give the answer away. No service can run like this.
    """

    def __init__(self, network: nn.Module, size: int) -> None:
        super().__init__()
        self.network, self.size = network, size
        for layer in network.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.track_running_stats, layer.running_mean, layer.running_var = False, None, None

    def forward(self, pixels: Tensor) -> Tensor:
        batches = pixels.tensor_split(max(1, len(pixels) // self.size))
        return torch.cat([self.network(batch) for batch in batches])


def run(setup: Setup) -> list[Table]:
    found = studies(setup, "fashion", "cifar10", "svhn")
    tables = [_measured(study) for study in found]
    with setup.figure("ood-table", 1, len(found), height=4.5, sharey=True) as grid:
        for study, table, axes in zip(found, tables, grid[0], strict=True):
            for name in study.images.unfamiliar:
                axes.plot(*([row[key] for row in table.rows] for key in (name, "score")), "o", label=name)
            axes.set(title=study.title, xlabel="AUROC", ylim=(len(table.rows), -1))
            axes.legend(fontsize="x-small")
    return [*tables, *map(_quoted, found)]


def _measured(study: Study) -> Table:
    rows: list[dict[str, str | float]] = []
    detectors = {**study.detectors(TABLE_1), _BATCHWISE: _batchwise(study)}
    for method, detector in detectors.items():
        opinions = detector(study.images.test)
        others = {name: scores(method, detector(images)) for name, images in study.images.unfamiliar.items()}
        for score, familiar in scores(method, opinions).items():
            if not score.endswith("dissonance"):
                areas = {name: auroc(familiar, found[score]) for name, found in others.items()}
                rows.append({"score": score, "accuracy": opinions.accuracy(study.images.truth), **areas})
    rows.append(_mixed(study, detectors[_BATCHWISE]))
    return Table(f"{study.title}: AUROC, measured", rows)


def _batchwise(study: Study) -> Detector:
    network = _Batchwise(study.enn(PAPER), study.batch)
    network.load_state_dict(study.wgan_stage(PAPER, network, "wgan-batchwise")["weights"][-1])
    return Detector(network.eval(), study.run.device, PAPER.objective)


def _mixed(study: Study, detector: Detector) -> dict[str, str | float]:
    """The same network on batches that are half familiar, so that their statistics say nothing of one image."""
    areas, accuracies = {}, []
    for name, images in study.images.unfamiliar.items():
        count = min(len(images), len(study.images.test))
        opinions = detector(torch.stack([study.images.test[:count], images[:count]], dim=1).flatten(0, 1))
        vacuity = opinions.uncertainty["vacuity"]
        areas[name] = auroc(vacuity[::2], vacuity[1::2])
        accuracies.append(float((opinions.labels[::2] == study.images.truth[:count]).mean()))
    return {"score": f"{_BATCHWISE}: vacuity, mixed batches", "accuracy": accuracies[0], **areas}


def _quoted(study: Study) -> Table:
    rows: list[dict[str, str | float]] = [
        {"method": method, **{name: areas[at] / 100 for name, areas in _QUOTED[study.name].items()}}
        for at, method in enumerate(_COLUMNS)
    ]
    return Table(f"{study.title}: AUROC, quoted from the paper", rows)
