"""The limits on what a request may hold, and on what all of them hold together."""

import gzip
import json
import threading
import time
import tracemalloc
import zlib
from base64 import b64encode
from contextlib import suppress

import pytest
from PIL import Image

from caveat.server.budget import ByteBudget, Reservation
from caveat.server.counts import SharedCounts
from caveat.server.pipeline import SMALL_BODY
from caveat.server.replies import Refusal
from tests import tiny
from tests.server.harness import (
    PATIENCE,
    connect,
    eventually,
    head,
    photo,
    read_response,
    request_for,
    running,
)

MIB = 2**20


@pytest.fixture(scope="module")
def strict(bundles):
    limits = dict(max_body_bytes=MIB, max_rows=5, max_images=2, max_pixels=10_000, max_json_values=1000)
    with running(bundles, max_map_bytes=10_000, max_inflight_bytes=2 * MIB, **limits) as service:
        yield service


def test_the_default_limits_are_published(http):
    assert http.get("/models/depth").json()["limits"] == {
        "max_body_bytes": 32 * MIB,
        "max_rows": 10_000,
        "max_images": 64,
        "max_texts": 256,
        "max_pixels": 64_000_000,
        "max_json_values": 2_000_000,
        "max_map_bytes": 64 * MIB,
        "timeout_seconds": 30,
    }


def test_an_announced_body_past_the_limit_is_refused_before_it_is_sent(served):
    with connect(served.url) as connection:
        connection.sendall(head("/predict", 32 * MIB + 1, "Expect: 100-continue"))
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_a_chunked_body_is_refused_as_soon_as_it_passes_the_limit(strict):
    with connect(strict.url) as connection:
        connection.sendall(b"POST /predict HTTP/1.1\r\nHost: test\r\nTransfer-Encoding: chunked\r\n\r\n")
        connection.sendall(b"%x\r\n%b\r\n" % (MIB + 1, b" " * (MIB + 1)))
        status, body = read_response(connection)
    assert status == 413 and b"1048576 bytes" in body


def test_a_body_exactly_at_the_limit_is_answered(strict):
    body = json.dumps(request_for("regression")).ljust(MIB)
    assert strict.client.post("/predict", content=body).status_code == 200


@pytest.mark.parametrize(("name", "most", "noun"), [("regression", 5, "rows"), ("shapes", 2, "images")])
def test_too_many_inputs_are_refused_with_the_limit(strict, name, most, noun):
    assert strict.post(request_for(name, most)).status_code == 200
    response = strict.post(request_for(name, most + 1))
    assert response.status_code == 413 and f"{most} {noun}" in response.text


def test_an_image_with_too_many_pixels_is_refused_from_its_header(strict):
    request = request_for("shapes")
    header = tiny.image_file(Image.new("L", (101, 100)))[:45]
    request["inputs"].append({"image": b64encode(header).decode()})
    response = strict.post(request)
    assert response.status_code == 413
    assert response.json()["detail"][0]["loc"] == ["body", "inputs", 1, "image"]


def test_maps_at_the_photos_size_are_limited(strict):
    assert (
        strict.client.post("/predict/depth?map_size=input&maps=prediction", content=photo()).status_code
        == 200
    )
    assert strict.client.post("/predict/depth?map_size=input", content=photo()).status_code == 413


def test_json_with_too_many_values_is_refused_unparsed(strict):
    response = strict.client.post("/predict", content="[]," * 600 + "not even JSON")
    assert response.status_code == 413 and "1000 JSON values" in response.text


@pytest.mark.parametrize("path", ["/predict", "/v2/models/depth/infer"])
def test_a_compression_bomb_is_not_inflated_past_the_limit(strict, path):
    bomb = gzip.compress(bytes(64 * MIB), 1)
    tracemalloc.start()
    try:
        response = strict.client.post(path, content=bomb, headers={"Content-Encoding": "gzip"})
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert response.status_code == 413
    assert peak < 16 * MIB


@pytest.mark.parametrize(
    ("encoding", "body", "status"),
    [
        ("br", b"{}", 415),
        ("gzip", b"{}", 400),
        ("gzip", gzip.compress(b"{}")[:-3], 400),
        ("deflate", zlib.compress(b"{}") + b"more", 400),
    ],
    ids=["unknown", "not compressed", "cut short", "trailing bytes"],
)
def test_a_body_must_be_in_the_encoding_that_it_claims(strict, encoding, body, status):
    assert (
        strict.client.post("/predict", content=body, headers={"Content-Encoding": encoding}).status_code
        == status
    )


def test_large_requests_at_once_get_429_while_small_ones_pass(strict):
    budget, large = strict.service.budget, json.dumps(request_for("regression")).ljust(MIB)
    eventually(lambda: budget.used == 0)
    with connect(strict.url) as first, connect(strict.url) as second:
        for count, connection in enumerate([first, second], 1):
            connection.sendall(head("/predict", MIB) + b" " * (MIB - 1))
            eventually(lambda: budget.used == count * (MIB - 1))  # noqa: B023
        assert strict.client.post("/predict", content=large).status_code == 429
        assert strict.post(request_for("regression")).status_code == 200
    eventually(lambda: budget.used == 0)
    assert strict.client.post("/predict", content=large).status_code == 200


