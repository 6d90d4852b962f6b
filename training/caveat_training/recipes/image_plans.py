"""The two ways to an image classifier: a small network from scratch, or a head on a pretrained backbone."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from caveat.arrays import Array, Integers, Pixels
from caveat.calibration.fit_ood import Mahalanobis, PartRecipe, Vacuity
from caveat_training.export import chain, export
from caveat_training.fit.augment import jitter
from caveat_training.fit.muon import ConvolutionMuon
from caveat_training.fit.run import Run
from caveat_training.fit.trainer import Schedule, adamw
from caveat_training.fit.wenn import WennSettings
from caveat_training.networks.adversaries import (
    FeatureGenerator,
    PixelGenerator,
    feature_critic,
    pixel_critic,
)
from caveat_training.networks.classifiers import NETWORKS, as_pixels
from caveat_training.networks.layout import use_channels_last
from caveat_training.networks.served import ServedHead, ServedStages
from caveat_training.recipes.image_features import Extractor
from caveat_training.recipes.start import GENTLE, Start

# Familiar photos vary much in texture, so at full weight its distance hides an odd subject. Chosen on CIFAR-10's
# validation images against turned, shuffled, inverted, blurred and grainy copies of them.
_COLOUR_WEIGHT = 0.1
_MOST_EPOCHS = 40
_ENOUGH_STEPS = 8000
_MOST_BYTES_ON_GPU = 2**31


@dataclass(frozen=True)
class Rows:
    """Which of the images do what in training. The outliers come after the labelled ones."""

    classes: int
    labels: Integers
    train: Integers
    validation: Integers
    outliers: Integers

    @property
    def used(self) -> Integers:
        return np.concatenate([self.train, self.validation, self.outliers])


@dataclass(frozen=True)
class Training:
    network: nn.Module
    """The part that is trained."""
    inputs: Callable[[Tensor, bool], Tensor]
    """Its inputs for some rows of the images, and whether they are for training. All on the run's device."""
    batch_size: int
    schedule: Schedule
    adversaries: Callable[[], tuple[nn.Module, nn.Module]]
    """A new generator and critic."""
    wenn: WennSettings


@dataclass(frozen=True)
class Plan(Training):
    graph: Callable[[], bytes]
    """Exports the model as it then is."""
    ood_parts: Sequence[PartRecipe]
    familiar_examples: int
    known_outputs: Callable[[int], dict[str, Array] | None] = lambda _: None
    """The graph's outputs for a row, where they are known without running it."""


def from_scratch(
    name: str,
    pixels: Pixels,
    rows: Rows,
    epochs: int | None,
    flip: bool,
    run: Run,
    start: Start | None = None,
) -> Plan:
    _, height, width, channels = pixels.shape
    shape = (channels, height, width)
    run.reseed("start")
    network = NETWORKS[name](shape, rows.classes)
    if start:
        sample = as_pixels(torch.from_numpy(pixels[np.random.default_rng(0).permutation(rows.train)[:256]]))
        start.load(network, "classifier.", "head", sample)
    use_channels_last(network)
    count = len(rows.train)
    epochs = epochs or min(_MOST_EPOCHS, max(10, 600_000 // count))
    # A long run takes larger batches, which a GPU gets through in the same time.
    batch_size = max(_batch_size(count), min(512, count // 16, epochs * count // _ENOUGH_STEPS))
    steps = epochs * math.ceil(count / batch_size)
    # A longer run has time for smaller steps.
    rate = min(0.08, 2 / math.sqrt(steps))
    # Real outliers leave the WGAN stage little to teach, and its steps cost accuracy.
    longest, wgan_rate = (200, 1e-4) if len(rows.outliers) else (500, 3e-4)
    resident = run.device.type == "cuda" and pixels.nbytes <= _MOST_BYTES_ON_GPU
    on_gpu = torch.tensor(pixels, device=run.device) if resident else None

    def inputs(some: Tensor, training: bool) -> Tensor:
        images = (
            torch.from_numpy(pixels[some.cpu().numpy()]).to(run.device) if on_gpu is None else on_gpu[some]
        )
        return as_pixels(jitter(images, flip, strong=epochs > _MOST_EPOCHS) if training else images)

    def optimiser(network: nn.Module) -> torch.optim.Optimizer:
        # LeNet-5 has no BatchNorm, which Muon's step relies on.
        return adamw(2e-3, 0.05)(network) if name == "lenet5" else ConvolutionMuon(network, rate / 4, rate)

    return Plan(
        network,
        inputs,
        batch_size,
        Schedule(
            epochs,
            optimiser,
            patience=max(10, epochs // 2),
            bfloat16_on_cpu=True,
            peak=_resumed_peak(count, epochs) if start else 1,
        ),
        lambda: (PixelGenerator(shape), pixel_critic(shape)),
        WennSettings(min(longest, math.ceil(steps / 8)), classifier_rate=wgan_rate, adversary_rate=5e-4),
        lambda: export(ServedStages(network), pixels[rows.train[:4]], ServedStages.OUTPUTS),
        [Vacuity(), Mahalanobis("texture", weight=1.0 if channels == 1 else _COLOUR_WEIGHT, shrinkage=1e-4)],
        familiar_examples=10_000,
    )


def _resumed_peak(count: int, epochs: int) -> float:
    """A long run on many examples can teach again what full steps undo, and gentle ones would waste it."""
    return max(GENTLE, min(1, count / 50_000, epochs / 10))


def _batch_size(count: int) -> int:
    return min(128, max(16, count // 16))


def on_features(
    extractor: Extractor, rows: Rows, epochs: int | None, run: Run, start: Start | None = None
) -> Plan:
    summaries = extractor.features(rows.used)
    run.reseed("head")
    served = ServedHead(summaries[rows.train], rows.classes)
    if start:
        start.load(served, last=f"head.{len(served.head) - 1}")
    features = served.standardise(summaries).to(run.device)

    def graph() -> bytes:
        return chain(extractor.graph, export(served, summaries[rows.train[:4]].numpy(), served.OUTPUTS))

    extracted = set(rows.used.tolist())

    @torch.no_grad()
    def outputs(row: int) -> dict[str, Array] | None:
        if row not in extracted:
            return None
        found = served.cpu().eval()(summaries[row])
        return {name: tensor.numpy() for name, tensor in zip(served.OUTPUTS, found, strict=True)}

    return Plan(
        **vars(head_training(served.head, features, rows, epochs or _MOST_EPOCHS, start is not None)),
        graph=graph,
        ood_parts=[Vacuity(), Mahalanobis("embedding", unit_length=True, shrinkage=0.3)],
        familiar_examples=max(2048, 10 * rows.classes),
        known_outputs=outputs,
    )


def head_training(head: nn.Module, features: Tensor, rows: Rows, epochs: int, warm: bool) -> Training:
    """`features` are standardised, and on the run's device."""
    return Training(
        head,
        lambda some, _: features[some],
        _batch_size(len(rows.train)),
        Schedule(epochs, adamw(2e-3, 0.05), patience=10, peak=GENTLE if warm else 1),
        lambda: (FeatureGenerator(features[rows.train]), feature_critic(features.shape[1])),
        WennSettings(min(500, 10 * epochs), classifier_rate=1e-3),
    )
