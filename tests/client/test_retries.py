"""Against a small server that refuses as it is told to. The clients' waits are recorded, not waited."""

import asyncio
import json
import socket
import threading
import time
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

import caveat
import caveat.client

OK = (200, {}, json.dumps({"models": [{"name": "m"}]}))
DROP = None


def busy(status=429, after="2"):
    return status, {"Retry-After": after} if after else {}, json.dumps({"detail": "the queue is full"})


class Scripted(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.paths.append(self.path)
        if reply := self.server.replies.pop(0):
            status, headers, body = reply
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body.encode())

    def log_message(self, *message):
        pass


@pytest.fixture(scope="module")
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Scripted) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield server
        server.shutdown()


@pytest.fixture(params=["sync", "async"])
def ask(request, server, monkeypatch):
    def ask(*replies, **options):
        server.replies, server.paths = list(replies), []
        url = f"http://127.0.0.1:{server.server_port}/behind/a/proxy"
        if request.param == "sync":
            with caveat.Client(url, **options) as client:
                return client.models()

        async def models():
            async with caveat.AsyncClient(url, **options) as client:
                return await client.models()

        return asyncio.run(models())

    async def record(seconds):
        ask.waits.append(seconds)

    ask.waits = []
    monkeypatch.setattr(caveat.client, "time", SimpleNamespace(sleep=ask.waits.append))
    monkeypatch.setattr(caveat.client, "asyncio", SimpleNamespace(sleep=record, to_thread=asyncio.to_thread))
    return ask


def test_it_waits_as_long_as_it_is_told_to_and_tries_again(ask, server):
    replies = busy(429, "2"), busy(503, formatdate(time.time() + 40, usegmt=True)), busy(503, None), DROP, OK
    assert ask(*replies) == [{"name": "m"}]
    assert server.paths == ["/behind/a/proxy/models"] * 5
    seconds, until_date, untold, dropped = ask.waits
    assert 2 <= seconds <= 2.5
    assert 10 < until_date <= 50
    assert 0 < untold < dropped


def test_it_gives_up_with_the_servers_message(ask, server):
    with pytest.raises(caveat.ServiceError, match="429: the queue is full") as error:
        ask(*[busy()] * 9, retries=2)
    assert error.value.status == 429
    assert len(server.paths) == 3


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (busy(after="3600"), "the queue is full"),
        ((502, {}, "<html>"), "502: Bad Gateway"),
        ((200, {}, "<html>"), "does not answer as a Caveat service does"),
    ],
)
def test_it_does_not_retry_where_that_would_not_help(ask, server, reply, message):
    with pytest.raises(caveat.ServiceError, match=message):
        ask(reply, OK)
    assert len(server.paths) == 1


def test_a_refused_connection_is_retried_only_for_a_service_that_has_answered(monkeypatch):
    waits = []
    monkeypatch.setattr(caveat.client, "time", SimpleNamespace(sleep=waits.append))
    with ThreadingHTTPServer(("127.0.0.1", 0), Scripted) as brief:
        brief.replies, brief.paths = [OK], []
        threading.Thread(target=brief.handle_request).start()
        known, fresh = (caveat.Client(f"http://127.0.0.1:{brief.server_port}", retries=3) for _ in range(2))
        assert known.models()
    for client, tries in [(fresh, 0), (known, 3)]:
        with client, pytest.raises(caveat.ServiceError, match="no answer"):
            client.models()
        assert len(waits) == tries


def test_no_answer_names_the_server_but_not_its_password():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{closed.getsockname()[1]}"
        with (
            caveat.Client(f"http://me:secret@{place}") as client,
            pytest.raises(caveat.ServiceError) as error,
        ):
            client.models()
    assert str(error.value).startswith(f"no answer from {place}")
    assert error.value.status is None


@pytest.mark.parametrize(
    "url", ["localhost:8000", "", "http://", "http://localhost:port", "http://localhost:99999"]
)
def test_a_bad_url_is_refused_at_once(url):
    with pytest.raises(caveat.ServiceError, match="must be like http://"):
        caveat.Client(url)
