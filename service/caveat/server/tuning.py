"""Settings of the whole process, which `caveat serve` makes and an embedded app leaves to its host."""

import ctypes
import gc
import platform
import sys
import threading
import time
from contextlib import suppress

from caveat.server.settings import MIB

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_TRIM_SECONDS = 5


def allow_many_connections() -> None:
    """The usual soft limit, 1,024 files or fewer, would reset connections before a full queue can say 429."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):  # macOS has a lower ceiling than the one that it reports.
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 65536)), hard))


def return_freed_memory() -> None:
    """Left to itself, glibc keeps what a burst of large requests took for ever: hundreds of megabytes."""
    if platform.libc_ver()[0] != "glibc":
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_THRESHOLD, 8 * MIB)
    libc.mallopt(_M_TRIM_THRESHOLD, 16 * MIB)

    def trim() -> None:
        while True:
            time.sleep(_TRIM_SECONDS)
            libc.malloc_trim(0)

    threading.Thread(target=trim, name="trim", daemon=True).start()


def tune_interpreter() -> None:
    # What exists by now is never garbage in a cycle, and what a request makes is freed by reference counts.
    gc.freeze()
    gc.set_threshold(20_000)
    # A small request waits for the interpreter lock several times while a thread works on many rows.
    sys.setswitchinterval(0.001)