def test_a_body_that_stalls_is_given_up(bundles):
    with running(bundles / "regression", timeout_seconds=0.1) as service, connect(service.url) as connection:
        connection.sendall(head("/predict", 100) + b"{")
        assert read_response(connection)[0] == 408
        assert connection.recv(1) == b""


@pytest.mark.parametrize("size", [0, SMALL_BODY + 1], ids=["small request", "large request"])
def test_a_response_that_is_never_read_is_given_up(bundles, size):
    file = tiny.image_file(Image.new("L", (1000, 1000))).ljust(size)
    with running(bundles / "depth") as service, connect(service.url) as connection:
        gate, _ = service.block("depth")
        connection.sendall(head("/predict/depth?map_size=input", len(file)) + file)
        eventually(lambda: service.service.budget.used > 20_000_000)
        service.service.settings.timeout_seconds = 0.1
        gate.open.set()
        eventually(lambda: service.service.budget.used == 0)
        assert connection.recv(12) == b"HTTP/1.1 200"


@pytest.mark.parametrize("name", ["Upgrade", "upgrade", "UPGRADE"])
def test_a_client_that_offers_http2_is_answered_in_http1_however_its_head_is_cut(strict, name):
    body = json.dumps(request_for("regression")).encode()
    offer = ["Connection: Upgrade, HTTP2-Settings", "HTTP2-Settings: AAMAAABk", f"{name}: h2c"]
    sent = head("/predict", len(body), *offer) + body
    end = sent.index(b"\r\n\r\n")
    with connect(strict.url) as connection:
        for cut in [0, 20, *range(end - 8, end + 6)]:
            connection.sendall(sent[:cut])
            strict.client.get("/health/live")  # By its answer, the first part has been read.
            connection.sendall(sent[cut:])
            assert read_response(connection)[0] == 200


@pytest.mark.parametrize("opening", [b"NOT HTTP", head("/predict", "many"), b"GET / HTTP/1.1\r\nCookie: "])
def test_the_refusal_of_a_broken_head_arrives_though_much_follows_it(strict, opening):
    with connect(strict.url) as connection:
        connection.sendall(opening + b"a" * 8 * MIB)
        assert read_response(connection)[0] == 400
        assert connection.recv(1) == b""


def test_headers_without_end_are_refused(strict):
    with connect(strict.url) as connection:
        connection.sendall(b"GET / HTTP/1.1\r\nCookie: ".ljust(2**16 + 1, b"a"))
        assert read_response(connection)[0] == 400


def test_trailers_without_end_are_refused(strict):
    opening = b"POST /predict HTTP/1.1\r\nHost: test\r\nTransfer-Encoding: chunked\r\n\r\n1\r\n{\r\n0\r\n"
    with connect(strict.url) as connection:
        connection.sendall(opening)
        eventually(lambda: strict.service.budget.used)
        connection.sendall(b"Checksum: ".ljust(2**16 + 1, b"a"))
        assert read_response(connection)[0] == 400


@pytest.mark.parametrize("rest", [b"{", b"{}"])
def test_a_connection_that_falls_silent_after_an_early_refusal_is_closed(bundles, rest):
    with running(bundles / "regression", keep_alive=0.5) as service, connect(service.url) as connection:
        connection.sendall(head("/predict/unknown", 2))
        assert read_response(connection)[0] == 404
        with suppress(ConnectionError):  # On a busy machine it has been closed by now.
            connection.sendall(rest)
            assert connection.recv(1) == b""


def test_a_body_that_waited_for_a_parser_past_its_deadline_is_not_parsed(bundles):
    with running(bundles / "regression", timeout_seconds=0.2) as service:
        free = threading.Event()
        for _ in range(2):
            service.service.parsers.submit(free.wait, PATIENCE)
        with connect(service.url) as connection:
            connection.sendall(head("/predict", 8, "Content-Encoding: gzip") + b"not gzip")
            eventually(lambda: service.service.budget.used)
            time.sleep(0.25)
            free.set()
            assert read_response(connection)[0] == 504


@pytest.mark.parametrize("sent", [b"", b"POST /predict HTTP/1.1\r\nHo"])
def test_a_connection_whose_headers_never_come_is_closed(bundles, sent):
    with running(bundles / "regression", keep_alive=0.2) as service, connect(service.url) as connection:
        connection.sendall(sent)
        assert connection.recv(1) == b""


def test_one_request_at_a_time_may_pass_the_budget_without_shutting_out_the_rest():
    budget = ByteBudget(10, SharedCounts())
    small, huge, second_huge = Reservation(budget), Reservation(budget), Reservation(budget)
    huge.grow(3)
    huge.grow(100)
    small.grow(5)
    with pytest.raises(Refusal):
        second_huge.grow(100)
    assert budget.used == 108
    huge.release()
    second_huge.grow(100)
    for reservation in (small, second_huge):
        reservation.release()
        reservation.grow(1)
    assert budget.used == 0


def test_a_large_image_waits_for_room_across_models_and_a_small_one_does_not(bundles):
    file = tiny.image_file(Image.new("L", (1500, 1000)))
    with running(bundles, max_pixels=2_000_000) as service:
        with service.service.registry._pixels.hold(2_000_000):
            large = service.pool.submit(service.client.post, "/predict/depth", content=file)
            eventually(lambda: service.service.in_flight)
            assert service.post(request_for("shapes")).status_code == 200
            with pytest.raises(TimeoutError):
                large.result(0.2)
        assert large.result().status_code == 200
