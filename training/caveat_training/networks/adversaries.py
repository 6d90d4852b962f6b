"""The generators and critics of WENN's Wasserstein GAN, for pixels and for feature vectors.

A generator draws its own noise: called with a count, it returns that many samples. A critic gives one
number for each sample [N]. No critic has BatchNorm, since the gradient penalty is taken for each sample.
"""

import math

import torch
from torch import Tensor, nn

from caveat_training.networks.classifiers import Shape
from caveat_training.networks.layout import use_channels_last

_NOISE = 64


def _halvings(shape: Shape) -> int:
    """How often the longer side must be halved to reach 4 or less."""
    return max(1, math.ceil(math.log2(max(shape[1:]) / 4)))


class PixelGenerator(nn.Module):
    """Images [N, C, H, W] from 0 to 1, the range of the real ones.

    Transposed convolutions leave a checkerboard, and a classifier learns to spot that and nothing else.
    So this one upsamples smoothly, and the noise also sets each image's brightness, contrast and grain.
    """

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        widths = [min(64, 16 * 2**level) for level in reversed(range(_halvings(shape)))]
        self.canvas = nn.Sequential(nn.Linear(_NOISE, widths[0] * 16), nn.Unflatten(1, (widths[0], 4, 4)))
        for inputs, outputs in zip(widths, [*widths[1:], shape[0]], strict=True):
            self.canvas.extend(
                [nn.BatchNorm2d(inputs), nn.ReLU(), nn.Upsample(scale_factor=2, mode="bilinear")]
            )
            self.canvas.append(nn.Conv2d(inputs, outputs, 3, padding=1))
        use_channels_last(self.canvas.append(nn.BatchNorm2d(shape[0])))
        self.tone = nn.Linear(_NOISE, 3)

    def forward(self, count: int) -> Tensor:
        noise = torch.randn(count, _NOISE, device=self.tone.weight.device)
        canvas = self.canvas(noise)[:, :, : self.shape[1], : self.shape[2]]
        brightness, contrast, grain = self.tone(noise)[:, :, None, None, None].unbind(dim=1)
        grainy = canvas + brightness + torch.randn_like(canvas) * (4 * grain - 3).exp()
        return torch.sigmoid(grainy * (contrast + 1.5).exp())


def pixel_critic(shape: Shape) -> nn.Module:
    channels, height, width = shape
    layers = nn.Sequential()
    for level in range(_halvings(shape)):
        outputs = min(64, 16 * 2**level)
        layers.extend([nn.Conv2d(channels, outputs, 3, 2, 1), nn.LeakyReLU(0.2)])
        channels, height, width = outputs, math.ceil(height / 2), math.ceil(width / 2)
    return layers.extend([nn.Flatten(), nn.Linear(channels * height * width, 1), nn.Flatten(0)])


def _perceptron(inputs: int, outputs: int, width: int = 128) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(inputs, width),
        nn.LeakyReLU(0.2),
        nn.Linear(width, width),
        nn.LeakyReLU(0.2),
        nn.Linear(width, outputs),
    )


class FeatureGenerator(nn.Module):
    """Vectors [N, F] that start as a cloud around `real` [M, F], `spread` times as wide.

    Features have no bounds to fill, and a plain network would start as one point inside the data. From
    the wide cloud the samples close in on the data from all sides, far ones first, as the paper wants.
    """

    centre: Tensor
    scale: Tensor

    def __init__(self, real: Tensor, spread: float = 4.0) -> None:
        super().__init__()
        self.register_buffer("centre", real.mean(dim=0))
        self.register_buffer("scale", real.std(dim=0))
        self.log_spread = nn.Parameter(torch.full((real.shape[1],), math.log(spread)))
        self.shift = _perceptron(real.shape[1], real.shape[1])

    def forward(self, count: int) -> Tensor:
        noise = torch.randn(count, len(self.centre), device=self.centre.device)
        sample: Tensor = noise * self.log_spread.exp() + self.shift(noise)
        return self.centre + self.scale * sample


def feature_critic(features: int) -> nn.Module:
    """For vectors [N, `features`] on a scale of about 1."""
    return _perceptron(features, 1).append(nn.Flatten(0))
