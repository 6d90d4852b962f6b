"""The ONNX Runtime session, and the device that it really runs on."""

import ctypes
import logging
import math
import os
import threading
from collections import defaultdict
from collections.abc import Mapping
from contextlib import redirect_stdout, suppress
from io import StringIO
from pathlib import Path
from typing import Literal

import numpy as np
import onnxruntime as ort

from caveat.arrays import Array
from caveat.engine.precision import int8_wanted, with_int8
from caveat.errors import BundleError, DeviceError
from caveat.inputs.batch import INPUT as INPUT
from caveat.inputs.batch import NO_TOKEN, Layout

Arrays = Mapping[str, Array]
Device = Literal["auto", "cpu", "cuda"]
CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
# ONNX Runtime keeps the plans of this many convolution shapes, and more would evict each other.
_SHAPES = 8
# A batch of texts of full length holds at most this many tokens.
_TOKENS = {CPU: 2**13, CUDA: 2**15}
_CUDA_NEEDS = "it needs driver 580 or later, and a GPU of compute capability 7.5 to 9.0, or 12.0"

log = logging.getLogger(__name__)


def usable_cores(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """The cores that this process may use. ONNX Runtime's own count ignores a container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # cgroup v2, v1
        with suppress(OSError):
            quota, period = " ".join((cgroup / name).read_text() for name in files).split()
            # Rounded down: threads that run into the quota are all stopped until the next period.
            return cores if quota in ("max", "-1") else max(1, min(cores, int(quota) // int(period)))
    return cores


class Runtime:
    """Runs a graph on named arrays. Safe to share between threads."""

    def __init__(
        self,
        graph: bytes,
        layouts: Mapping[str, Layout],
        device: Device,
        threads: int | None,
        name: str = INPUT,
        alone: bool = False,
    ) -> None:
        """`name` is the graph's own for `INPUT`. With `alone`, the graph only ever gets one input at a time."""
        if device not in ("auto", "cpu", "cuda"):
            raise DeviceError(f'the device must be auto, cpu or cuda, not "{device}"')
        self._names = {key: name if key == INPUT else key for key in layouts}
        self._ragged = {self._names[key]: layout.shape[0] for key, layout in layouts.items() if layout.ragged}
        self._blank = {
            key: np.zeros((1, 2) if ragged else (1, *shape), dtype)
            for key, (shape, dtype, ragged) in layouts.items()
        }
        settings, blank = _settings(threads or usable_cores()), self._feeds(self._blank)
        self._buckets = None if device == "cpu" else _try_cuda(graph, settings, blank, device, alone)
        int8 = with_int8(graph) if not self._buckets and int8_wanted() else None
        self.precision = "int8" if int8 else "float32"
        self._session = self._buckets.session if self._buckets else _open_cpu(int8 or graph, settings)
        self._outputs = [output.name for output in self._session.get_outputs()]
        self.provider: str = self._session.get_providers()[0]
        self._alone = bool(int8 or alone)
        self.max_batch: int = 1 if self._alone else _max_batch(blank, self.provider)
        if self._ragged:  # Texts that run alone still come in batches, which share all other costs.
            self.max_batch = max(1, _TOKENS[self.provider] // sum(self._ragged.values()))

    def run(self, arrays: Arrays) -> dict[str, Array]:
        """Every output, for at most `max_batch` inputs."""
        feeds = self._feeds(arrays)
        if self._ragged:
            found = self._run_by_length(feeds)
        else:
            found = self._buckets.run(feeds) if self._buckets else self._session.run(self._outputs, feeds)
        return dict(zip(self._outputs, found, strict=True))

    def warm_up(self) -> dict[str, Array]:
        """Pay the first call's cost now. Returns the outputs for a blank batch."""
        try:
            return self.run(_repeated(self._blank, min(2, self.max_batch)))
        except Exception as error:  # ONNX Runtime's errors share no base class.
            raise BundleError(f"model.onnx does not run on the manifest's input: {_line(error)}") from None

    def _feeds(self, arrays: Arrays) -> dict[str, Array]:
        return {name: arrays[key] for key, name in self._names.items()}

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
    """Runs a session at a few batch sizes only, each warm and with its own buffers in `memory`.

    cuDNN searches anew for each input shape, and bound buffers spare each call its allocations.
    """

    def __init__(
        self, session: ort.InferenceSession, blank: Arrays, largest: int, memory: Literal["cpu", "cuda"]
    ) -> None:
        self.session, self._lock = session, threading.Lock()
        self._bound: dict[int, tuple[dict[str, ort.OrtValue], ort.IOBinding]] = {}
        # The largest comes first, so that the rest fit in the memory that it took.
        for size in sorted(
            {largest >> round(shift) for shift in np.linspace(0, math.log2(largest), _SHAPES)}
        )[::-1]:
            buffers, binding = {}, session.io_binding()
            for name, array in _repeated(blank, size).items():
                buffers[name] = ort.OrtValue.ortvalue_from_numpy(array, memory, 0)
                binding.bind_ortvalue_input(name, buffers[name])
            for output in session.get_outputs():  # The first run allocates it, and later ones reuse it.
                binding.bind_output(output.name, memory)
            session.run_with_iobinding(binding)
            self._bound[size] = buffers, binding

    def run(self, feeds: Arrays) -> list[Array]:
        count = len(next(iter(feeds.values())))
        size = min(size for size in self._bound if size >= count)
        buffers, binding = self._bound[size]
        with self._lock:
            for name, array in feeds.items():
                padded = np.zeros((size, *array.shape[1:]), array.dtype)
                padded[:count] = array
                buffers[name].update_inplace(padded)
                # For a graph that starts on the CPU, binding made a copy, which the update did not reach.
                binding.bind_ortvalue_input(name, buffers[name])
            binding.synchronize_inputs()
            self.session.run_with_iobinding(binding)
            return [output[:count] for output in binding.copy_outputs_to_cpu()]


def _repeated(arrays: Arrays, times: int) -> dict[str, Array]:
    return {name: array.repeat(times, axis=0) for name, array in arrays.items()}


def _max_batch(blank: Arrays, provider: str) -> int:
    """A power of two. A CPU gains nothing once a batch's activations outgrow its cache."""
    values = 2**22 if provider == CUDA else 2**17
    return 1 << min(max(values // sum(array.size for array in blank.values()), 1), 1024).bit_length() - 1


def _settings(threads: int) -> ort.SessionOptions:
    settings = ort.SessionOptions()
    settings.intra_op_num_threads = threads
    settings.log_severity_level = 4
    # Several models share the cores, so idle threads must sleep.
    settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return settings


def _open_cpu(graph: bytes, settings: ort.SessionOptions) -> ort.InferenceSession:
    try:
        return ort.InferenceSession(graph, settings, providers=[CPU], enable_fallback=False)
    except Exception as error:
        raise BundleError(f"model.onnx is not a graph that ONNX Runtime loads: {_line(error)}") from None


def _try_cuda(
    graph: bytes, settings: ort.SessionOptions, blank: Arrays, device: Device, alone: bool
) -> Buckets | None:
    """None where `auto` must take the CPU."""
    absence = _cuda_absence()
    try:
        if absence:
            raise DeviceError(f"CUDA is not available: {absence}")
        return _open_cuda(graph, settings, blank, alone)
    except DeviceError as error:
        if device == "cuda":
            raise
        # Having no GPU is ordinary. Having one that does not work needs attention.
        log.log(logging.INFO if absence else logging.WARNING, "taking the CPU. %s", error)
        return None


def _cuda_absence() -> str | None:
    if CUDA not in ort.get_available_providers():
        return "this platform's ONNX Runtime has no CUDA provider"
    try:
        ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return "no NVIDIA driver was found"
    return None


def _open_cuda(graph: bytes, settings: ort.SessionOptions, blank: Arrays, alone: bool) -> Buckets:
    # TF32 would move results away from those that were calibrated on a CPU.
    providers = [(CUDA, {"use_tf32": "0"}), CPU]
    try:
        with redirect_stdout(StringIO()):  # It prints what it cannot find, and standard output holds results.
            ort.preload_dlls()
        session = ort.InferenceSession(graph, settings, providers=providers, enable_fallback=False)
        session.disable_fallback()
        # Without its libraries the runtime only warns, and takes the CPU.
        if session.get_providers()[0] != CUDA:
            raise DeviceError('its libraries did not load; pip install ".[cuda]" brings them')
        # A GPU that is too old or too full, or a missing cuDNN, shows only once the graph runs.
        return Buckets(session, blank, 1 if alone else _max_batch(blank, CUDA), "cuda")
    except Exception as error:
        raise DeviceError(f"CUDA did not start: {_line(error)} ({_CUDA_NEEDS})") from None


def _line(error: Exception) -> str:
    return " ".join(str(error).split())[:300]
