"""How a convolutional network's weights lie in memory."""

import torch
from torch import nn


def use_channels_last(network: nn.Module) -> None:
    """Convolutions train faster so, and images arrive so."""
    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
