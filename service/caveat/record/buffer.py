"""Answers on their way to the record, and the thread that writes them in batches.

A truth can overtake its answer, which may wait in the buffer of any replica. So whoever misses an answer asks
for a flush: it raises a number in the record, and each writer repeats that number once it has emptied its buffer.
"""

import logging
import threading
import time
from collections import Counter
from collections.abc import Sequence

import sqlalchemy as sql

from caveat.bundle.manifest import ModelSpec
from caveat.errors import RecordError, RecordUnavailableError
from caveat.record.database import Record
from caveat.record.entries import Ids, NewAnswer, Retention
from caveat.record.removing import Removed, trim
from caveat.record.tables import totals, writers
from caveat.record.writing import add_answers, add_version

FLUSH_SECONDS = 0.2
BUFFER_BYTES = 2**26
# A writer that is silent for this long counts as gone, and its buffer takes no more.
SILENT_SECONDS = 5.0
# What an answer takes as Python objects, beyond its text.
_ANSWER_BYTES = 600
_TRIM_SECONDS, _LOG_SECONDS = 1.0, 60.0
# Statements that run all day are built once: that takes longer than running them.
_FLUSH_NUMBERS = sql.select(
    totals.c.flushes_asked,
    sql.select(writers.c.flushes_done).where(writers.c.name == sql.bindparam("name")).scalar_subquery(),
)

log = logging.getLogger(__name__)


class Buffer:
    """For any thread. What it has taken it writes, however long the record is away, unless it is closed first."""

    def __init__(self, record: Record, keep: Retention) -> None:
        self.record, self.ids, self._keep = record, Ids(), keep
        self.dropped = Counter[str]()
        """By model, the answers that were refused or lost."""
        self.removed, self._logged = Removed(), Removed()
        self._lock, self._wake = threading.Lock(), threading.Event()
        self._waiting: list[NewAnswer] = []
        self._writing: list[NewAnswer] = []
        self._waiting_bytes = self._writing_bytes = 0
        self._versions: list[tuple[str, str, ModelSpec]] = []
        self._failure: str | None = None
        self._heard_at = self._trim_at = self._log_at = 0.0
        self._closing = False
        self._turn()
        self._thread = threading.Thread(target=self._work, name="record", daemon=True)
        self._thread.start()

    @property
    def working(self) -> bool:
        return self._failure is None and time.monotonic() - self._heard_at < SILENT_SECONDS

    def add_version(self, model: str, version: str, spec: ModelSpec) -> None:
        self._versions.append((model, version, spec))

    def offer(self, answers: Sequence[NewAnswer]) -> bool:
        """All or none of one model's answers. It never waits for the record."""
        size = sum([_ANSWER_BYTES + len(answer.result) + answer.size for answer in answers])
        with self._lock:
            held = self._waiting_bytes + self._writing_bytes
            if self._closing or not self.working or (held and held + size > BUFFER_BYTES):
                self.dropped[answers[0].model] += len(answers)
                return False
            self._waiting += answers
            self._waiting_bytes += size
        if 4 * (held + size) > BUFFER_BYTES:
            self._wake.set()
        return True

    def catch_up(self) -> None:
        """Returns once every answer that any replica has given so far is in the record."""
        flush_all_writers(self.record, self._wake)

    def close(self, seconds: float = 10) -> None:
        """Write what is left, and wait that long for a record that is away."""
        with self._lock:
            self._closing = True
        self._wake.set()
        self._thread.join(seconds)
        if lost := len(self._waiting) + len(self._writing):
            log.error("%d answers were not recorded before the end", lost)

    def _work(self) -> None:
        while True:
            self._wake.wait(FLUSH_SECONDS)
            self._wake.clear()
            closing = self._closing
            self._turn(closing)
            if closing and not self._waiting and not self._writing:
                return

    def _turn(self, last: bool = False) -> None:
        try:
            self._flush(last)
            if self._failure:
                log.info("the record works again")
            self._failure, self._heard_at = None, time.monotonic()
        except Exception as error:
            if self._failure is None:
                expected = isinstance(error, RecordError)
                log.error("answers are not being recorded: %s", error, exc_info=not expected)
            self._failure = str(error)
        # Also after a failure: on a full disk, this is what makes room.
        if not last and time.monotonic() > self._trim_at:
            self._trim()
        if last or time.monotonic() > self._log_at:
            self._log_removals()

    def _flush(self, last: bool) -> None:
        with self.record.reading() as connection:
            asked, done = connection.execute(_FLUSH_NUMBERS, {"name": self.ids.maker}).one()
        while self._versions:
            add_version(self.record, *self._versions[0])
            del self._versions[0]
        self._write()  # Those of a turn that failed.
        with self._lock:
            self._writing, self._writing_bytes = self._waiting, self._waiting_bytes
            self._waiting, self._waiting_bytes = [], 0
        self._write()
        # After a failure, this write is the proof that there is room again.
        if asked != done or last or self._failure:
            with self.record.changing() as connection:
                connection.execute(writers.delete().where(writers.c.name == self.ids.maker))
                if not last:
                    connection.execute(writers.insert().values(name=self.ids.maker, flushes_done=asked))

    def _write(self) -> None:
        if self._writing:
            self._add(self._writing)
        self._writing, self._writing_bytes = [], 0

    def _add(self, answers: Sequence[NewAnswer]) -> None:
        """An answer that the record refuses for good is found by halving, so that it costs no other."""
        try:
            add_answers(self.record, answers)
        except RecordUnavailableError:
            raise
        except Exception as error:
            if half := len(answers) // 2:
                self._add(answers[:half])
                self._add(answers[half:])
                return
            log.error("the record refused an answer: %s", error, exc_info=not isinstance(error, RecordError))
            with self._lock:
                self.dropped[answers[0].model] += 1

    def _trim(self) -> None:
        """For as long as the next batch can wait."""
        end = time.monotonic() + FLUSH_SECONDS
        try:
            while trim(self.record, self._keep, self.removed):
                if time.monotonic() > end:
                    return
        except Exception as error:
            if self._failure is None:
                log.error("old answers could not be removed: %s", error)
        self._trim_at = time.monotonic() + _TRIM_SECONDS

    def _log_removals(self) -> None:
        new = {
            what: count for (what, limit), count in (self.removed - self._logged).items() if limit == "size"
        }
        if new:
            listed = ", ".join(f"{count:,} {what.replace('_', ' ')}" for what, count in new.items())
            log.warning("the record is at its size limit, and removed its oldest: %s", listed)
            self._logged, self._log_at = self.removed.copy(), time.monotonic() + _LOG_SECONDS


def flush_all_writers(record: Record, wake: threading.Event | None = None) -> None:
    """Wait for every writer to empty its buffer. One that stays silent, as a killed one does, is struck off."""
    with record.changing() as connection:
        connection.execute(totals.update().values(flushes_asked=totals.c.flushes_asked + 1))
        behind = writers.c.flushes_done < connection.execute(sql.select(totals.c.flushes_asked)).scalar_one()
    if wake:
        wake.set()
    end, pause = time.monotonic() + SILENT_SECONDS, 0.002
    while time.monotonic() < end:
        time.sleep(pause := min(2 * pause, 0.05))
        with record.reading() as connection:
            if connection.scalar(sql.select(writers.c.name).where(behind).limit(1)) is None:
                return
    with record.changing() as connection:
        connection.execute(writers.delete().where(behind))
