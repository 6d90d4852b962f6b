"""A frozen backbone's features, computed once for each input."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from caveat.arrays import Integers, Pixels
from caveat.engine.runtime import Runtime
from caveat.inputs.batch import INPUT, Layout
from caveat.progress import progress, say
from caveat_training.export import export
from caveat_training.fit.run import Run
from caveat_training.networks.pretrained import Pretrained
from caveat_training.networks.served import Summary
from caveat_training.quantise import quantise

_SAMPLE = 8

Summariser = tuple[Callable[[Integers], Tensor], int]
"""What gives some rows' features, and how many rows it takes at a time."""


def checkpointed_features(
    blank: Tensor, rows: Integers, prepare: Callable[[], Summariser], run: Run
) -> Tensor:
    """`blank` with its `rows` filled in. This is the slow part of training, so it is saved as it goes."""
    saved = run.load("features") or {"features": blank, "done": 0}
    features: Tensor = saved["features"].cpu()
    if saved["done"] == len(rows):
        return features
    summarise, size = prepare()
    with progress("features", len(rows), initial=saved["done"]) as bar:
        for start in range(saved["done"], len(rows), size):
            some = rows[start : start + size]
            features[some] = summarise(some)
            if (done := start + len(some)) == len(rows) or run.checkpoint_due():
                run.save("features", {"features": features, "done": done})
            bar.update(len(some))
    return features


class Extractor:
    """On a CPU the features come from the graph that will be served, which is also the fastest way to them."""

    def __init__(self, backbone: Pretrained, pixels: Pixels, train: Integers, run: Run) -> None:
        self._backbone, self._pixels, self._run = backbone, pixels, run
        # A folder's rows are in the order of their classes.
        self._sample = pixels[train[np.linspace(0, len(train) - 1, _SAMPLE, dtype=int)]]

    @cached_property
    def graph(self) -> bytes:
        """From uint8 images to their features."""
        say("exporting the backbone")
        return quantise(export(Summary(self._backbone), self._sample[:2], Summary.OUTPUTS), self._sample)

    def features(self, rows: Integers) -> Tensor:
        """[N, F], and zero but in `rows`."""
        blank = torch.zeros(len(self._pixels), self._backbone.width)
        prepare = self._on_gpu if self._run.device.type == "cuda" else self._on_cpu
        return checkpointed_features(blank, rows, prepare, self._run)

    def _on_cpu(self) -> Summariser:
        layouts = {INPUT: Layout(self._pixels.shape[1:], np.uint8)}
        runtime = Runtime(self.graph, layouts, "cpu", torch.get_num_threads())
        size = min(runtime.max_batch, self._batch_size(8))
        return lambda some: torch.from_numpy(
            runtime.run({INPUT: self._pixels[some]})[Summary.OUTPUTS[0]]
        ), size

    def _on_gpu(self) -> Summariser:
        network = Summary(self._backbone).to(self._run.device)

        def summarise(some: Integers) -> Tensor:
            with torch.no_grad(), self._run.mixed_precision():
                summary: Tensor = network(torch.from_numpy(self._pixels[some]).to(self._run.device))[0]
            return summary.float().cpu()

        return summarise, self._batch_size(256)

    def _batch_size(self, at_224: int) -> int:
        """Attention's memory grows with the square of the area."""
        return max(1, at_224 * 224**4 // max(224**2, math.prod(self._backbone.size)) ** 2)
