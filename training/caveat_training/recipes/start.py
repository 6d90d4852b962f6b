"""Starting from a bundle's weights. They are read back from its graph, so that a bundle holds them only once."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import onnx
import torch
from torch import Tensor, nn

from caveat.bundle import Bundle
from caveat.errors import CaveatError
from caveat.inputs.cells import quoted
from caveat.job import Job
from caveat.progress import say, some, warn
from caveat_training.networks.pretrained import Pretrained
from caveat_training.networks.sentences import SentenceEncoder

Weights = dict[str, Tensor]

# Full steps would soon undo what the weights know, and the new examples are often too few to teach it again.
GENTLE = 0.2
# A linear layer's matrix, and the columns that a table's ramps read.
_APPLIED_AFTER = {"bias": "weight", "slopes": "columns"}


@dataclass(frozen=True)
class Start:
    bundle: Bundle
    weights: Weights
    labels: Sequence[str]
    """Those of the new model."""

    @classmethod
    def of(cls, job: Job, labels: Sequence[str] = ()) -> Self | None:
        if job.start is None:
            return None
        if lost := [label for label in job.start.manifest.labels if label not in labels]:
            warn(
                f"this data has no example of {some(map(quoted, lost))}, so the new model will never predict that"
            )
        if not job.warm:
            return None
        say(f"starting from the weights of {job.start.name}")
        return cls(job.start, graph_weights(job.start.graph), labels)

    def check_backbone(self, backbone: Pretrained | SentenceEncoder, kind: str, name: str) -> None:
        """Many backbones are as wide as each other, so one's head would load on another's features."""
        if not backbone.is_among(self.weights.values()):
            raise CaveatError(
                f"--from {self.bundle.name}: its weights are for another {kind} than {name}; "
                "give the --backbone that trained it, or leave --from out"
            )

    def relabelled(self, values: Tensor, axis: int) -> Tensor:
        """From the old labels along `axis` to the new. A new label starts as the mean of the old ones."""
        old = self.bundle.manifest.labels
        places = torch.tensor([old.index(label) if label in old else len(old) for label in self.labels])
        return torch.cat([values, values.mean(axis, keepdim=True)], axis).index_select(axis, places)

    @torch.no_grad()
    def load(
        self, network: nn.Module, prefix: str = "", last: str = "", sample: Tensor | None = None
    ) -> None:
        """`prefix` is the network's name in the graph, and `last` that of its layer with a row for each label.

        `sample` is a batch of its inputs, which BatchNorm needs.
        """
        weights = {
            n.removeprefix(prefix): values for n, values in self.weights.items() if n.startswith(prefix)
        }
        weights |= {
            n: self.relabelled(weights[n], 0) for n in weights.keys() & {f"{last}.weight", f"{last}.bias"}
        }
        state, sizes = network.state_dict(), {name: v.numel() for name, v in network.named_parameters()}
        fitting = {name for name in state.keys() & weights.keys() if state[name].shape == weights[name].shape}
        if sum(sizes.get(name, 0) for name in fitting) < 0.95 * sum(
            v for n, v in sizes.items() if state[n].ndim > 1
        ):
            raise CaveatError(
                f"--from {self.bundle.name}: its weights are those of another network; "
                "give the --backbone and --image-size that trained it, or leave --from out"
            )
        for name in fitting:
            state[name].copy_(weights[name])
        with ExitStack() as hooks:
            shift = None
            for name, layer in network.named_modules():
                if isinstance(layer, nn.Conv2d):
                    shift = weights.get(f"{name}.weight_bias")
                elif isinstance(layer, nn.BatchNorm2d) and shift is not None:
                    hooks.enter_context(layer.register_forward_pre_hook(partial(_only_add, shift)))
            if sample is not None:
                network.eval()(sample)


def graph_weights(graph: bytes) -> Weights:
    """By their names in torch. A convolution includes its BatchNorm, whose shift is its `weight_bias`."""
    model = onnx.load_from_string(graph).graph
    found = {
        tensor.name.removeprefix("then."): torch.tensor(onnx.numpy_helper.to_array(tensor))
        for tensor in model.initializer
    }
    for name in [name.removesuffix(".steps") for name in found if name.endswith(".steps")]:
        steps, rows, columns = (found.pop(f"{name}.{part}") for part in ("steps", "rows", "columns"))
        found[name] = steps * rows.view(-1, 1) * columns
    # The exporter reshapes some constants, and numbers them. The one that is applied next keeps its name.
    used = {node.output[0]: found.get(_constant(node)) for node in model.node}
    for node in (node for node in model.node if node.op_type in ("Add", "Mul")):
        for name, before in (node.input, node.input[::-1]):
            layer, _, own = name.removeprefix("then.").rpartition(".")
            if own in _APPLIED_AFTER and (values := used.get(before)) is not None:
                found[f"{layer}.{_APPLIED_AFTER[own]}"] = values.t()
    return found


def _constant(node: onnx.NodeProto) -> str:
    if node.op_type == "If":  # A product that `quantise` has written both ways.
        return str(node.attribute[0].g.name.rpartition(".")[0])
    return node.input[1] if node.op_type in ("MatMul", "Gather") else ""


def _only_add(shift: Tensor, norm: Any, inputs: tuple[Tensor]) -> None:
    """Makes a BatchNorm add `shift` and nothing else, on a batch's statistics as on its own."""
    variance, mean = torch.var_mean(inputs[0], dim=(0, 2, 3))
    norm.running_mean.copy_(mean)
    norm.running_var.copy_(variance)
    norm.weight.copy_((variance + norm.eps).sqrt())
    norm.bias.copy_(mean + shift)
