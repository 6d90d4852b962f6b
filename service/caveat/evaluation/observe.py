"""Labelled examples through the served graph, a batch at a time."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from caveat.arrays import Floats
from caveat.bundle.answers import LabelledAnswers
from caveat.datasets.examples import Examples
from caveat.engine.network import Network, Observation
from caveat.errors import CaveatError, InputError
from caveat.inputs import Batch
from caveat.progress import progress


def observe(network: Network, examples: Examples, what: str) -> Iterator[tuple[Examples, Batch, Observation]]:
    """Each chunk has groups: where the data has none, each example is one."""
    if examples.groups is None:
        examples = replace(examples, groups=np.arange(len(examples)))
    with progress(what, len(examples), delay=2) as bar:
        for chunk in examples.chunks(network.runtime.max_batch):
            try:
                batch = network.encoder.encode(chunk.inputs)
            except InputError as error:
                field = f', "{error.field}"' if error.field else ""
                raise CaveatError(f"{chunk.names[error.index or 0]}{field}: {error.reason}") from None
            if chunk.sizes is not None:
                batch.sizes = list(chunk.sizes)
            yield chunk, batch, _observation(network, chunk, batch)
            bar.update(len(chunk))


def _observation(network: Network, chunk: Examples, batch: Batch) -> Observation:
    known = [outputs for outputs in chunk.outputs or () if outputs is not None]
    if len(known) < len(chunk):
        return network.observe(batch)
    return network.interpret(batch, {name: np.stack([one[name] for one in known]) for name in known[0]})


def labelled_answers(
    network: Network, chunk: Examples, seen: Observation, ood_scores: Floats
) -> LabelledAnswers:
    """For depth at every pixel, so keep only a sample of them."""
    assert chunk.groups is not None
    forecast, truths = network.task.beside_truths(seen.opinion, list(chunk.truths))
    return LabelledAnswers(forecast, truths, ood_scores, np.zeros(len(chunk), int), chunk.groups)
