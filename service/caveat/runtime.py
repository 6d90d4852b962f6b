"""The ONNX Runtime session, and the device that it really runs on."""

import ctypes
import logging
import math
import os
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path
from typing import Literal

import numpy as np
import onnxruntime as ort

from caveat.arrays import Array
from caveat.errors import BundleError, DeviceError

Device = Literal["auto", "cpu", "cuda"]
CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
INPUT = "input"

log = logging.getLogger(__name__)


def usable_cores() -> int:
    """The cores that this process may use. ONNX Runtime's own count ignores a container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    try:
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return max(1, min(cores, int(quota) // int(period)))
    except (OSError, ValueError):  # No cgroup, or a quota of "max".
        return cores


class Runtime:
    """Runs a graph whose one input is a batch of `shape`."""

    def __init__(
        self, graph: bytes, shape: tuple[int, ...], dtype: type, device: Device, threads: int | None
    ) -> None:
        self._shape, self._dtype = shape, dtype
        self._session = _open(graph, device, threads or usable_cores())
        self._outputs = [output.name for output in self._session.get_outputs()]
        self.provider: str = self._session.get_providers()[0]
        # Past a megabyte or so of input a CPU gains nothing from a larger batch, and memory only grows.
        budget = 2**22 if self.provider == CUDA else 2**17
        self.max_batch: int = 2 ** int(math.log2(min(max(budget // math.prod(shape), 1), 1024)))
        # cuDNN searches anew for each input shape, so a GPU sees only a few batch sizes.
        self._buckets = [self.max_batch >> shift for shift in range(10, -1, -2) if self.max_batch >> shift]

    def run(self, tensor: Array) -> dict[str, Array]:
        """Every output, for at most `max_batch` inputs."""
        count = len(tensor)
        if self.provider == CUDA:
            bucket = next(size for size in self._buckets if size >= count)
            tensor = np.concatenate([tensor, self._blank(bucket - count)])
        outputs = self._session.run(self._outputs, {INPUT: tensor})
        return {name: output[:count] for name, output in zip(self._outputs, outputs, strict=True)}

    def warm_up(self) -> dict[str, Array]:
        """Pay each first call's cost now. Returns the outputs for a blank batch."""
        try:
            for size in self._buckets if self.provider == CUDA else [min(2, self.max_batch)]:
                outputs = self.run(self._blank(size))
        except Exception as error:  # ONNX Runtime's errors share no base class.
            raise BundleError(f"model.onnx does not run on the manifest's input: {_line(error)}") from None
        return outputs

    def _blank(self, count: int) -> Array:
        return np.zeros((count, *self._shape), self._dtype)


def _open(graph: bytes, device: Device, threads: int) -> ort.InferenceSession:
    if device not in ("auto", "cpu", "cuda"):
        raise DeviceError(f'the device must be auto, cpu or cuda, not "{device}"')
    settings = ort.SessionOptions()
    settings.intra_op_num_threads = threads
    settings.log_severity_level = 4
    # Several models share the cores, so idle threads must sleep.
    settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if device != "cpu":
        try:
            return _open_cuda(graph, settings)
        except DeviceError as error:
            if device == "cuda":
                raise
            log.debug("taking the CPU: %s", error)
    try:
        return ort.InferenceSession(graph, settings, providers=[CPU], enable_fallback=False)
    except Exception as error:
        raise BundleError(f"model.onnx is not a graph that ONNX Runtime loads: {_line(error)}") from None


def _open_cuda(graph: bytes, settings: ort.SessionOptions) -> ort.InferenceSession:
    if CUDA not in ort.get_available_providers():
        raise DeviceError("CUDA is not available: this platform's ONNX Runtime has no CUDA provider")
    _require_driver()
    # TF32 would move results away from those that were calibrated on a CPU.
    providers = [(CUDA, {"use_tf32": "0"}), CPU]
    try:
        with redirect_stdout(StringIO()):  # It prints what it cannot find, and standard output holds results.
            ort.preload_dlls()
        session = ort.InferenceSession(graph, settings, providers=providers, enable_fallback=False)
    except Exception as error:
        raise DeviceError(f"CUDA did not start: {_line(error)}") from None
    # Without its libraries the runtime only warns, and takes the CPU.
    if session.get_providers()[0] != CUDA:
        raise DeviceError('CUDA did not start: its libraries did not load; pip install ".[cuda]" brings them')
    session.disable_fallback()
    return session


def _require_driver() -> None:
    try:
        ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        raise DeviceError("CUDA is not available: no NVIDIA driver was found") from None


def _line(error: Exception) -> str:
    return " ".join(str(error).split())[:300]
