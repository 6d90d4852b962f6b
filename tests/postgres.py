"""A real PostgreSQL server of the tests' own, on a free loopback port and a socket in its folder."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import psycopg

from tests.server.harness import eventually

PASSWORD = "not-for-logs"
# PostgreSQL refuses to run as root.
_USER = "nobody" if os.geteuid() == 0 else None


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Postgres:
    def __init__(self, folder):
        self.folder, self.port = folder, _free_port()
        (folder / "password").write_text(PASSWORD)
        self._control(
            "initdb", "-o", f"-U caveat -A scram-sha-256 --pwfile {folder}/password -E UTF8 --no-sync"
        )

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k {self.folder} -c dynamic_shared_memory_type=mmap"
        self._control("start", "-l", self.folder / "log", "-o", options)

    def stop(self, mode="fast"):
        """`immediate` is a crash."""
        if (self.folder / "data/postmaster.pid").exists():
            self._control("stop", "-m", mode)

    def url(self, database):
        return f"postgresql://caveat:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def new_database(self, name=None, encoding=None, **defaults):
        name = name or f"record_{secrets.token_hex(4)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            form = f"ENCODING '{encoding}' LOCALE 'C' TEMPLATE template0" if encoding else ""
            connection.execute(f"CREATE DATABASE {name} {form}")
            for setting, value in defaults.items():
                connection.execute(f"ALTER DATABASE {name} SET {setting} = '{value}'")
        return self.url(name)

    @contextmanager
    def paused(self):
        """As `docker pause` leaves it: its connections stay open, and nothing answers."""
        main = psutil.Process(int((self.folder / "data/postmaster.pid").read_text().split()[0]))
        main.suspend()
        others = main.children()
        try:
            for process in others:
                with suppress(psutil.NoSuchProcess):
                    process.suspend()
            yield
        finally:
            for process in (*others, main):
                with suppress(psutil.NoSuchProcess):
                    process.resume()

    @contextmanager
    def pooled(self, url, sessions):
        """Gives the URL of a PgBouncer in transaction mode in front of that database."""
        port, users, settings = _free_port(), self.folder / "users", self.folder / "pgbouncer.ini"
        users.write_text(f'"caveat" "{PASSWORD}"\n')
        settings.write_text(
            f"[databases]\n* = host=127.0.0.1 port={self.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            f"auth_type = scram-sha-256\nauth_file = {users}\n"
            f"pool_mode = transaction\ndefault_pool_size = {sessions}\n"
        )

        def listening():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        with subprocess.Popen(["pgbouncer", "-q", settings], user=_USER, cwd=self.folder) as pooler:
            try:
                eventually(listening)
                yield url.replace(f":{self.port}/", f":{port}/")
            finally:
                pooler.kill()

    def _control(self, *words):
        command = ["pg_ctl", "-D", self.folder / "data", *words]
        done = subprocess.run(command, user=_USER, cwd=self.folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr


@contextmanager
def running_postgres():
    with tempfile.TemporaryDirectory(prefix="caveat-postgres-") as folder:
        if _USER:
            shutil.chown(folder, _USER)
        server = Postgres(Path(folder))
        try:
            server.start()
            yield server
        finally:
            server.stop("immediate")
