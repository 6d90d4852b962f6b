"""The cores and the memory that this process may use, within a container's limits."""

import math
import os
import re
from contextlib import suppress
from pathlib import Path

_CGROUP = Path("/sys/fs/cgroup")


def usable_cores(cgroup: Path = _CGROUP) -> int:
    """ONNX Runtime's own count ignores a container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # cgroup v2, v1
        with suppress(OSError):
            quota, period = " ".join((cgroup / name).read_text() for name in files).split()
            # Rounded down: threads that run into the quota are all stopped until the next period.
            return cores if quota in ("max", "-1") else max(1, min(cores, int(quota) // int(period)))
    return cores


def usable_memory(cgroup: Path = _CGROUP, meminfo: Path = Path("/proc/meminfo")) -> float:
    """In bytes. Infinite where the system does not say."""
    limits = [math.inf]
    for name in ("memory.max", "memory/memory.limit_in_bytes"):  # cgroup v2, v1
        with suppress(OSError, ValueError):  # "max" is no limit.
            limits.append(int((cgroup / name).read_text()))
    with suppress(OSError):
        limits += [1024 * int(size) for size in re.findall(r"MemAvailable: *(\d+)", meminfo.read_text())]
    return min(limits)
