"""Numbers that all the processes of one service share: its metrics, and how much of each limit is in use.

Each process has a row of shared memory and writes only to that, so nothing is locked, and a process that is killed
leaves nothing locked. A total is the sum over the rows. A replacement goes on counting in the row that it takes over.
"""

import json
import mmap
import os
import threading
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

Key = tuple[str, ...]
Cells: TypeAlias = "memoryview[float]"

# Enough for thousands of models' names and a hundred thousand versions. Only the pages in use take memory.
_ROW_CELLS = 2**21
_LEVEL = "level"


class Level(NamedTuple):
    """Something that a process holds, and that ends with it. Its total is `sum(everyone)`."""

    own: Cells
    everyone: Cells


class ProcessLock:
    """For the threads of all processes that inherit it. The system releases it when its holder dies."""

    def __init__(self) -> None:
        self._file, self._threads = os.memfd_create("caveat-lock"), threading.Lock()

    def __enter__(self) -> None:
        self._threads.acquire()
        os.lockf(self._file, os.F_LOCK, 0)

    def __exit__(self, *_: object) -> None:
        os.lockf(self._file, os.F_ULOCK, 0)
        self._threads.release()


class SharedCounts:
    """Made before the processes are forked. Each then sets its own `row`."""

    def __init__(self, rows: int = 1) -> None:
        self.rows, self.row = rows, 0
        self._cells = memoryview(mmap.mmap(-1, 8 * rows * _ROW_CELLS)).cast("d")
        self._places: dict[Key, slice] = {}
        self._used, self._read, self._lock = 0, 0, threading.Lock()
        # Keys get their places in the order of this file's lines, to which any process may append.
        self._directory = None
        self.record_turn = ProcessLock() if rows > 1 else None
        if rows > 1:
            import fcntl

            self._directory = os.memfd_create("caveat-counts")
            fcntl.fcntl(self._directory, fcntl.F_SETFL, os.O_APPEND)

    def own(self, key: Key, size: int = 1) -> Cells:
        """This process's cells."""
        return self._row(self.row)[self._place(key, size)]

    def each(self, key: Key) -> Cells:
        """Every row's one cell."""
        return self._cells[self._place(key, 1).start :: _ROW_CELLS]

    def totals(self, key: Key, size: int = 1) -> list[float]:
        place = self._place(key, size)
        return list(map(sum, zip(*(self._row(row)[place] for row in range(self.rows)), strict=True)))

    def level(self, *name: str) -> Level:
        key = (_LEVEL, *name)
        return Level(self.own(key), self.each(key))

    def keys(self, *start: str) -> Iterator[Key]:
        """Those of any process that begin so."""
        with self._lock:
            self._catch_up()
            return (key for key in list(self._places) if key[: len(start)] == start)

    def clear_levels(self, row: int) -> None:
        """For a process that has ended."""
        for key in self.keys(_LEVEL):
            self._row(row)[self._places[key].start] = 0

    def _row(self, row: int) -> Cells:
        return self._cells[row * _ROW_CELLS : (row + 1) * _ROW_CELLS]

    def _place(self, key: Key, size: int) -> slice:
        with self._lock:
            if key not in self._places:
                if self._directory is None:
                    self._assign(key, size)
                else:
                    os.write(self._directory, json.dumps([key, size]).encode() + b"\n")
                    self._catch_up()
            return self._places[key]

    def _catch_up(self) -> None:
        if self._directory is not None:
            added = os.pread(self._directory, os.fstat(self._directory).st_size - self._read, self._read)
            for line in added.split(b"\n")[:-1]:
                key, size = json.loads(line)
                self._assign(tuple(key), size)
                self._read += len(line) + 1

    def _assign(self, key: Key, size: int) -> None:
        if key not in self._places:
            if self._used + size > _ROW_CELLS:
                raise MemoryError("there is no room for the metrics of another model: restart the service")
            self._places[key] = slice(self._used, self._used + size)
            self._used += size
