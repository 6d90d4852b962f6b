"""The U-Net of the UR-ERN paper's depth experiment (Ronneberger, Fischer and Brox, 2015)."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional


class UNet(nn.Module):
    """Five levels of two convolutions, each level twice as wide and half as large as the one before."""

    def __init__(self, width: int = 32) -> None:
        super().__init__()
        widths = [width * 2**level for level in range(5)]
        self.down = nn.ModuleList(_level(*pair) for pair in pairwise([3, *widths]))
        self.up = nn.ModuleList(_level(deep + skip, skip) for deep, skip in pairwise(widths[::-1]))
        self.head = nn.Conv2d(width, 4, 1)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """RGB [N, H, W, 3] from 0 to 255 -> raw outputs [N, 4, H, W], and the deepest level's mean [N, F]."""
        grid = images.float().permute(0, 3, 1, 2) / 127.5 - 1
        skips: list[Tensor] = []
        for level in self.down:
            grid = level(functional.max_pool2d(grid, 2) if skips else grid)
            skips.append(grid)
        features = skips.pop().mean((2, 3))
        for level, skip in zip(self.up, skips[::-1], strict=True):
            grid = level(torch.cat([functional.interpolate(grid, skip.shape[2:]), skip], 1))
        # Depth needs more digits than half precision has.
        with torch.autocast(grid.device.type, enabled=False):
            return self.head(grid.float()), features


def _level(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(),
        nn.Conv2d(outputs, outputs, 3, padding=1, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(),
    )
