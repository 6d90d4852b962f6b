"""Arithmetic in fewer bits than float32: 8 on a CPU, and 16 on a GPU.

A graph with 8-bit weights holds two ways, behind one constant that is false in the file. ONNX Runtime drops the
other way as it loads, so the weights are stored once and any program that opens the file gets float32.
"""

import os
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import onnxruntime as ort

from caveat.engine.sessions import CPU, session_options
from caveat.errors import DeviceError

SWITCH = "caveat.int8"
# How protobuf writes that constant: its name, and then field 9, one byte of data. A CPU needs no ONNX library.
_STORED = SWITCH.encode() + b"\x4a\x01"


def with_int8(graph: bytes) -> bytes | None:
    """The graph switched to 8 bits, or None if it has no such way.

    It then rounds all its inputs' activations to one scale, so it must be given one input at a time.
    """
    return graph.replace(_STORED + b"\0", _STORED + b"\1") if _STORED + b"\0" in graph else None


def with_float16(graph: bytes) -> bytes:
    """Its inputs and outputs keep their types. The `cuda` extra brings the library that this needs."""
    import onnx
    from onnxruntime.transformers.float16 import convert_float_to_float16

    # Folding the constants drops the 8-bit way, and restores the weights while their scales are still float32.
    options = session_options(1)
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    with TemporaryDirectory() as folder:
        options.optimized_model_filepath = path = str(Path(folder, "folded.onnx"))
        ort.InferenceSession(graph, options, providers=[CPU])
        return bytes(convert_float_to_float16(onnx.load(path), keep_io_types=True).SerializeToString())


def float32_wanted() -> bool:
    asked = os.environ.get("CAVEAT_PRECISION") or "auto"
    if asked not in ("auto", "float32"):
        raise DeviceError(f'CAVEAT_PRECISION must be auto or float32, not "{asked}"')
    return asked == "float32"


def int8_wanted(cpuinfo: Path = Path("/proc/cpuinfo")) -> bool:
    """Only where the CPU has VNNI: other x86 kernels sum in 16 bits, which saturates, and gain little."""
    with suppress(OSError):
        return not (float32_wanted() or {"avx512_vnni", "avx_vnni"}.isdisjoint(cpuinfo.read_text().split()))
    return False
