"""Image classifiers as they are exported: from uint8 images [N, H, W, C] to raw outputs and features."""

import torch
from torch import Tensor, nn

from caveat_training.networks.classifiers import StagedClassifier, as_pixels
from caveat_training.networks.pretrained import Pretrained


class ServedStages(nn.Module):
    """`texture` is the mean and the spread, over the image, of each channel of the first two stages.

    Later stages have learned to ignore whatever does not tell the classes apart, and that is often just
    what marks an image as foreign.
    """

    OUTPUTS = ("raw", "texture")

    def __init__(self, classifier: StagedClassifier) -> None:
        super().__init__()
        self.classifier = classifier

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        raw, _, maps = self.classifier.trace(as_pixels(images))
        means = torch.cat([_pooled(stage) for stage in maps[:2]], dim=1)
        squares = torch.cat([_pooled(stage * stage) for stage in maps[:2]], dim=1)
        # The floor keeps the root from magnifying rounding errors where a channel is flat.
        spreads = (squares - means * means + 1e-3).sqrt()
        return raw, torch.cat([means, spreads], dim=1)


def _pooled(maps: Tensor) -> Tensor:
    return maps.mean(dim=(2, 3))


class Summary(nn.Module):
    """A frozen backbone's features. A teacher is given its pupil's small images, and enlarges them."""

    OUTPUTS = ("summary",)

    def __init__(self, backbone: Pretrained) -> None:
        super().__init__()
        self.backbone = backbone

    def forward(self, images: Tensor) -> tuple[Tensor]:
        if images.shape[1:3] != self.backbone.size:
            down, across = (
                _stretch(*sides, images.device)
                for sides in zip(images.shape[1:3], self.backbone.size, strict=True)
            )
            planes = down.T @ images.permute(0, 3, 1, 2).float() @ across
            images = planes.clamp(0, 255).permute(0, 2, 3, 1)
        return (self.backbone(images).summary,)  # Grey spreads over the three channels as it is normalised.


def _stretch(old: int, new: int, device: torch.device) -> Tensor:
    """[old, new]: bicubic resizing along one axis. ONNX Runtime's own takes a fifth as long as the backbone."""
    return nn.functional.interpolate(torch.eye(old, device=device)[None, None], (old, new), mode="bicubic")[
        0, 0
    ]


def small_head(features: int, width: int, classes: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Dropout(0.2), nn.Linear(features, width), nn.ReLU(), nn.Dropout(0.2), nn.Linear(width, classes)
    )


class ServedHead(nn.Module):
    """What follows `Summary`: its features, standardised like `familiar` [M, F], and a small head on them."""

    OUTPUTS = ("raw", "embedding")
    centre: Tensor
    scale: Tensor

    def __init__(self, familiar: Tensor, classes: int) -> None:
        super().__init__()
        self.register_buffer("centre", familiar.mean(dim=0))
        # One scale for all features, so that one which barely varies is not magnified.
        self.register_buffer("scale", (familiar - self.centre).square().mean().sqrt().clamp(min=1e-6))
        self.head = small_head(familiar.shape[1], 512, classes)

    def standardise(self, summary: Tensor) -> Tensor:
        return (summary - self.centre) / self.scale

    def forward(self, summary: Tensor) -> tuple[Tensor, Tensor]:
        embedding = self.standardise(summary)
        return self.head(embedding), embedding
