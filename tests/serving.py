"""A real `caveat serve` process on a free loopback port."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Server:
    url: str
    process: subprocess.Popen
    log_file: Path

    def logs(self):
        """Its structured log so far."""
        lines = self.log_file.read_text().splitlines(keepends=True)
        return [json.loads(line) for line in lines if line.startswith("{") and line.endswith("\n")]


@contextmanager
def serving(*paths, env=None):
    """Yields a `Server` that is ready. With no path it serves the shipped models."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("CAVEAT_")}
    settings = {
        "CAVEAT_HTTP_PORT": 0,
        "CAVEAT_WORKERS": 1,
        "CAVEAT_THREADS": 1,
        "CAVEAT_DEVICE": "cpu",
        **(env or {}),
    }
    with tempfile.TemporaryDirectory() as folder:
        log_file = Path(folder, "server.log")
        with log_file.open("wb") as log:
            process = subprocess.Popen(
                [sys.executable, "-m", "caveat", "serve", *map(str, paths)],
                env=inherited | {name: str(value) for name, value in settings.items()},
                stdout=log,
                stderr=log,
            )
        try:
            server = Server("", process, log_file)
            while not (urls := [line["url"] for line in server.logs() if "url" in line]):
                if process.poll() is not None:
                    raise RuntimeError(f"the server did not start:\n{log_file.read_text()}")
                time.sleep(0.05)
            server.url = urls[0]
            yield server
        finally:
            process.terminate()
            try:
                process.wait(60)
            finally:
                process.kill()
