"""A small request takes the fast path and any other goes over ASGI. No client may see a difference."""

import random
import socket
import tomllib
from http.client import parse_headers
from importlib.metadata import version
from pathlib import Path

import orjson
import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from caveat.server.pipeline import SMALL_BODY
from caveat.server.transport import connection as connection_module
from caveat.server.transport.fast_path import FastPath
from tests.server.harness import (
    connect,
    eventually,
    head,
    photo,
    read_response,
    request_for,
    running,
    samples,
    total,
)

ROW = orjson.dumps(request_for("regression"))
KEY = "Authorization: Bearer secret"


@pytest.fixture(scope="module")
def service(bundles):
    with running(bundles, api_key="secret") as service:
        service.client.headers["Authorization"] = "Bearer secret"
        yield service


@pytest.fixture
def fast(monkeypatch):
    """The bodies that took the fast path."""
    bodies, start = [], FastPath.start

    def record(self, service, url, headers, body, keep_alive):
        bodies.append(body)
        start(self, service, url, headers, body, keep_alive)

    monkeypatch.setattr(FastPath, "start", record)
    monkeypatch.setattr(connection_module, "BODY_PATIENCE_SECONDS", 60)
    return bodies


def whole(path, body, *headers):
    return head(path, len(body), *headers) + body


def chunked(path, body, *headers):
    opening = head(path, 0, *headers).replace(b"Content-Length: 0", b"Transfer-Encoding: chunked")
    return opening + b"%x\r\n%b\r\n0\r\n\r\n" % (len(body), body)


def next_response(stream):
    status, headers = stream.readline(), parse_headers(stream)
    return int(status.split()[1]), dict(headers), stream.read(int(headers["content-length"]))


@pytest.mark.parametrize(
    ("path", "body", "headers", "status"),
    [
        ("/predict", ROW, [KEY], 200),
        ("/predict", ROW, [KEY, "Connection: close"], 200),
        ("/predict/shapes?confidence=0.5", photo("shapes"), [KEY], 200),
        ("/predict", ROW, [], 401),
        ("/predict", b"{", [KEY], 400),
        ("/predict", b'{"model": "regression", "inputs": [{}]}', [KEY], 422),
        ("/predict/unknown", b"x", [KEY], 404),
        ("/v2/models/regression/versions/0/infer", b"{}", [KEY], 404),
        ("/v2/models/regression/infer", b"{}", [KEY], 400),
    ],
    ids=lambda value: value if isinstance(value, str | int) else "",
)
def test_both_ways_give_the_same_response(service, fast, path, body, headers, status):
    responses = []
    for form in (whole, chunked):
        with connect(service.url) as connection, connection.makefile("rb") as stream:
            connection.sendall(form(path, body, "X-Request-ID: mine", *headers))
            responses.append(next_response(stream))
            del responses[-1][1]["date"]
            if "Connection: close" in headers:
                assert stream.read() == b""
    assert fast == [body]
    assert responses[0] == responses[1]
    assert responses[0][0] == status


def test_with_the_fast_path_off_plain_uvicorn_gives_the_same_answer(service, bundles, fast):
    with running(bundles / "regression", fast_path=False) as plain:
        answer = plain.client.post("/predict", content=ROW)
        assert {type(each).__name__ for each in plain.server.server_state.connections} == {"H11Protocol"}
    assert fast == []
    assert answer.content == service.client.post("/predict", content=ROW).content
    assert fast == [ROW]


def test_no_later_uvicorn_than_the_one_tested_can_be_installed():
    project = tomllib.loads(Path(__file__).parents[2].joinpath("pyproject.toml").read_text())["project"]
    (allowed,) = [r.specifier for r in map(Requirement, project["dependencies"]) if r.name == "uvicorn"]
    tested = Version(version("uvicorn"))
    assert tested in allowed
    assert f"{tested.major}.{tested.minor + 1}" not in allowed


