"""The connection to a record, and all that differs between SQLite and PostgreSQL."""

import os
import re
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import chain
from pathlib import Path
from typing import Any, Self, TypeVar

import sqlalchemy as sql
import tenacity
from sqlalchemy.dialects import postgresql, sqlite

from caveat.errors import RecordError, RecordUnavailableError
from caveat.record import tables

Item = TypeVar("Item")

FILE_NAME = "record.sqlite"
# How long a statement waits for a lock, and a lock for a holder that has gone silent.
PATIENCE_SECONDS = 10
# How long the upgrade of a large record may take, and others wait for it.
_MIGRATION_SECONDS = 3600
_MOST_ROWS = 1024
_OLDEST_SQLITE = 3, 32  # An older one takes only 999 parameters in a statement.
_MIGRATION_LOCK, _ADDING_LOCK = int.from_bytes(b"caveat"), int.from_bytes(b"caveat+")
# A URL, libpq's `name=value` pairs, or a mistyped one of these, which may hold a password and is no folder.
_DATABASE = re.compile(r"://|^postgres[\w+]*(:|//)|^\w+\s*=|\spassword\s*=|^[^/\\]*:[^\\]*@", re.IGNORECASE)
# For one transaction only, since a pooler hands the session to other programs.
_TIMEOUTS = "SET LOCAL lock_timeout = '{0}s'; SET LOCAL idle_in_transaction_session_timeout = '{0}s'"
_LOCK = tables.totals.update().values(arrivals=tables.totals.c.arrivals)

# The migrations run through Alembic's module-wide state.
_migrating = threading.Lock()


