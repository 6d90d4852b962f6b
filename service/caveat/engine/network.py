"""A model without its calibration: inputs to tensors to an opinion. Calibration and serving share it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from caveat.arrays import Array
from caveat.bundle.manifest import ModelSpec, Tensors
from caveat.bundle.ood_causes import surprise
from caveat.engine.runtime import INPUT, Device, Runner, Runtime
from caveat.errors import BundleError
from caveat.inputs import MAX_PIXELS, Batch, encoder_for
from caveat.inputs.samples import varied_inputs
from caveat.ood.score import OodInputs
from caveat.tasks import task_for

RAW = Tensors().raw


@dataclass(slots=True)
class Observation(OodInputs):
    """What the network made of N inputs."""

    opinion: Any


class Network:
    def __init__(
        self,
        spec: ModelSpec,
        graph: bytes,
        device: Device | Runner = "cpu",
        threads: int | None = None,
        max_pixels: int = MAX_PIXELS,
        files: Mapping[str, bytes] | None = None,
    ) -> None:
        """`device` may also be a runner that has this graph already."""
        self.task, self.raw = task_for(spec), spec.tensors.raw
        self._surprise = surprise(spec.input.features)
        self.encoder = encoder_for(spec.input, max_pixels, files)

        def trial() -> dict[str, Array]:
            return self.encoder.encode(varied_inputs(spec, 8, crop=0.4)).arrays

        layouts, tensors = self.encoder.layouts, spec.tensors
        self.runtime: Runner = (
            device
            if isinstance(device, Runner)
            else Runtime(graph, layouts, device, threads, tensors.input, tensors.alone, trial)
        )
        outputs, shape = self.runtime.blank_outputs, self.encoder.shape
        self.shapes = {INPUT: (self.encoder.width or shape[0], *shape[1:])} | {
            name: out.shape[1:] for name, out in outputs.items()
        }
        if self.raw not in outputs or not self.task.suits(self.shapes[self.raw]):
            raise BundleError(
                f'model.onnx has no output "{self.raw}" of the shape that this {spec.task} model needs'
            )
        self.map_pixels = math.prod(self.shapes[self.raw][1:]) if len(self.shapes[self.raw]) == 3 else 0
        """Of each map, where the head's outputs are maps."""

    def observe(self, batch: Batch) -> Observation:
        """For at most `runtime.max_batch` inputs."""
        return self.interpret(batch, self.runtime.run(batch.arrays))

    def interpret(self, batch: Batch, outputs: dict[str, Array]) -> Observation:
        tensors, always_ood = {INPUT: batch.tensor[:, : self.encoder.width]}, np.zeros(len(batch), bool)
        for name, output in outputs.items():
            finite = np.isfinite(output)
            if not finite.all():
                always_ood |= ~finite.reshape(len(batch), -1).all(axis=1)
                output = np.where(finite, output, 0)
            tensors[name] = output
        opinion = self.task.opinion_for(tensors[self.raw], batch)
        always_ood |= self.task.out_of_reach(opinion)
        unseen = np.zeros(len(batch))
        for at, values in compress(enumerate(batch.unseen_values), batch.unseen_values):
            unseen[at] = max(
                1 if value.kind == "missing" else self._surprise[value.feature] for value in values
            )
        return Observation(tensors, self.task.vacuity(opinion), always_ood, unseen, opinion)
