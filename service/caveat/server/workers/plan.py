"""How many workers there are, and how many threads each gets."""

import sys

from caveat.engine.machine import usable_cores, usable_memory
from caveat.errors import CaveatError
from caveat.server.settings import MIB, Settings

# What a process takes with no model, and for each byte of a graph: 8-bit weights may be restored to 32 bits, and
# a swap holds two versions.
_PROCESS_BYTES, _PER_GRAPH_BYTE = 100 * MIB, 10
_PIXEL_BYTES = 4


def worker_count(settings: Settings, graph_bytes: int) -> int:
    """As asked, or else as many as the cores and the memory allow."""
    if sys.platform != "linux":
        if (settings.workers or 1) > 1 or settings.device_process:
            raise CaveatError("several processes need Linux: leave out --workers, or use a container")
        return 1
    room = usable_memory() - settings.max_inflight_bytes - _PIXEL_BYTES * settings.max_pixels
    # The parent and the device process together take about as much as one more.
    fitting = room / (_PROCESS_BYTES + _PER_GRAPH_BYTE * graph_bytes) - 1
    return settings.workers or max(1, int(min(usable_cores() // (settings.threads or 1), fitting)))


def threads_of_a_worker(settings: Settings, workers: int) -> int:
    return settings.threads or max(1, usable_cores() // workers)
