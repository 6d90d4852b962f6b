"""A frozen sentence encoder's summary of each text, computed once for training and calibration."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from caveat.arrays import Array, Integers
from caveat.engine.network import Network, Observation
from caveat.engine.runtime import Runtime
from caveat.inputs import Batch
from caveat.inputs.batch import INPUT, NO_TOKEN, Layout
from caveat.progress import say, warn
from caveat_training.export import export
from caveat_training.fit.run import Run
from caveat_training.networks.pretrained import DEFAULT_ENCODER
from caveat_training.networks.sentences import SentenceEncoder
from caveat_training.quantise import quantise
from caveat_training.recipes.image_features import checkpointed_features

_SAMPLE = 64

Outputs = Callable[[Batch], Mapping[str, Array]]


def load_encoder(name: str | None, max_tokens: int | None) -> SentenceEncoder:
    backbone = SentenceEncoder(name or DEFAULT_ENCODER, max_tokens)
    say(f"backbone: {backbone.name}, on at most {backbone.max_tokens} tokens")
    return backbone


def report_unread(backbone: SentenceEncoder, tokens: Sequence[Array], cut: int) -> None:
    """Says what of the texts the backbone will not see."""
    if cut:
        say(f"{cut:,} of {len(tokens):,} texts are longer than that, so the model sees only their start")
    if (share := np.mean(np.concatenate(tokens) == backbone.unknown)) > 0.02:
        warn(
            f"{share:.0%} of the tokens are unknown to this backbone. For other languages than English, pass "
            "--backbone sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
        )


class TextFeatures:
    """The summaries come from the graph that will be served, which on a CPU is also the fastest way to them."""

    def __init__(self, backbone: SentenceEncoder, tokens: Sequence[Array], run: Run) -> None:
        self._backbone, self._run = backbone, run
        self._tokens = list({ids.tobytes(): ids for ids in tokens}.values())
        self._places = {ids.tobytes(): at for at, ids in enumerate(self._tokens)}

    @cached_property
    def graph(self) -> bytes:
        say("exporting the backbone")
        sample = [self._tokens[at] for at in np.linspace(0, len(self._tokens) - 1, _SAMPLE, dtype=int)]
        starts = np.array([np.resize(ids, 4) for ids in sample[:: _SAMPLE // 2]])
        return quantise(export(self._backbone, starts, self._backbone.OUTPUTS, any_length=True), sample)

    def __call__(self, tokens: Sequence[Array] | Array) -> Tensor:
        """(N, F), for some of the texts that it was given, with or without their padding."""
        return self._summaries[[self._places[ids[ids != NO_TOKEN].tobytes()] for ids in tokens]]

    @cached_property
    def _summaries(self) -> Tensor:
        shape = (self._backbone.max_tokens,)
        layouts = {INPUT: Layout(shape, np.int32, ragged=True)}
        runtime = Runtime(self.graph, layouts, "cpu", torch.get_num_threads())

        def summarise(some: Integers) -> Tensor:
            tensor = np.full((len(some), *shape), NO_TOKEN, np.int32)
            for padded, row in zip(tensor, some, strict=True):
                padded[: len(self._tokens[row])] = self._tokens[row]
            return torch.from_numpy(runtime.run({INPUT: tensor})[self._backbone.OUTPUTS[0]])

        # Texts of one length run together.
        ordered = np.argsort(list(map(len, self._tokens)), kind="stable")
        blank = torch.zeros(len(self._tokens), self._backbone.width)
        return checkpointed_features(blank, ordered, lambda: (summarise, runtime.max_batch), self._run)


class FromSummaries(Network):
    """The served network, but with `outputs` in place of its graph, so that the encoder does not run again."""

    def __init__(self, served: Network, outputs: Outputs) -> None:
        vars(self).update(vars(served))
        self._outputs = outputs

    def observe(self, batch: Batch) -> Observation:
        return self.interpret(batch, dict(self._outputs(batch)))


@torch.no_grad()
def named_outputs(network: nn.Module, names: Sequence[str], inputs: Tensor) -> dict[str, Array]:
    return {name: tensor.numpy() for name, tensor in zip(names, network(inputs), strict=True)}
