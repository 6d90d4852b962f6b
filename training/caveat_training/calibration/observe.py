"""Labelled examples through the served graph, a batch at a time."""

from collections.abc import Iterator

from caveat.errors import CaveatError, InputError
from caveat.inputs import Batch
from caveat.network import Network, Observation
from caveat_training.data.examples import Examples
from caveat_training.progress import progress


def observe(network: Network, examples: Examples, what: str) -> Iterator[tuple[Examples, Batch, Observation]]:
    with progress(what, len(examples), delay=2) as bar:
        for chunk in examples.chunks(network.runtime.max_batch):
            try:
                batch = network.encoder.encode(chunk.inputs)
            except InputError as error:
                field = f', "{error.field}"' if error.field else ""
                raise CaveatError(f"{chunk.names[error.index or 0]}{field}: {error.reason}") from None
            yield chunk, batch, network.observe(batch)
            bar.update(len(chunk))
