"""Random changes to training images that leave their labels true."""

import torch
from torch import Tensor


def jitter(images: Tensor, flip: bool = False) -> Tensor:
    """Shift each of `images` [N, H, W, C] by up to a sixteenth of its sides, repeating the edge.

    With `flip`, half are also mirrored: right for most photos, wrong for text or left and right parts.
    """
    count, height, width, _ = images.shape
    rows, columns = (
        (torch.arange(side) + torch.randint(-(side // 16), side // 16 + 1, (count, 1))).clamp(0, side - 1)
        for side in (height, width)
    )
    if flip:
        columns = torch.where(torch.rand(count, 1) < 0.5, columns.flip(1), columns)
    return images[torch.arange(count)[:, None, None], rows[:, :, None], columns[:, None]]
