"""The networks of one image set. Each is trained once and kept under `--out`, for every experiment on it."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from torch import Tensor, nn
from torch.nn import functional

from caveat.progress import say, warn
from caveat_training.fit.muon import ConvolutionMuon
from caveat_training.fit.trainer import Problem, Schedule, adamw, fit
from caveat_training.fit.wenn import WennSettings, fit_wenn
from caveat_training.losses.dirichlet import BELIEF, SQUARED, Objective
from caveat_training.networks.adversaries import PixelGenerator, pixel_critic
from caveat_training.networks.classifiers import StagedClassifier, lenet5, resnet20
from caveat_training.networks.layout import use_channels_last
from caveat_training.papers.image_sets import TITLES, present
from caveat_training.papers.setup import Setup
from caveat_training.papers.wenn.baselines import BASELINES
from caveat_training.papers.wenn.corpus import DESIGNS, Corpus
from caveat_training.papers.wenn.detectors import Detector, ensemble, mc_dropout, odin
from caveat_training.papers.wenn.published import find_published, make_softmax, read_published, their_resnet20

_SNAPSHOTS = 10


@dataclass(frozen=True)
class Variant:
    """What follows "ENN" or "WENN" in a table, and how that pair is trained."""

    suffix: str
    objective: Objective
    beta: float
    replay: float


PAPER = Variant("", SQUARED, beta=0.1, replay=0.0)
OURS = Variant(" (our loss)", BELIEF, beta=0.2, replay=0.5)

_EVIDENTIAL = [f"{method}{variant.suffix}" for variant in (PAPER, OURS) for method in ("ENN", "WENN")]
FIGURE_4 = ("softmax", "MC dropout", "deep ensemble", "BBB", "BBH", "MNF", "GEN", *_EVIDENTIAL)
TABLE_1 = ("softmax", "ODIN", "GEN", "CCC", "ACET", "OE", "CCU", *_EVIDENTIAL)

# The base network's steps at the default size and at --full.
_STEPS = {
    "mnist": (900, 1500),
    "cifar5": (100, 1200),
    "fashion": (300, 1800),
    "cifar10": (200, 2400),
    "svhn": (300, 2400),
}


def studies(setup: Setup, *names: str) -> list["Study"]:
    """Those whose training images `--data` holds. With none, the first one says what is missing."""
    found = [name for name in names if present(setup, DESIGNS[name].source, "train")] or names[:1]
    opened = [Study(setup, name) for name in found]
    for name in names:
        if name not in found:
            warn(f"--data has no training images of {TITLES[DESIGNS[name].source]}: that part is left out")
    return opened


class Study:
    """LeNet-5 on "mnist", and ResNet-20 on the rest. "cifar5" is CIFAR-10's first five classes.

    One softmax network, the base, starts every method but the ensemble's other members.
    Nothing is validated or selected: every network ends with its last weights.
    """

    def __init__(self, setup: Setup, name: str) -> None:
        self.setup, self.name, run = setup, name, setup.start()
        self.title = "CIFAR-10's first five classes" if name == "cifar5" else TITLES[name]
        self.images = Corpus(setup, name, run.device)
        self._published = find_published(setup, name)
        start = "-published" if self._published else ""
        folder = setup.out / "networks" / f"{name}-{setup.scale}-{setup.seed}-{self.images.digest}{start}"
        folder.mkdir(parents=True, exist_ok=True)
        self.run = replace(run, quiet=setup.scale == "quick")
        self._store = replace(run, folder=folder)

        self._dropout = 0.5 if name == "mnist" else 0.1
        self._base_steps, self._later_steps = setup.pick(2, *_STEPS[name]), setup.pick(2, 200, 500)
        self._wgan_iterations = setup.pick(2, 200, 1200)
        self.batch = setup.pick(8, 32, 256)
        """After the base network, whose batches are twice as large."""

    def detectors(self, methods: Sequence[str]) -> dict[str, Detector]:
        lacking = [name for name in methods if name in BASELINES and BASELINES[name].needs_outliers]
        if lacking and not self.images.outlier_digest:
            warn(f"--data has no outliers/, so {' and '.join(lacking)} are left out")
            methods = [method for method in methods if method not in lacking]
        found = {method: self._detector(method) for method in methods}
        self.run.reseed("dropout")
        return found

    def _detector(self, method: str) -> Detector:
        device = self.run.device
        if method in BASELINES:
            return self._baseline(method)
        if method in _EVIDENTIAL:
            variant = OURS if method.endswith(OURS.suffix) else PAPER
            if method.startswith("ENN"):
                return Detector(self.enn(variant), device, variant.objective)
            return self.snapshot(variant, self.wgan_stage(variant)["weights"][-1])
        if method == "deep ensemble":
            return Detector(
                ensemble([self.base(member) for member in range(self.setup.pick(2, 3, 3))]), device
            )
        base = self.base()
        forwards = {"ODIN": odin(base), "MC dropout": mc_dropout(base, self._dropout)}
        return Detector(base if method == "softmax" else forwards[method], device)

    def _kept(self, stage: str, train: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        if (state := self._store.load(stage)) is None:
            say(f"{self.title}: {stage}")
            self._store.save(stage, state := train())
        return state

    def base(self, member: int = 0) -> StagedClassifier:
        def train() -> dict[str, Any]:
            self.run.reseed(stage)
            network, steps = self._network(dropout=self._dropout), self._base_steps
            if self._published:
                network.load_state_dict(self.enn(PAPER).state_dict())
                make_softmax(network, *self.images.training.draw(8 * self.batch))
                steps = self._later_steps
            rate = min(0.06, 2 / steps**0.5)
            return self._fit(stage, network, functional.cross_entropy, steps, 2 * self.batch, rate / 4, rate)

        stage = f"base-{member}"
        return self._network(self._kept(stage, train), self._dropout)

    def enn(self, variant: Variant) -> StagedClassifier:
        def train() -> dict[str, Any]:
            self.run.reseed(stage)
            if self._published and variant is PAPER:
                batches = (self.images.training.draw(4 * self.batch)[0] for _ in range(10))
                return read_published(self._published, self._network(), batches)
            network, loss = self._network(self.base().state_dict()), variant.objective.loss
            return self._fit(stage, network, loss, self._later_steps, self.batch, 0.015, 0.01)

        stage = f"evidential-{variant.objective.evidence}"
        return self._network(self._kept(stage, train))

    def _baseline(self, method: str) -> Detector:
        def train() -> dict[str, Any]:
            baseline.tune(self._later_steps, self.batch, self.run, method)
            return baseline.state_dict()

        network = self._network(self.base().state_dict())
        self.run.reseed(method)
        baseline = BASELINES[method](network, self.images.training).to(self.run.device)
        stage = f"{method}-{self.images.outlier_digest}" if baseline.needs_outliers else method
        baseline.load_state_dict(self._kept(stage.lower(), train))
        self.run.reseed(method, "draws")
        return baseline.detector(self.run.device)

    def snapshot(self, variant: Variant, weights: dict[str, Tensor]) -> Detector:
        return Detector(self._network(weights), self.run.device, variant.objective)

    def wgan_stage(
        self, variant: Variant, network: nn.Module | None = None, name: str = "wgan"
    ) -> dict[str, Any]:
        """Algorithm 1's `history`, and the classifier's `weights` after each of some `iterations`, from 0.

        It starts from the variant's ENN, or from another `network`, which then needs a `name` to be kept under.
        """
        stage = f"{name}-{variant.objective.evidence}"
        return self._kept(stage, lambda: self._fit_wgan(network or self.enn(variant), variant))

    def _fit_wgan(self, network: nn.Module, variant: Variant) -> dict[str, Any]:
        settings = WennSettings(
            self._wgan_iterations,
            variant.beta,
            # The paper's rate of 1e-4 is for a run of about 12,000 iterations. But at more, the first steps push
            # whole classes of a published ENN to where the paper's loss has no gradient, and they stay there.
            classifier_rate=1e-4 if self._published else 3e-4,
            adversary_rate=5e-4,
            replay=variant.replay,
            mixed_precision=self.run.has_bfloat16(on_cpu=self.setup.scale != "quick"),
        )
        marks = np.unique(np.linspace(0, settings.iterations, _SNAPSHOTS + 1).round().astype(int)).tolist()
        weights = [copy.deepcopy(network.state_dict())]

        def watch(iteration: int) -> None:
            if iteration + 1 in marks:
                weights.append(copy.deepcopy(network.state_dict()))

        self.run.reseed("wgan")
        data = self.images.training
        generator, critic = (make(data.shape).to(self.run.device) for make in (PixelGenerator, pixel_critic))
        history = fit_wenn(
            network, generator, critic, lambda: data.draw(self.batch), settings, variant.objective, watch
        )
        return {"history": [asdict(step) for step in history], "iterations": marks, "weights": weights}

    def _network(self, weights: dict[str, Tensor] | None = None, dropout: float = 0.0) -> StagedClassifier:
        make = their_resnet20 if self._published else lenet5 if self.name == "mnist" else resnet20
        network = make(self.images.training.shape, self.images.classes, dropout)
        use_channels_last(network.to(self.run.device))
        if weights:
            network.load_state_dict(weights)
        return network.eval()

    def _fit(
        self,
        stage: str,
        network: nn.Module,
        loss: Callable[[Tensor, Tensor], Tensor],
        steps: int,
        batch: int,
        *muon_rates: float,
    ) -> dict[str, Any]:
        def muon(network: nn.Module) -> ConvolutionMuon:
            return ConvolutionMuon(network, *muon_rates)

        problem = Problem(
            network,
            lambda: (self.images.training.draw(batch) for _ in range(steps)),
            steps,
            lambda network, batch: loss(network(batch[0]), batch[1]),
        )
        # Muon's step relies on BatchNorm, which LeNet-5 lacks, and is too long for a converged network.
        optimiser = adamw(2e-3, 0.05) if self.name == "mnist" else adamw(5e-5) if self._published else muon
        schedule = Schedule(1, optimiser, bfloat16_on_cpu=self.setup.scale != "quick")
        fit(problem, schedule, self.run, stage)
        return network.state_dict()
