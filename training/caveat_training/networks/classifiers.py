"""Image classifiers that train from scratch: LeNet-5 and ResNet-20, as in the WENN paper, and a small CNN.

Each takes pixels [N, C, H, W] from 0 to 1, and gives the Dirichlet head's raw outputs [N, K].
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

Shape = tuple[int, int, int]
"""Channels, height, width."""


def as_pixels(images: Tensor) -> Tensor:
    """uint8 [N, H, W, C] to float [N, C, H, W] from 0 to 1. Memory stays channels-last, which is faster."""
    return images.permute(0, 3, 1, 2).float() / 255


class StagedClassifier(nn.Module):
    """Stages of feature maps, a summary of the last one as a vector, and a linear head."""

    def __init__(self, stages: Sequence[nn.Module], summary: nn.Module, width: int, classes: int) -> None:
        super().__init__()
        self.stages = nn.ModuleList(stages)
        self.summary = summary
        self.head = nn.Linear(width, classes)

    def trace(self, pixels: Tensor) -> tuple[Tensor, Tensor, list[Tensor]]:
        """The raw outputs [N, K], the vector that the head read [N, F], and each stage's maps."""
        maps = [pixels * 4 - 2]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        # bfloat16 has three digits, too few for logits.
        with torch.autocast(pixels.device.type, enabled=False):
            embedding = self.summary(maps[-1].float())
            return self.head(embedding), embedding, maps[1:]

    def forward(self, pixels: Tensor) -> Tensor:
        return self.trace(pixels)[0]


class Pupil(nn.Module):
    """A classifier while it learns from a teacher, with a layer that guesses the teacher's `width` features."""

    def __init__(self, classifier: StagedClassifier, width: int) -> None:
        super().__init__()
        self.classifier = classifier
        self.guess = nn.Linear(classifier.head.in_features, width)

    def recite(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """The raw outputs [N, K] and the guess [N, `width`]."""
        raw, embedding, _ = self.classifier.trace(pixels)
        return raw, self.guess(embedding)

    def forward(self, pixels: Tensor) -> Tensor:
        return self.classifier.trace(pixels)[0]


class _MeanOverPixels(nn.Module):
    def forward(self, maps: Tensor) -> Tensor:
        return maps.mean(dim=(2, 3))


class _Halve(nn.Module):
    def forward(self, maps: Tensor) -> Tensor:
        # Rounding up takes ONNX Runtime off its fast kernel, and then costs a quarter of the network's time.
        odd = any(side % 2 for side in maps.shape[2:])
        return nn.functional.avg_pool2d(maps, 2, ceil_mode=odd)


def _normalised(inputs: int, outputs: int, stride: int = 1, kernel: int = 3) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


def _layer(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    return _normalised(inputs, outputs, stride).append(nn.ReLU(inplace=True))


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        widens = inputs != outputs
        self.branch = nn.Sequential(
            _layer(inputs, outputs, 2 if widens else 1), _normalised(outputs, outputs)
        )
        self.shortcut: nn.Module = nn.Identity()
        if widens:
            self.shortcut = nn.Sequential(_Halve(), _normalised(inputs, outputs, kernel=1))

    def forward(self, maps: Tensor) -> Tensor:
        return torch.relu_(self.branch(maps) + self.shortcut(maps))


def resnet20(shape: Shape, classes: int, dropout: float = 0.0) -> StagedClassifier:
    """ResNet-20 (He, Zhang, Ren and Sun, 2016), with projections on the two shortcuts that change size."""
    stages = [_layer(shape[0], 16)]
    for inputs, width in ((16, 16), (16, 32), (32, 64)):
        stages.append(
            nn.Sequential(_Residual(inputs, width), _Residual(width, width), _Residual(width, width))
        )
    return StagedClassifier(stages, nn.Sequential(_MeanOverPixels(), nn.Dropout(dropout)), 64, classes)


def resnet10(shape: Shape, classes: int, dropout: float = 0.0) -> StagedClassifier:
    """Half as deep as ResNet-20 and wider, on smaller maps: three times the weights, in the same time."""
    stages = [
        _layer(shape[0], 32),
        nn.Sequential(_Residual(32, 48), _Residual(48, 48)),
        _Residual(48, 112),
        _Residual(112, 192),
    ]
    return StagedClassifier(stages, nn.Sequential(_MeanOverPixels(), nn.Dropout(dropout)), 192, classes)


def small_cnn(shape: Shape, classes: int, dropout: float = 0.0) -> StagedClassifier:
    """Six convolutions, at half of ResNet-20's cost. Enough for icons, glyphs and grey thumbnails."""
    stages = [
        _layer(shape[0], 32),
        nn.Sequential(_layer(32, 64, 2), _layer(64, 64)),
        nn.Sequential(_layer(64, 96, 2), _layer(96, 96)),
        _layer(96, 128, 2),
    ]
    return StagedClassifier(stages, nn.Sequential(_MeanOverPixels(), nn.Dropout(dropout)), 128, classes)


def lenet5(shape: Shape, classes: int, dropout: float = 0.0) -> StagedClassifier:
    """LeNet-5 with 20 and 50 filters and 500 hidden units, for images of 16 pixels a side or more."""
    channels, *sides = shape
    height, width = (((side - 4) // 2 - 4) // 2 for side in sides)
    stages = [
        nn.Sequential(nn.Conv2d(inputs, outputs, 5), nn.MaxPool2d(2), nn.ReLU())
        for inputs, outputs in ((channels, 20), (20, 50))
    ]
    summary = nn.Sequential(nn.Flatten(), nn.Linear(50 * height * width, 500), nn.ReLU(), nn.Dropout(dropout))
    return StagedClassifier(stages, summary, 500, classes)


NETWORKS: dict[str, Callable[[Shape, int], StagedClassifier]] = {
    "cnn": small_cnn,
    "lenet5": lenet5,
    "resnet10": resnet10,
    "resnet20": resnet20,
}
