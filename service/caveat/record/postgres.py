"""Connections to PostgreSQL: any location that libpq takes, any encoding, a pooler, and a server that hangs."""

import re
import time
from contextlib import suppress
from typing import Any
from urllib.parse import quote, unquote

import psycopg
import sqlalchemy as sql
from psycopg.abc import PQGen
from psycopg.adapt import Dumper, Loader
from psycopg.conninfo import conninfo_to_dict

from caveat.errors import RecordError

# How long the server may stay silent when it has no work to do, as in the pool's check of a connection.
IDLE_SILENCE_SECONDS = 5
_TIMEOUTS = {"connect_timeout": "3", "tcp_user_timeout": "10000", "keepalives_idle": "10"}
_LOGIN = re.compile(r"(?<=^postgresql://)([^:/]*):(.*?)@(?=[^@/?]*(?:/[^@?]*)?(?:\?|$))")
# No stored text holds this control character, since references refuse it and JSON escapes it.
_ESCAPED = re.compile("\x01([0-9a-f]{6})")


class Connection(psycopg.Connection[Any]):
    """Gives up on a silent server. The kernel of a paused one still acknowledges packets, so TCP never does."""

    silence_seconds: float = IDLE_SILENCE_SECONDS

    def wait(self, gen: PQGen[Any], *args: Any, **options: Any) -> Any:
        return super().wait(self._until_silent(gen), *args, **options)

    def _until_silent(self, operation: PQGen[Any]) -> PQGen[Any]:
        heard = time.monotonic()
        try:
            wanted = next(operation)
            while (ready := (yield wanted)) or time.monotonic() - heard < self.silence_seconds:
                heard = time.monotonic() if ready else heard
                wanted = operation.send(ready)
        except StopIteration as done:
            return done.value
        self.pgconn.finish()
        raise psycopg.OperationalError(f"the server did not answer within {self.silence_seconds:g} s")


def postgres_engine(location: str, pool_seconds: float) -> tuple[sql.Engine, str]:
    """Also returns a name for messages, which holds no password."""
    settings = _TIMEOUTS | _parse(location)
    engine = sql.create_engine(
        "postgresql+psycopg://",
        creator=lambda: _connect(settings),
        isolation_level="READ COMMITTED",
        pool_pre_ping=True,
        pool_timeout=pool_seconds,
        hide_parameters=True,
    )
    user, host, port, database = (settings.get(name, "") for name in ("user", "host", "port", "dbname"))
    return engine, f"postgresql://{user and f'{user}@'}{host}{port and f':{port}'}/{database}"


def _parse(location: str) -> dict[str, Any]:
    url = re.sub(r"^postgres(ql)?(\+\w+)?://", "postgresql://", location)
    # libpq ends a password at its first @ or /, and would take the rest for a host or a database, and show it.
    escaped = _LOGIN.sub(
        lambda found: ":".join(quote(unquote(part), "") for part in found.groups()) + "@", url
    )
    for text in (url, escaped):
        with suppress(psycopg.ProgrammingError, UnicodeError):  # Its message quotes the text.
            settings = conninfo_to_dict(text)
            shown = ["host", "port"] if text == escaped else ["host", "port", "dbname"]
            if not any("@" in str(settings.get(name)) for name in shown):
                return settings
    raise RecordError(
        "a record is a folder, or postgresql://USER:PASSWORD@HOST/DATABASE, or host=HOST dbname=DATABASE. "
        "This one looks like a database, but cannot be read as one: if it is a folder, start it with ./"
    )


def _connect(settings: dict[str, Any]) -> Connection:
    # A pooler in transaction mode hands each transaction to another session, which lacks a prepared statement.
    connection = Connection.connect(prepare_threshold=None, **settings)
    server, client = (connection.info.parameter_status(f"{end}_encoding") for end in ("server", "client"))
    if client != server:
        connection.close()
        settings = settings | {"client_encoding": server}
        connection = Connection.connect(prepare_threshold=None, **settings)
    if server != "UTF8":
        _store_any_text(connection, "utf-8" if server == "SQL_ASCII" else connection.info.encoding)
    return connection


def _store_any_text(connection: Connection, encoding: str) -> None:
    """A character that the database's encoding lacks is stored as an escape, and restored when it is read."""

    def escape(found: re.Match[str]) -> str:
        return found[0] if found[0].encode(encoding, "ignore") else f"\x01{ord(found[0]):06x}"

    class Escaping(Dumper):
        def dump(self, text: str) -> bytes:
            return re.sub(r"[^\0-\x7f]", escape, text).encode(encoding)

    class Restoring(Loader):
        def load(self, data: Any) -> str:
            return _ESCAPED.sub(lambda found: chr(int(found[1], 16)), str(data, encoding))

    connection.adapters.register_dumper(str, Escaping)
    for kind in ("text", "varchar", "name", '"char"'):
        connection.adapters.register_loader(kind, Restoring)
