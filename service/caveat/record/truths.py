"""A truth as the database holds it."""

import hashlib
import zlib
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray


def pack_truth(truth: Any) -> tuple[str, bytes | None]:
    """Its JSON, which is equal for equal truths, and a depth map's values."""
    if not isinstance(truth, np.ndarray):
        return orjson.dumps(truth).decode(), None
    values = np.ascontiguousarray(truth, "<f4").tobytes()
    summary = {"shape": truth.shape, "sha256": hashlib.sha256(values).hexdigest()}
    return orjson.dumps(summary).decode(), zlib.compress(values, 1)


def unpack_map(packed: bytes, shape: list[int]) -> NDArray[np.float32]:
    return np.frombuffer(zlib.decompress(packed), "<f4").reshape(shape)
