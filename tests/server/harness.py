"""The real server in a thread of the test's own process, where a test can hold a model's worker still."""

import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.client import HTTPResponse

import httpx
import orjson
from prometheus_client.parser import text_string_to_metric_families

from caveat.server import Settings, create_app
from caveat.server.process import Server
from caveat.server.run import bind
from tests import tiny

PATIENCE = 60


def eventually(condition):
    """Waits for what must happen, however busy the machine is."""
    end = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < end, "it never happened"
        time.sleep(0.01)
    return found


def request_for(name, count=1, seed=0, **options):
    inputs = [tiny.request_input(given) for given in tiny.examples(name, count, seed).inputs]
    return {"model": name, "inputs": inputs, **options}


def photo(name="depth", **options):
    return tiny.image_file(tiny.examples(name, 1).inputs[0], **options)


def samples(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return [sample for family in families for sample in family.samples]


def total(found, name, **labels):
    """The sum of the matching series, or None if there is none."""
    values = [s.value for s in found if s.name == name and labels.items() <= s.labels.items()]
    return sum(values) if values else None


def connect(url):
    address = httpx.URL(url)
    return socket.create_connection((address.host, address.port), timeout=PATIENCE)


def head(path, length, *headers):
    return "\r\n".join(
        [f"POST {path} HTTP/1.1", "Host: test", f"Content-Length: {length}", *headers, "", ""]
    ).encode()


def read_response(connection):
    with HTTPResponse(connection) as response:
        response.begin()
        return response.status, response.read()


class Gate:
    """Stands in front of a predictor: its batches wait until `open` is set, and are recorded."""

    def __init__(self, predictor):
        self.open, self.batches = threading.Event(), []
        self._answer = predictor.answer
        predictor.answer = self

    def __call__(self, batch, options):
        self.batches.append(len(batch))
        assert self.open.wait(PATIENCE)
        return self._answer(batch, options)


class Running:
    def __init__(self, app, server, client, pool):
        self.service, self.server, self.client, self.pool = app.service, server, client, pool
        self.models, self.url = app.service.registry.models, str(client.base_url)
        self.gates = []

    def post(self, request):
        return self.client.post("/predict", content=orjson.dumps(request))

    def submit(self, request):
        return self.pool.submit(self.post, request)

    def block(self, name):
        """Leaves the model's worker inside a first request. Returns the gate, and that request's future."""
        gate = Gate(self.models[name].predictor)
        self.models[name]._worker.is_quick = lambda calls: False  # The gate would hold the event loop.
        self.gates.append(gate)
        first = self.submit(request_for(name))
        eventually(lambda: gate.batches)
        return gate, first

    def enqueue(self, *requests):
        """Returns their futures once all of them are decoded and wait for the worker."""
        futures = []
        for request in requests:
            queue = self.models[request["model"]]._worker.queue
            before = len(queue)
            futures.append(self.submit(request))
            eventually(lambda: len(queue) > before)  # noqa: B023
        return futures


@contextmanager
def running(*paths, keep_alive=None, **settings):
    app = create_app(Settings(paths=paths, device="cpu", threads=1, **settings))
    server = Server(app)
    server.config.timeout_keep_alive = keep_alive or server.config.timeout_keep_alive
    with bind("127.0.0.1", 0) as listener, ThreadPoolExecutor(16) as pool:
        listener.listen()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=[[listener.dup()]])
        thread.start()
        with httpx.Client(base_url=url, timeout=PATIENCE, verify=False) as client:
            service = Running(app, server, client, pool)
            try:
                yield service
            finally:
                for gate in service.gates:
                    gate.open.set()
                server.should_exit = True
                thread.join()
