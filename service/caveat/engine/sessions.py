"""ONNX Runtime's sessions, and the two ways to feed one: as the arrays come, or through bound buffers."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import onnxruntime as ort

from caveat.arrays import Array
from caveat.errors import BundleError
from caveat.inputs.batch import NO_TOKEN

Arrays = Mapping[str, Array]
CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
# ONNX Runtime keeps the plans of this many convolution shapes, and more would evict each other.
_SHAPES = 8


@dataclass(frozen=True)
class Placement:
    """Where and how a graph runs."""

    provider: str
    precision: str
    """float32, float16 or int8."""
    max_batch: int
    cuda_graphs: bool = False
    deviation: float | None = field(default=None, compare=False)
    """How far a GPU's outputs were from the CPU's at load, as `agreement.deviation` measures it."""


class Session:
    """Safe to share between threads."""

    def __init__(
        self, session: ort.InferenceSession, ragged: Sequence[str] = (), alone: bool = False
    ) -> None:
        """`ragged` names the arrays that are padded with `NO_TOKEN`. With `alone`, each of their rows runs alone."""
        self._session, self._ragged, self._alone = session, ragged, alone
        self._outputs = [output.name for output in session.get_outputs()]

    def run(self, feeds: Arrays) -> dict[str, Array]:
        found = self._run_by_length(feeds) if self._ragged else self._session.run(self._outputs, feeds)
        return dict(zip(self._outputs, found, strict=True))

    def _run_by_length(self, feeds: Arrays) -> list[Array]:
        """Only texts of one length run together, so none can depend on how long its batch-mates are."""
        counts = [(feeds[name] != NO_TOKEN).sum(axis=1).tolist() for name in self._ragged]
        lengths, groups = list(zip(*counts, strict=True)), defaultdict(list)
        for row, own in enumerate(lengths):
            groups[row if self._alone else own].append(row)
        found = []
        for rows in groups.values():
            ends = dict(zip(self._ragged, lengths[rows[0]], strict=True))
            cut = {name: array[rows, : ends.get(name)] for name, array in feeds.items()}
            found.append(self._session.run(self._outputs, cut))
        places = np.argsort([row for rows in groups.values() for row in rows])
        return [np.concatenate(parts)[places] for parts in zip(*found, strict=True)]


class Buckets:
    """Runs a session at a few batch sizes only, each with its own buffers in `memory`. For one thread at a time.

    cuDNN searches anew for each input shape, and a CUDA graph replays one shape at fixed addresses.
    """

    def __init__(
        self,
        session: ort.InferenceSession,
        inputs: Arrays,
        outputs: Arrays,
        largest: int,
        memory: Literal["cpu", "cuda"],
    ) -> None:
        """`inputs` and `outputs` are those of any batch, and give the buffers their shapes and types."""
        self._session, self._outputs = session, list(outputs)
        self._bound: dict[int, tuple[dict[str, ort.OrtValue], ort.IOBinding, ort.RunOptions]] = {}
        for size in batch_sizes(largest):
            buffers = {
                name: ort.OrtValue.ortvalue_from_numpy(array[:1].repeat(size, axis=0), memory, 0)
                for name, array in {**inputs, **outputs}.items()
            }
            binding, options = session.io_binding(), ort.RunOptions()
            for name in outputs:
                binding.bind_ortvalue_output(name, buffers[name])
            options.add_run_config_entry("gpu_graph_id", str(size))
            self._bound[size] = buffers, binding, options

    def run(self, feeds: Arrays) -> dict[str, Array]:
        count = count_of(feeds)
        size = min(size for size in self._bound if size >= count)
        buffers, binding, options = self._bound[size]
        for name, array in feeds.items():
            padded = array if count == size else array[np.minimum(np.arange(size), count - 1)]
            buffers[name].update_inplace(np.ascontiguousarray(padded))
            # For a graph that starts on the CPU, binding makes a copy, which a later update does not reach.
            binding.bind_ortvalue_input(name, buffers[name])
        binding.synchronize_inputs()
        self._session.run_with_iobinding(binding, options)
        found = zip(self._outputs, binding.copy_outputs_to_cpu(), strict=True)
        return {name: output[:count] for name, output in found}


def batch_sizes(largest: int) -> list[int]:
    """The largest comes first, so that the rest fit in the memory that it took."""
    return sorted({largest >> round(shift) for shift in np.linspace(0, math.log2(largest), _SHAPES)})[::-1]


def count_of(arrays: Arrays) -> int:
    return len(next(iter(arrays.values())))


def session_options(threads: int) -> ort.SessionOptions:
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    # Several models share the cores, so idle threads must sleep.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return options


def open_cpu(graph: bytes, threads: int) -> ort.InferenceSession:
    try:
        return ort.InferenceSession(graph, session_options(threads), providers=[CPU], enable_fallback=False)
    except Exception as error:  # ONNX Runtime's errors share no base class.
        raise BundleError(f"model.onnx is not a graph that ONNX Runtime loads: {one_line(error)}") from None


def one_line(error: Exception) -> str:
    return " ".join(str(error).split())[:300]
