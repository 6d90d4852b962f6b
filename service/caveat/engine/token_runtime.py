"""Runs a text model's graph, which never sees padding."""

from collections import defaultdict

import numpy as np

from caveat.arrays import Array
from caveat.engine.runtime import CUDA, INPUT, Device, Runtime
from caveat.inputs.batch import NO_TOKEN

# A batch of texts of full length holds at most this many tokens.
_TOKENS, _TOKENS_ON_CUDA = 2**13, 2**15
_WARM_UP_LENGTH = 2


class TokenRuntime(Runtime):
    """The graph takes (N, L) token ids for any L, and has no mask. Only texts of one length run together.

    So no text can depend on how long its batch-mates are, whatever the network. In 8 bits each runs alone, but
    they still come in batches, which share the cost of everything around the graph.
    """

    def __init__(
        self,
        graph: bytes,
        shape: tuple[int, ...],
        dtype: type,
        device: Device,
        threads: int | None,
        name: str = INPUT,
        alone: bool = False,
    ) -> None:
        super().__init__(graph, (_WARM_UP_LENGTH,), dtype, device, threads, name, alone)
        self._blank, self._alone = np.zeros((1, *shape), dtype), self.max_batch == 1
        self.max_batch = max(1, (_TOKENS_ON_CUDA if self.provider == CUDA else _TOKENS) // shape[0])

    def run(self, tensor: Array) -> dict[str, Array]:
        lengths = (tensor != NO_TOKEN).sum(axis=1).tolist()
        groups = defaultdict(list)
        for row, length in enumerate(lengths):
            groups[row if self._alone else length].append(row)
        found = [
            self._session.run(self._outputs, {self._name: tensor[rows, : lengths[rows[0]]]})
            for rows in groups.values()
        ]
        places = np.argsort([row for rows in groups.values() for row in rows])
        return {
            name: np.concatenate(parts)[places]
            for name, parts in zip(self._outputs, zip(*found, strict=True), strict=True)
        }