class Record:
    """Safe to share between threads. It connects at its first use, and again after any failure."""

    def __init__(
        self,
        location: str | os.PathLike[str],
        create: bool = False,
        turn: AbstractContextManager[Any] | None = None,
    ) -> None:
        """`turn` is a lock that processes share, for which they queue before they write to SQLite."""
        location = os.fspath(location).strip()
        self.embedded = not _DATABASE.search(location) or os.path.isfile(Path(location, FILE_NAME))  # noqa: PTH113
        if self.embedded:
            self._engine, self.name = _sqlite(Path(location).expanduser(), create), location
        else:
            from caveat.record.postgres import postgres_engine

            self._engine, self.name = postgres_engine(location, PATIENCE_SECONDS)
        self._create, self._prepared = create, False
        # SQLite's writers poll for their turn, so one can starve. For a lock they queue.
        self._turn: AbstractContextManager[Any] = (
            (turn or threading.Lock()) if self.embedded else nullcontext()
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def reading(self) -> Iterator[sql.Connection]:
        self.prepare()
        with self._transaction() as connection:
            yield connection

    @contextmanager
    def changing(self) -> Iterator[sql.Connection]:
        """One transaction. Changes take turns, so truths commit in the order of their numbers."""
        self.prepare()
        with self._turn, self._transaction() as connection:
            connection.execute(_LOCK)
            yield connection

    @contextmanager
    def adding(self, alone: bool = False) -> Iterator[sql.Connection]:
        """One transaction. In PostgreSQL, replicas add answers side by side, except while one asks to be `alone`."""
        with self.changing() if self.embedded else self.reading() as connection:
            if not self.embedded:
                lock = "pg_advisory_xact_lock" if alone else "pg_advisory_xact_lock_shared"
                connection.exec_driver_sql(f"SELECT {lock}({_ADDING_LOCK})")
            yield connection

    def prepare(self) -> None:
        """Bring the tables to this release's schema version. Replicas may all try at once."""
        if self._prepared:
            return
        with self._transaction() as connection:
            outdated = self._version(connection) < tables.SCHEMA_VERSION
        if outdated:
            from caveat.record.migrations import upgrade

            lock = f"SET LOCAL statement_timeout = 0; SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})"
            with _migrating, self._transaction(_MIGRATION_SECONDS) as connection:
                connection.exec_driver_sql("BEGIN IMMEDIATE" if self.embedded else lock)
                upgrade(connection)
        self._prepared = True

    def insert(self, table: sql.Table) -> sqlite.Insert | postgresql.Insert:
        """One that knows ON CONFLICT."""
        return sqlite.insert(table) if self.embedded else postgresql.insert(table)

    def insert_many(
        self, connection: sql.Connection, table: sql.Table, columns: Sequence[str], rows: Sequence[Any]
    ) -> None:
        """In few calls to the driver. After each, this thread must win the interpreter back from the server."""
        if self.embedded:
            self._insert_values(connection, table, columns, rows)
            return
        driver: Any = connection.connection.driver_connection
        with driver.cursor().copy(f"COPY {table.name} ({', '.join(columns)}) FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)

    def insert_new(self, connection: sql.Connection, table: sql.Table, rows: Sequence[Any]) -> int:
        """Whole rows, except those whose key is taken. Returns how many were inserted."""
        return self._insert_values(connection, table, table.c.keys(), rows, " ON CONFLICT DO NOTHING")

    def rewrite(self, most_bytes: float) -> bool:
        """Rebuild a SQLite file of up to that size, while writers wait. Returns whether it was rebuilt.

        SQLite overwrites a deleted row, but now and then a copy stays where the row was before it was moved.
        """
        with self._turn, self._transaction() as connection:
            size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            if small := connection.exec_driver_sql(size).scalar_one() <= most_bytes:
                connection.exec_driver_sql("VACUUM")
        return bool(small)

    def scrub(self, seconds: float) -> bool:
        """Empty SQLite's log, which still holds what was deleted. Returns whether its readers allowed that in time."""
        end = time.monotonic() + seconds
        while self.embedded:
            # While it waits for readers it keeps writers out, so it waits briefly and often.
            with self._turn, self._transaction(0.02) as connection:
                if not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one().busy:
                    break
            if time.monotonic() > end:
                return False
            time.sleep(0.2)
        return True

    def _insert_values(
        self,
        connection: sql.Connection,
        table: sql.Table,
        columns: Sequence[str],
        rows: Sequence[Any],
        ending: str = "",
    ) -> int:
        head = f"INSERT INTO {table.name} ({', '.join(columns)}) VALUES "
        start, inserted, marks = 0, 0, f"({','.join(['?' if self.embedded else '%s'] * len(columns))})"
        while left := len(rows) - start:
            # A power of two, so that few statements are ever compiled.
            count = min(1 << left.bit_length() - 1, _MOST_ROWS)
            values = tuple(chain.from_iterable(rows[start : start + count]))
            inserted += connection.exec_driver_sql(head + ",".join([marks] * count) + ending, values).rowcount
            start += count
        return inserted

    def _version(self, connection: sql.Connection) -> int:
        if not sql.inspect(connection).has_table(tables.VERSION_TABLE):
            if not self._create:
                raise _no_record(self.name)
            return 0
        found = int(
            connection.exec_driver_sql(f"SELECT version_num FROM {tables.VERSION_TABLE}").scalar_one()
        )
        if found > tables.SCHEMA_VERSION:
            raise RecordError(
                f"the record in {self.name} has schema version {found}, and this release knows up to "
                f"{tables.SCHEMA_VERSION}: upgrade Caveat"
            )
        return found

    @contextmanager
    def _transaction(self, patience: float = PATIENCE_SECONDS) -> Iterator[sql.Connection]:
        driver: Any = self._engine.dialect.loaded_dbapi
        try:
            with (
                self._engine.connect() as connection,
                self._waiting(connection, patience),
                connection.begin(),
            ):
                if not self.embedded:
                    connection.exec_driver_sql(_TIMEOUTS.format(patience))
                yield connection
        except (sql.exc.DBAPIError, sql.exc.TimeoutError, driver.Error) as error:
            cause = getattr(error, "orig", error)
            # The first line alone: the rest can quote a row.
            reason = str(cause).partition("\n")[0]
            lasting = isinstance(cause, driver.DataError | driver.IntegrityError)
            kind = RecordError if lasting else RecordUnavailableError
            raise kind(f"the record in {self.name} cannot be used: {reason}") from None

    @contextmanager
    def _waiting(self, connection: sql.Connection, seconds: float) -> Iterator[None]:
        """How long this connection waits for SQLite's lock, or for PostgreSQL to answer."""
        driver: Any = connection.connection.driver_connection
        if not self.embedded:
            # A little longer than the server's own wait for a lock, whose error says more.
            driver.silence_seconds = seconds + 2
        elif seconds != PATIENCE_SECONDS:
            driver.execute(f"PRAGMA busy_timeout = {1000 * seconds:.0f}")
        try:
            yield
        finally:
            if not self.embedded:
                del driver.silence_seconds
            elif seconds != PATIENCE_SECONDS:
                driver.execute(f"PRAGMA busy_timeout = {1000 * PATIENCE_SECONDS}")


def open_record(location: str | os.PathLike[str], create: bool = False) -> Record:
    """A folder, or a PostgreSQL URL or connection string. Raises a `RecordError` unless it can be used now."""
    record = Record(location, create)
    try:
        record.prepare()
    except RecordError:
        record.close()
        raise
    return record


def chunks(items: Sequence[Item], size: int = 1000) -> Iterator[Sequence[Item]]:
    """A statement takes only so many parameters."""
    return (items[start : start + size] for start in range(0, len(items), size))


def _no_record(name: object) -> RecordError:
    return RecordError(f"there is no record in {name}: `caveat serve --record` starts one")


def _sqlite(folder: Path, create: bool) -> sql.Engine:
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        raise RecordError(
            f"a record in a folder needs SQLite 3.32 or later, and this Python has {sqlite3.sqlite_version}"
        )
    if folder.name == FILE_NAME and folder.is_file():
        folder = folder.parent
    try:
        if create:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        elif not (folder / FILE_NAME).is_file():
            raise _no_record(folder)
    except OSError as error:
        raise RecordError(f"cannot keep a record in the folder {folder}: {error.strerror}") from None
    url = sql.URL.create("sqlite", database=str(folder.absolute() / FILE_NAME))
    engine = sql.create_engine(url, connect_args={"timeout": PATIENCE_SECONDS}, hide_parameters=True)

    @sql.event.listens_for(engine, "connect")
    # When several processes switch a new file to WAL at once, SQLite refuses one of them without waiting.
    @tenacity.retry(
        retry=tenacity.retry_if_exception_message(match="database is locked"),
        wait=tenacity.wait_random(0, 0.05),
        stop=tenacity.stop_after_delay(PATIENCE_SECONDS),
        reraise=True,
    )
    def configure(connection: sqlite3.Connection, _: object) -> None:
        connection.executescript(
            "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA secure_delete=ON;"
            f"PRAGMA journal_size_limit={2**26}"
        )

    return engine
