"""A pretrained vision backbone from the Hugging Face hub or a local folder, fixed to one image size."""

import inspect
from collections.abc import Iterable
from types import MethodType
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from caveat.errors import CaveatError

DEFAULT_BACKBONE = "facebook/dinov2-small"
DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
# So that a change on the hub cannot change what a default trains. docs/reference/terms.md lists them too.
REVISIONS = {
    DEFAULT_BACKBONE: "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    DEFAULT_ENCODER: "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
}
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


class Encoding(NamedTuple):
    summary: Tensor
    """[N, F]: a transformer's class token, or the mean of a convolutional network's last map."""
    maps: list[Tensor]
    """[N, C, h, w] for each block or stage, first to last."""


class Pretrained(nn.Module):
    """A vision transformer with a class token (DINOv2, ViT) or a convolutional network (ResNet, ConvNeXt).

    It starts frozen, and stays in eval mode even while it is tuned: small batches would spoil BatchNorm's
    statistics. `size` is (height, width), rounded to whole patches; read it back from `self.size`.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, name: str, size: tuple[int, int]) -> None:
        super().__init__()
        self.model = load_backbone(name).requires_grad_(False).eval()
        mean, std = _pixel_statistics(name)
        self.register_buffer("mean", 255 * torch.tensor(mean).view(-1, 1, 1))
        self.register_buffer("std", 255 * torch.tensor(std).view(-1, 1, 1))
        self.patch: int = getattr(self.model.config, "patch_size", 1)
        height, width = (max(1, round(side / self.patch)) * self.patch for side in size)
        self.size = (height, width)
        # ViT refuses any size but its own unless told to interpolate.
        asks = "interpolate_pos_encoding" in inspect.signature(self.model.forward).parameters
        self.options = {"interpolate_pos_encoding": True} if asks else {}
        try:
            self._fix_positions()
            summary, maps = self(torch.zeros(1, height, width, 3))
        except (AttributeError, RuntimeError, TypeError, ValueError) as error:
            raise CaveatError(
                f"backbone {name} cannot encode a photo of {width}×{height} pixels ({first_line(error)}): "
                "use a DINOv2, ViT, ResNet or ConvNeXt model"
            ) from error
        self.width: int = summary.shape[1]
        self.channels: list[int] = [grid.shape[1] for grid in maps]

    def forward(self, images: Tensor) -> Encoding:
        """`images` is RGB, [N, H, W, 3], from 0 to 255, of any dtype."""
        pixels = (images.float().permute(0, 3, 1, 2) - self.mean) / self.std
        output = self.model(pixel_values=pixels, output_hidden_states=True, **self.options)
        last, states = output.last_hidden_state, output.hidden_states[1:]
        if last.ndim == 4:
            return Encoding(last.mean((2, 3)), list(states))
        rows, columns = self.size[0] // self.patch, self.size[1] // self.patch
        # The class token and any register tokens come before the patches.
        maps = [
            tokens[:, -rows * columns :].transpose(1, 2).unflatten(2, (rows, columns)) for tokens in states
        ]
        return Encoding(last[:, 0], maps)

    def blocks(self) -> nn.ModuleList:
        """The blocks or stages that give `maps`, in the same order: unfreeze these to tune the backbone."""
        return next(module for module in self.model.modules() if isinstance(module, nn.ModuleList))

    def is_among(self, weights: Iterable[Tensor]) -> bool:
        """Whether a graph with these weights holds it, going by its first filters, which BatchNorm may have scaled."""
        first = next(layer.weight for layer in self.model.modules() if isinstance(layer, nn.Conv2d))
        return any(
            w.shape == first.shape
            and torch.cosine_similarity(w.flatten(1), first.flatten(1)).abs().median() > 0.999
            for w in weights
        )

    def train(self, mode: bool = True) -> "Pretrained":
        return super().train(False)

    def _fix_positions(self) -> None:
        """Interpolate the position embeddings once, so that the exported graph holds only the result."""
        embeddings = getattr(self.model, "embeddings", None)
        if embeddings is None or not hasattr(embeddings, "interpolate_pos_encoding"):
            return
        patches = (self.size[0] // self.patch) * (self.size[1] // self.patch)
        tokens = torch.zeros(1, 1 + patches, embeddings.position_embeddings.shape[-1])
        positions = embeddings.interpolate_pos_encoding(tokens, *self.size)
        embeddings.position_embeddings = nn.Parameter(positions.contiguous(), requires_grad=False)
        embeddings.interpolate_pos_encoding = MethodType(_stored_positions, embeddings)


def _stored_positions(embeddings: Any, *_: object) -> Any:
    return embeddings.position_embeddings


def load_backbone(name: str) -> Any:
    import transformers  # Takes seconds, which a run without a pretrained backbone should not pay.

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        # On a CPU, plain attention trains three times as fast as the fused kernel at these lengths.
        return transformers.AutoModel.from_pretrained(
            name,
            revision=REVISIONS.get(name, "main"),
            dtype=torch.float32,
            attn_implementation="eager",
            trust_remote_code=False,
        )
    except Exception as error:  # The hub, the configuration and each weights format have their own errors.
        raise CaveatError(
            f"cannot load backbone {name}: give a model's name on the Hugging Face hub, or a folder with "
            f"its config.json and weights ({first_line(error)})"
        ) from error


def _pixel_statistics(name: str) -> tuple[Any, Any]:
    """The mean and deviation that the backbone was trained with; ImageNet's where it names none."""
    from transformers import ImageProcessingMixin

    try:
        settings, _ = ImageProcessingMixin.get_image_processor_dict(
            name, revision=REVISIONS.get(name, "main")
        )
    except OSError:
        settings = {}
    return settings.get("image_mean", IMAGENET_MEAN), settings.get("image_std", IMAGENET_STD)


def first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]