@pytest.mark.parametrize("seed", range(20))
def test_pipelined_requests_are_answered_in_order_however_they_are_cut(service, seed):
    chance = random.Random(seed)
    kinds = [
        (lambda *headers: whole("/predict", ROW, *headers), 200),
        (lambda *headers: whole("/predict/depth", photo(), *headers), 200),
        (lambda *headers: whole("/predict", ROW.ljust(SMALL_BODY + 1), *headers), 200),
        (lambda *headers: chunked("/predict", ROW, *headers), 200),
        (lambda *headers: whole("/predict", b"{", *headers), 400),
        (lambda *headers: whole("/health/live", b"", *headers).replace(b"POST", b"GET"), 200),
    ]
    chosen = chance.choices(kinds, k=6)
    sent = b"".join(form(KEY, f"X-Request-ID: {at}") for at, (form, _) in enumerate(chosen))
    cuts = sorted(chance.sample(range(len(sent)), seed))
    with connect(service.url) as connection, connection.makefile("rb") as stream:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        responses = service.pool.submit(lambda: [next_response(stream) for _ in chosen])
        for start, end in zip([0, *cuts], [*cuts, None], strict=True):
            connection.sendall(sent[start:end])
        found = [(headers["x-request-id"], status) for status, headers, _ in responses.result()]
    assert found == [(str(at), status) for at, (_, status) in enumerate(chosen)]
    eventually(lambda: service.service.in_flight == service.service.budget.used == 0)


def test_a_body_sent_after_its_head_takes_the_fast_path(service, fast):
    with connect(service.url) as connection, connection.makefile("rb") as stream:
        connection.sendall(head("/predict", len(ROW), KEY))
        assert service.client.get("/health/live").status_code == 200
        connection.sendall(ROW)
        assert next_response(stream)[0] == 200
    assert fast == [ROW]


def test_a_slow_body_is_on_the_budget_and_loses_no_byte(service):
    with connect(service.url) as connection, connection.makefile("rb") as stream:
        connection.sendall(whole("/predict", ROW, KEY)[:-5])
        eventually(lambda: service.service.budget.used == len(ROW) - 5)
        connection.sendall(ROW[-5:])
        assert next_response(stream)[2] == service.client.post("/predict", content=ROW).content


def test_a_client_that_leaves_within_its_body_is_counted(service, fast):
    def left():
        return total(samples(service.client), "caveat_request_duration_seconds_count", status="499") or 0

    before = left()
    with connect(service.url) as connection:
        connection.sendall(whole("/predict", ROW, KEY)[:-5])
    eventually(lambda: left() == before + 1)
    assert fast == []


def test_a_connection_is_closed_when_idle_but_not_while_it_waits_for_an_answer(bundles):
    with running(bundles / "regression", keep_alive=0.5) as service:
        gate, _ = service.block("regression")
        with connect(service.url) as waiting, waiting.makefile("rb") as stream:
            waiting.sendall(whole("/predict", ROW))
            with connect(service.url) as idle:
                assert idle.recv(1) == b""
            gate.open.set()
            assert next_response(stream)[0] == 200
            assert stream.read() == b""


def test_a_url_too_long_for_uvicorn_is_refused_without_its_body(service):
    with connect(service.url) as connection, connection.makefile("rb") as stream:
        connection.sendall(head("/predict/" + "a" * 66_000, 10))
        assert next_response(stream)[0] == 400


def test_a_request_whose_body_is_on_its_way_at_shutdown_is_told_to_retry(bundles, fast):
    with running(bundles / "regression") as service, connect(service.url) as connection:
        connection.sendall(head("/predict", len(ROW)))
        assert service.client.get("/health/live").status_code == 200
        service.server.should_exit = True
        assert read_response(connection)[0] == 503


def test_a_response_that_cannot_be_written_costs_only_its_own_connection(bundles, monkeypatch):
    def fail(*_):
        monkeypatch.undo()
        raise MemoryError

    with running(bundles / "regression") as service:
        gate, _ = service.block("regression")
        with connect(service.url) as lost, connect(service.url) as other, other.makefile("rb") as stream:
            service.service.settings.timeout_seconds = 0.1
            monkeypatch.setattr(FastPath, "_write", fail)
            lost.sendall(whole("/predict", ROW))
            assert lost.recv(1) == b""
            other.sendall(whole("/predict", ROW))
            assert next_response(stream)[0] == 504
        gate.open.set()
        eventually(lambda: service.service.in_flight == service.service.budget.used == 0)


def test_a_repeated_head_is_answered_as_its_first_was_and_is_never_seen_within_a_body(service):
    """Such a head skips the parser."""
    request, wrong = whole("/predict", ROW, KEY), whole("/predict", b"{".ljust(len(ROW)), KEY)
    with connect(service.url) as connection:
        for sent, status in [(request, 200), (request, 200), (wrong, 400), (request, 200)]:
            connection.sendall(sent)
            assert read_response(connection)[0] == status
        connection.sendall(head("/predict", len(request), KEY))
        eventually(lambda: service.service.in_flight)
        connection.sendall(request)
        assert read_response(connection)[0] == 400
        connection.sendall(request)
        assert read_response(connection)[0] == 200
