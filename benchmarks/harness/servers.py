"""Each server in its own environment and process group: on one core with wrk on another, or on all beside wrk."""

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
ENVIRONMENTS = Path(os.environ.get("PEERS_FOLDER", HERE.parent / ".venv-peers"))
CORES = sorted(os.sched_getaffinity(0))
LOAD_CORE, *_, SERVER_CORE = CORES

PEERS = {
    "FastAPI": [f"fastapi=={version('fastapi')}", f"uvicorn[standard]=={version('uvicorn')}"],
    "Mosec": ["mosec==0.9.8"],
    "LitServe": ["litserve==0.2.19"],
    # pip's search for OpenTelemetry packages that agree with each other fails without these.
    "MLServer": [
        "mlserver==1.7.1",
        "httptools",
        "uvloop==0.21.0",  # Its pool of workers does not start on a later one.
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
    wanted = [*PEERS[peer], *(f"{name}=={version(name)}" for name in (*PREDICTOR_NEEDS, "threadpoolctl"))]
    wanted.append(f"{runtime}{'[cuda,cudnn]' if device == 'cuda' else ''}=={version(runtime)}")
    record = python.parents[1] / "installed.json"
    if record.exists() and json.loads(record.read_text()) == wanted:
        return
    print(f"installing {peer}", file=sys.stderr)
    subprocess.run([sys.executable, "-m", "venv", "--clear", "--without-pip", record.parent], check=True)
    pip = [sys.executable, "-m", "pip", "--python", python, "install", "--quiet"]
    subprocess.run([*pip, *wanted], check=True)
    record.write_text(json.dumps(wanted))


class Server:
    """Stopped by SIGSTOP while it is not being measured, since some peers poll when they are idle.

    `batching` is a peer's largest batch and its wait in milliseconds, and `workers` its number of processes.
    `probe` is a request for it to answer. `command` starts any other server, and takes the port last.
    """

    def __init__(
        self,
        name,
        bundles,
        device,
        probe,
        batching=(1, 0),
        checkout=HERE.parent,
        command=None,
        cores=(SERVER_CORE,),
        workers=1,
        env=None,
    ):
        self.name, self.batching, self.workers = name, batching, workers
        self._load_cores = [LOAD_CORE] if list(cores) == [SERVER_CORE] else CORES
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
                workers,
            ]
        self._folder = Path(tempfile.mkdtemp())
        self._client = httpx.Client(headers={"Accept-Encoding": "identity"}, timeout=60, trust_env=False)
        started = time.perf_counter()
        with (self._folder / "log").open("w") as log:
            self._process = subprocess.Popen(
                [*pinned(cores), *map(str, command)],
                env={name: value for name, value in os.environ.items() if not name.startswith("CAVEAT_")}
                | {"PYTHONPATH": os.pathsep.join(str(checkout / part) for part in ("service", "models"))}
                | (env or {}),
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
        with self.awake():
            return self.wrk(requests, clients, seconds)

    def wrk(self, requests, clients, seconds):
        """The same, for a server that is awake."""
        with tempfile.NamedTemporaryFile("w", buffering=1, dir=self._folder) as bodies:
            bodies.writelines(json.dumps(self._wrap(request)) + "\n" for request in requests)
            flags = ["-t1", f"-c{clients}", "-d10m", "--timeout=60s", f"-s{HERE / 'harness/load.lua'}"]
            command = [
                *pinned(self._load_cores),
                "wrk",
                *flags,
                self.url,
                "--",
                bodies.name,
                f"{seconds}",
                f"{clients}",
            ]
            run = json.loads(subprocess.check_output(command, timeout=seconds + 120).splitlines()[-1])
        if run["failed"] or not run["requests"]:
            raise RuntimeError(f"{self.name} failed {run['failed']} requests:\n{self._log()}")
        return {
            "rate": run["requests"] / run["seconds"],
            "requests": run["requests"],
            "latencies": run["latencies"],
        }

    def cpu_seconds(self):
        return sum(map(cpu_seconds, self.processes()))

    def megabytes(self):
        """Of all its processes. A page that several share counts once."""
        return sum(process.memory_full_info().pss for process in self.processes()) / 1e6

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

    def processes(self):
        first = psutil.Process(self._process.pid)
        return [first, *first.children(recursive=True)]

    def _log(self):
        return (self._folder / "log").read_text()[-3000:]


def cpu_seconds(process):
    """Of its threads. psutil's figure moves in steps of 10 ms."""
    threads = Path(f"/proc/{process.pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


def pinned(cores):
    return ["taskset", "--cpu-list", ",".join(map(str, cores))]
