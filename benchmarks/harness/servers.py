"""Each server in its own environment, as a group of processes pinned to one core, and wrk on another."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path

import httpx
import psutil

HERE = Path(__file__).parents[1]
ENVIRONMENTS = HERE.parent / ".venv-peers"
LOAD_CORE, *_, SERVER_CORE = sorted(os.sched_getaffinity(0))

PEERS = {
    "FastAPI": [f"fastapi=={version('fastapi')}", f"uvicorn[standard]=={version('uvicorn')}"],
    "Mosec": ["mosec==0.9.8"],
    "LitServe": ["litserve==0.2.19"],
    # pip's search for OpenTelemetry packages that agree with each other fails without these.
    "MLServer": [
        "mlserver==1.7.1",
        "httptools",
        "opentelemetry-sdk==1.46.1",
        "opentelemetry-instrumentation-fastapi==0.67b1",
        "opentelemetry-instrumentation-grpc==0.67b1",
    ],
}
# All that the predictor imports. Caveat's other dependencies would clash with MLServer's.
PREDICTOR_NEEDS = (
    "numpy",
    "orjson",
    "pillow",
    "pi-heif",
    "pybase64",
    "pydantic",
    "python-dateutil",
    "scipy",
    "tokenizers",
)


def peer_python(peer):
    return ENVIRONMENTS / peer.lower() / "bin/python"


def install(peer, device):
    """The peer, beside this checkout's predictor with the very versions that Caveat runs it on."""
    python = peer_python(peer)
    runtime = "onnxruntime-gpu" if os.uname().machine == "x86_64" else "onnxruntime"
    wanted = [*PEERS[peer], *(f"{name}=={version(name)}" for name in PREDICTOR_NEEDS)]
    wanted.append(f"{runtime}{'[cuda,cudnn]' if device == 'cuda' else ''}=={version(runtime)}")
    record = python.parents[1] / "installed.json"
    if record.exists() and json.loads(record.read_text()) == wanted:
        return
    print(f"installing {peer}", file=sys.stderr)
    subprocess.run([sys.executable, "-m", "venv", "--clear", "--without-pip", record.parent], check=True)
    pip = [sys.executable, "-m", "pip", "--python", python, "install", "--quiet"]
    subprocess.run([*pip, *wanted], check=True)
    subprocess.run([*pip, "--no-deps", "--editable", HERE.parent], check=True)
    record.write_text(json.dumps(wanted))


class Server:
    """Stopped by SIGSTOP while it is not being measured, since some peers poll when they are idle.

    `batching` is a peer's largest batch and its wait in milliseconds. `probe` is a request for it to answer.
    `command` starts any other server, and takes the port last.
    """

    def __init__(self, name, bundles, device, probe, batching=(1, 0), checkout=HERE.parent, command=None):
        self.name, self.batching = name, batching
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}{'/v2/models/model/infer' if name == 'MLServer' else '/predict'}"
        if command:
            command = [*command, port]
        elif name == "Caveat":
            command = [
                sys.executable,
                "-m",
                "caveat",
                "serve",
                *bundles,
                f"--port={port}",
                f"--device={device}",
            ]
        else:
            command = [
                peer_python(name),
                HERE / f"peers/with_{name.lower()}.py",
                *bundles,
                device,
                port,
                *batching,
            ]
        self._folder = Path(tempfile.mkdtemp())
        self._client = httpx.Client(headers={"Accept-Encoding": "identity"}, timeout=60, trust_env=False)
        started = time.perf_counter()
        with (self._folder / "log").open("w") as log:
            self._process = subprocess.Popen(
                [*pinned(SERVER_CORE), *map(str, command)],
                env={name: value for name, value in os.environ.items() if not name.startswith("CAVEAT_")}
                | {"PYTHONPATH": os.pathsep.join(str(checkout / part) for part in ("service", "models"))},
                cwd=self._folder,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        try:
            self._await_answer(probe)
        except BaseException:
            self.close()
            raise
        self.ready_seconds = time.perf_counter() - started
        os.killpg(self._process.pid, signal.SIGSTOP)

    def close(self):
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._client.close()
        shutil.rmtree(self._folder)

    def answers(self, requests):
        """Several at a time, so that batches form."""
        with self.awake(), ThreadPoolExecutor(8) as pool:
            return list(pool.map(self._ask, requests))

    def load(self, requests, clients, seconds):
        """Requests a second, and each one's milliseconds."""
        bodies = self._folder / "bodies"
        bodies.write_text("".join(json.dumps(self._wrap(request)) + "\n" for request in requests))
        wrk = [
            "wrk",
            "-t1",
            f"-c{clients}",
            "-d10m",
            "--timeout=60s",
            "-s",
            HERE / "harness/load.lua",
            self.url,
        ]
        with self.awake():
            command = [*pinned(LOAD_CORE), *map(str, [*wrk, "--", bodies, seconds, clients])]
            run = json.loads(subprocess.check_output(command, timeout=seconds + 120).splitlines()[-1])
        if run["failed"] or not run["requests"]:
            raise RuntimeError(f"{self.name} failed {run['failed']} requests:\n{self._log()}")
        return {
            "rate": run["requests"] / run["seconds"],
            "requests": run["requests"],
            "latencies": run["latencies"],
        }

    def cpu_seconds(self):
        """Of its threads. psutil's figure moves in steps of 10 ms."""
        threads = Path(f"/proc/{self._process.pid}/task").glob("*/schedstat")
        return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9

    def megabytes(self, shared=False):
        """Resident memory of all its processes. Libraries that they share would count once for each."""
        usage = [process.memory_info() for process in self._processes()]
        return sum(part.rss - (0 if shared else part.shared) for part in usage) / 1e6

    @contextmanager
    def awake(self):
        os.killpg(self._process.pid, signal.SIGCONT)
        try:
            yield
        finally:
            os.killpg(self._process.pid, signal.SIGSTOP)

    def _await_answer(self, probe):
        deadline = time.monotonic() + 180
        while self._process.poll() is None and time.monotonic() < deadline:
            with suppress(httpx.HTTPError):
                return self._ask(probe)
            time.sleep(0.02)
        raise RuntimeError(f"{self.name} did not start:\n{self._log()}")

    def _wrap(self, request):
        if self.name != "MLServer":
            return request
        return {
            "inputs": [{"name": "request", "datatype": "BYTES", "shape": [1], "data": [json.dumps(request)]}]
        }

    def _ask(self, request):
        # A new connection each time: one kept alive would have timed out while the server was stopped.
        reply = self._client.post(self.url, json=self._wrap(request), headers={"Connection": "close"})
        answer = reply.raise_for_status().json()
        return json.loads(answer["outputs"][0]["data"][0]) if self.name == "MLServer" else answer

    def _processes(self):
        first = psutil.Process(self._process.pid)
        return [first, *first.children(recursive=True)]

    def _log(self):
        return (self._folder / "log").read_text()[-3000:]


def pinned(core):
    return ["taskset", "--cpu-list", str(core)]
