"""The run stage: a graph, on the device that it really runs on."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Literal

import numpy as np

from caveat.arrays import Array
from caveat.engine import cuda
from caveat.engine.agreement import Run, fastest_agreeing
from caveat.engine.machine import usable_cores
from caveat.engine.precision import int8_wanted, with_int8
from caveat.engine.sessions import CPU as CPU
from caveat.engine.sessions import CUDA, Arrays, Placement, Session, count_of, one_line, open_cpu
from caveat.errors import BundleError, DeviceError
from caveat.inputs.batch import INPUT as INPUT
from caveat.inputs.batch import Layout

Device = Literal["auto", "cpu", "cuda"]
# A batch holds at most this many values. A CPU gains nothing once a batch's activations outgrow its cache.
_VALUES = {CPU: 2**17, CUDA: 2**22}
# A batch of texts of full length holds at most this many tokens.
_TOKENS = {CPU: 2**13, CUDA: 2**15}

log = logging.getLogger(__name__)


class Runner(ABC):
    """Runs a graph, in this process or in another. Safe to share between threads."""

    placement: Placement
    blank_outputs: dict[str, Array]
    """Every output for a blank batch, which shows their shapes and types."""
    remote = False
    """Whether another process runs every batch, and may join it with others."""

    @property
    def max_batch(self) -> int:
        return self.placement.max_batch

    @property
    def provider(self) -> str:
        return self.placement.provider

    @property
    def precision(self) -> str:
        return self.placement.precision

    def is_up(self) -> bool:
        return True

    @abstractmethod
    def run(self, arrays: Arrays) -> dict[str, Array]:
        """Every output, for at most `max_batch` inputs."""


class Runtime(Runner):
    """In this process, and warm once it is made."""

    def __init__(
        self,
        graph: bytes,
        layouts: Mapping[str, Layout],
        device: Device,
        threads: int | None,
        name: str = INPUT,
        alone: bool = False,
        trial: Callable[[], Arrays] | None = None,
    ) -> None:
        """`name` is the graph's own for `INPUT`. With `alone`, the graph only ever gets one input at a time.

        `trial` gives a few inputs that differ, on which a GPU must answer as the CPU does before it is used.
        """
        if device not in ("auto", "cpu", "cuda"):
            raise DeviceError(f'the device must be auto, cpu or cuda, not "{device}"')
        self._layouts, self._threads = layouts, threads or usable_cores()
        self._names = {key: name if key == INPUT else key for key in layouts}
        self._ragged = [self._names[key] for key, layout in layouts.items() if layout.ragged]
        on_gpu = None if device == "cpu" else self._try_cuda(graph, alone, trial, device)
        self.placement, self._run = on_gpu or self._on_cpu(graph, alone)
        count = min(2, self.max_batch)
        blank: Arrays = {
            key: np.zeros((count, 2) if ragged else (count, *shape), dtype)
            for key, (shape, dtype, ragged) in layouts.items()
        }
        self.blank_outputs = _first_run(self._run, self._feeds(blank))

    def run(self, arrays: Arrays) -> dict[str, Array]:
        return self._run(self._feeds(arrays))

    def _feeds(self, arrays: Arrays) -> dict[str, Array]:
        return {name: arrays[key] for key, name in self._names.items()}

    def _max_batch(self, provider: str, alone: bool) -> int:
        """Texts that run alone still come in batches, which share all other costs."""
        sizes = [(int(np.prod(layout.shape)), layout.ragged) for layout in self._layouts.values()]
        if self._ragged:
            return max(1, _TOKENS[provider] // sum(size for size, ragged in sizes if ragged))
        fitting = 1 if alone else _VALUES[provider] // sum(size for size, _ in sizes)
        return 1 << min(max(fitting, 1), 1024).bit_length() - 1

    def _on_cpu(self, graph: bytes, alone: bool) -> tuple[Placement, Run]:
        int8 = with_int8(graph) if int8_wanted() else None
        alone = alone or bool(int8)
        session = Session(open_cpu(int8 or graph, self._threads), self._ragged, alone)
        return Placement(CPU, "int8" if int8 else "float32", self._max_batch(CPU, alone)), session.run

    def _try_cuda(
        self, graph: bytes, alone: bool, trial: Callable[[], Arrays] | None, device: Device
    ) -> tuple[Placement, Run] | None:
        """None where the graph takes the CPU."""
        # Having no GPU is ordinary. Having one that does not work needs attention.
        if absence := cuda.absence():
            level, reason = logging.INFO, f"CUDA is not available: {absence}"
        elif cuda.has_trees(graph):
            log.info("taking the CPU. This graph holds trees, which have no CUDA kernels")
            return None
        else:
            assert trial is not None
            try:
                return self._on_cuda(graph, alone, self._feeds(trial()))
            except DeviceError as error:
                level, reason = logging.WARNING, f"CUDA did not start: {error} ({cuda.NEEDS})"
        if device == "cuda":
            raise DeviceError(reason)
        log.log(level, "taking the CPU. %s", reason)
        return None

    def _on_cuda(self, graph: bytes, alone: bool, inputs: Arrays) -> tuple[Placement, Run]:
        on_cpu = Session(open_cpu(graph, self._threads), self._ragged).run
        each = [
            _first_run(on_cpu, {name: array[at : at + 1] for name, array in inputs.items()})
            for at in range(count_of(inputs))
        ]
        expected = {name: np.concatenate([outputs[name] for outputs in each]) for name in each[0]}
        largest = self._max_batch(CUDA, alone)
        ways = cuda.CudaWays(graph, self._threads, inputs, expected, largest, self._ragged, alone)
        return fastest_agreeing(ways, inputs, expected)


def _first_run(run: Run, feeds: Arrays) -> dict[str, Array]:
    try:
        return run(feeds)
    except Exception as error:  # ONNX Runtime's errors share no base class.
        raise BundleError(f"model.onnx does not run on the manifest's input: {one_line(error)}") from None
