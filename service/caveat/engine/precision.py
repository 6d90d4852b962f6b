"""Whether a graph with 8-bit weights also computes in 8 bits, or in float32.

Such a graph holds both ways, behind one constant that is false in the file. ONNX Runtime drops the other way as it
loads, so the weights are stored once and any program that opens the file gets float32.
"""

import os
from contextlib import suppress
from pathlib import Path

from caveat.errors import DeviceError

SWITCH = "caveat.int8"
# How protobuf writes that constant: its name, and then field 9, one byte of data. Serving has no ONNX library.
_STORED = SWITCH.encode() + b"\x4a\x01"


def with_int8(graph: bytes) -> bytes | None:
    """The graph switched to 8 bits, or None if it has no such way.

    It then rounds all its inputs' activations to one scale, so it must be given one input at a time.
    """
    return graph.replace(_STORED + b"\0", _STORED + b"\1") if _STORED + b"\0" in graph else None


def int8_wanted(cpuinfo: Path = Path("/proc/cpuinfo")) -> bool:
    """Only where the CPU has VNNI: other x86 kernels sum in 16 bits, which saturates, and gain little."""
    asked = os.environ.get("CAVEAT_PRECISION") or "auto"
    if asked not in ("auto", "float32"):
        raise DeviceError(f'CAVEAT_PRECISION must be auto or float32, not "{asked}"')
    with suppress(OSError):
        return asked == "auto" and not {"avx512_vnni", "avx_vnni"}.isdisjoint(cpuinfo.read_text().split())
    return False
