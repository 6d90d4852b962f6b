"""The ways to run a graph on an NVIDIA GPU: in float32 or float16, with CUDA graphs or without."""

import ctypes
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import cached_property, partial
from io import StringIO

import onnxruntime as ort

from caveat.engine.agreement import Run, Way
from caveat.engine.precision import float32_wanted, with_float16
from caveat.engine.sessions import CPU, CUDA, Arrays, Buckets, Placement, Session, session_options
from caveat.errors import DeviceError

NEEDS = "it needs driver 580 or later, and a GPU of compute capability 7.5 to 9.0, or 12.0"
# All of a process's work on the GPU: a CUDA graph belongs to the thread that captured it, and another thread's
# calls would spoil the capture.
_GPU_THREAD = ThreadPoolExecutor(1, "gpu")


def absence() -> str | None:
    """Why there is no GPU to try. This starts nothing, so the process may still fork."""
    if CUDA not in ort.get_available_providers():
        return "this platform's ONNX Runtime has no CUDA provider"
    try:
        ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return "no NVIDIA driver was found"
    return None


def has_trees(graph: bytes) -> bool:
    """Their operators have no CUDA kernels, so a GPU would only add copies both ways."""
    return b"TreeEnsemble" in graph


@dataclass
class CudaWays:
    graph: bytes
    threads: int
    inputs: Arrays
    outputs: Arrays
    max_batch: int
    ragged: Sequence[str]
    alone: bool

    def __iter__(self) -> Iterator[Way]:
        for precision in ("float32",) if float32_wanted() else ("float32", "float16"):
            # Texts have no fixed shapes to capture.
            for cuda_graphs in (False,) if self.ragged else (False, True):
                placement = Placement(CUDA, precision, self.max_batch, cuda_graphs)
                yield placement, partial(self._open, placement)

    @cached_property
    def _halved(self) -> bytes:
        return with_float16(self.graph)

    def _open(self, placement: Placement) -> Run:
        graph = self._halved if placement.precision == "float16" else self.graph
        session = _GPU_THREAD.submit(self._session, graph, placement.cuda_graphs).result()
        return lambda feeds: _GPU_THREAD.submit(session.run, feeds).result()

    def _session(self, graph: bytes, cuda_graphs: bool) -> Session | Buckets:
        # TF32 would round to half precision's digits in a way that is called float32.
        providers = [(CUDA, {"use_tf32": "0", "enable_cuda_graph": str(int(cuda_graphs))}), CPU]
        with redirect_stdout(StringIO()):  # It prints what it cannot find, and standard output holds results.
            ort.preload_dlls()
        options = session_options(self.threads)
        session = ort.InferenceSession(graph, options, providers=providers, enable_fallback=False)
        session.disable_fallback()
        # Without its libraries the runtime only warns, and takes the CPU.
        if session.get_providers()[0] != CUDA:
            raise DeviceError('its libraries did not load; pip install ".[cuda]" brings them')
        if self.ragged:
            return Session(session, self.ragged, self.alone)
        return Buckets(session, self.inputs, self.outputs, self.max_batch, "cuda")
