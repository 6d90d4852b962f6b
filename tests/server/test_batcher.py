"""Batching, overload and deadlines, with a real model whose worker the test holds still."""

import gc
import threading
import time
from functools import partial

import orjson
import pytest
from PIL import Image

import caveat
from caveat.server.batching import batcher, worker
from caveat.server.budget import PixelBudget
from caveat.server.pipeline import SMALL_BODY
from caveat.server.request import HttpRequest
from tests import tiny
from tests.answers import assert_same_answers
from tests.server.harness import (
    PATIENCE,
    connect,
    eventually,
    head,
    photo,
    request_for,
    running,
    samples,
    total,
)


@pytest.fixture(params=[1, 2], ids=["one core", "two cores"])
def cores(request, monkeypatch):
    """With one, the worker decodes small images itself."""
    monkeypatch.setattr(batcher, "usable_cores", lambda: request.param)
    monkeypatch.setattr(worker, "DECODING_SECONDS", PATIENCE)


@pytest.mark.usefixtures("cores")
@pytest.mark.parametrize("name", ["regression", "shapes", "depth"])
def test_queued_requests_share_a_batch_and_each_gets_its_own_answer(bundles, name):
    requests = [
        request_for(name, count, seed=count, confidence=0.5 + count / 10, false_alarm_rate=count / 10)
        for count in (1, 2, 3, 4)
    ]
    with running(bundles / name) as service:
        gate, _ = service.block(name)
        futures = service.enqueue(*requests)
        assert total(samples(service.client), "caveat_queue_depth") == 4
        gate.open.set()
        answers = [future.result().json()["results"] for future in futures]
    # The first request ran alone, without waiting for company.
    assert gate.batches == [1, 10]
    model = caveat.load(bundles / name)
    for answer, request in zip(answers, requests, strict=True):
        del request["model"]
        assert_same_answers(answer, [result.to_dict() for result in model.predict(**request)])


@pytest.mark.parametrize(
    ("name", "bad", "field"),
    [("regression", tiny.ROW | {"x": "bad"}, "x"), ("shapes", {"image": "AAAA"}, "image")],
)
@pytest.mark.parametrize("cores", [1], indirect=True)
def test_a_bad_input_fails_only_its_own_request_and_the_rest_share_a_batch(bundles, cores, name, bad, field):
    # The last is too large for the worker to decode, and reaches it as a tensor.
    first, faulty, *others = (request_for(name, count, seed=count) for count in (1, 2, 3, 20))
    faulty["inputs"][1] = bad
    with running(bundles / name) as service:
        gate, _ = service.block(name)
        futures = service.enqueue(first, faulty, *others)
        gate.open.set()
        refused = futures.pop(1).result()
        assert (refused.status_code, refused.json()["detail"][0]["loc"]) == (
            422,
            ["body", "inputs", 1, field],
        )
        for future, request in zip(futures, [first, *others], strict=True):
            assert_same_answers(future.result().json()["results"], service.post(request).json()["results"])
    assert gate.batches[:2] == [1, 24]


@pytest.mark.parametrize(("counts", "batches"), [([2, 20, 3, 4], [22, 3, 4]), ([2, 3, 4], [2, 3, 4])])
def test_slow_decoding_in_the_worker_does_not_hold_back_the_requests_before_it(
    bundles, monkeypatch, counts, batches
):
    monkeypatch.setattr(batcher, "usable_cores", lambda: 1)
    monkeypatch.setattr(worker, "DECODING_SECONDS", -1)
    with running(bundles / "shapes") as service:
        gate, _ = service.block("shapes")
        futures = service.enqueue(*(request_for("shapes", count) for count in counts))
        gate.open.set()
        assert [len(future.result().json()["results"]) for future in futures] == counts
    assert gate.batches == [1, *batches]


@pytest.mark.parametrize("cores", [1], indirect=True)
def test_a_large_image_among_thumbnails_is_on_the_pixel_budget(bundles, cores, monkeypatch):
    held, hold = [], PixelBudget.hold
    monkeypatch.setattr(PixelBudget, "hold", lambda self, pixels: held.append(pixels) or hold(self, pixels))
    large = {"model": "shapes", "inputs": [tiny.request_input(Image.new("L", (1100, 1000)))]}
    with running(bundles / "shapes") as service:
        gate, _ = service.block("shapes")
        futures = service.enqueue(request_for("shapes", 2), large)
        gate.open.set()
        assert [future.result().status_code for future in futures] == [200, 200]
    assert (gate.batches, held) == ([1, 3], [1_100_000])


def test_a_decoding_thread_that_cannot_start_fails_one_request(bundles, monkeypatch):
    def refuse():
        raise RuntimeError("can't start new thread")

    with running(bundles / "regression") as service:
        gate, _ = service.block("regression")
        with monkeypatch.context() as patch:
            patch.setattr(service.models["regression"]._decoders, "_adjust_thread_count", refuse)
            assert service.post(request_for("regression", 20)).status_code == 500
        (later,) = service.enqueue(request_for("regression", 30))
        gate.open.set()
        assert later.result().status_code == 200
    assert gate.batches == [1, 30]


def test_a_fault_in_a_batch_fails_only_the_request_that_caused_it(bundles, caplog):
    with running(bundles / "regression") as service:
        predictor = service.models["regression"].predictor
        answer = predictor.answer

        def faulty(batch, options):
            if any(asked.confidence == 0.66 for asked in options):
                raise RuntimeError("out of memory")
            return answer(batch, options)

        predictor.answer = faulty
        gate, _ = service.block("regression")
        futures = service.enqueue(*(request_for("regression", confidence=c) for c in (0.5, 0.66, 0.8)))
        gate.open.set()
        responses = [future.result() for future in futures]
        assert [response.status_code for response in responses] == [200, 500, 200]
        assert service.client.get("/health/ready").status_code == 200
    assert "out of memory" in caplog.text
    assert responses[1].headers["x-request-id"] in [getattr(r, "request_id", None) for r in caplog.records]


def test_a_full_queue_refuses_at_once_and_leaves_other_models_and_health_alone(bundles):
    with running(bundles, max_queue=3) as service:
        gate, first = service.block("depth")
        queued = service.enqueue(request_for("depth"), request_for("depth"))
        for refused in [
            service.post(request_for("depth")),
            service.client.post("/predict/depth", content=photo()),
            service.client.post("/v2/models/depth/infer"),
        ]:
            assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
        assert service.post(request_for("regression")).status_code == 200
        assert service.post(request_for("shapes")).status_code == 200
        assert service.client.get("/health/ready").status_code == 200
        gate.open.set()
        assert [future.result().status_code for future in [first, *queued]] == [200] * 3
        assert service.post(request_for("depth")).status_code == 200


def test_one_model_cannot_take_the_whole_byte_budget(bundles):
    with running(bundles, max_inflight_bytes=1_000_000) as service:
        service.block("depth")
        # Each is about 220 kB with its maps.
        service.enqueue(request_for("depth", 8), request_for("depth", 8))
        assert service.post(request_for("depth", 8)).status_code == 429
        assert service.post(request_for("regression", 100)).status_code == 200


def test_a_request_that_would_wait_too_long_is_refused_at_once(bundles):
    with running(bundles / "depth", timeout_seconds=16) as service:
        gate, first = service.block("depth")
        time.sleep(0.2)  # So the model is known to take at least this long for a photo.
        gate.open.set()
        first.result()
        service.block("depth")
        # Half of the deadline is gone with 40 photos ahead.
        service.enqueue(request_for("depth", 40))
        assert service.post(request_for("depth")).status_code == 429


def test_work_past_its_deadline_gets_a_504_and_never_runs(bundles):
    with running(bundles / "regression") as service:
        gate, first = service.block("regression")
        service.service.settings.timeout_seconds = 0.2
        late = service.post(request_for("regression", 7))
        service.service.settings.timeout_seconds = 30
        assert (late.status_code, late.json()) == (504, {"detail": "no answer within the deadline of 0.2 s"})
        gate.open.set()
        assert first.result().status_code == service.post(request_for("regression", 2)).status_code == 200
    assert gate.batches == [1, 2]


@pytest.mark.parametrize("size", [0, SMALL_BODY + 1], ids=["small request", "large request"])
def test_work_whose_client_left_never_runs(bundles, size):
    body = orjson.dumps(request_for("regression", 7)).ljust(size)
    with running(bundles / "regression") as service:
        gate, _ = service.block("regression")
        with connect(service.url) as connection:
            connection.sendall(head("/predict", len(body)) + body)
            eventually(lambda: service.models["regression"].waiting)
        eventually(
            lambda: total(samples(service.client), "caveat_request_duration_seconds_count", status="499")
        )
        gate.open.set()
        assert service.post(request_for("regression", 2)).status_code == 200
    assert gate.batches == [1, 2]


def test_a_large_request_stops_between_batches_when_its_client_leaves(bundles):
    body = orjson.dumps({"inputs": [tiny.ROW] * 5000})
    with running(bundles / "regression") as service:
        gate, first = service.block("regression")
        gate.open.set()
        first.result()
        gate.open.clear()
        with connect(service.url) as connection:
            connection.sendall(head("/predict", len(body)) + body)
            eventually(lambda: len(gate.batches) == 2)
        eventually(lambda: not service.service.in_flight)
        gate.open.set()
        assert service.post(request_for("regression", 2)).status_code == 200
    assert gate.batches == [1, 1024, 2]


@pytest.mark.usefixtures("cores")
def test_an_ended_request_is_freed_without_the_garbage_collector(bundles):
    def alive():
        return [found for found in gc.get_objects() if type(found) is HttpRequest and found.limits is limits]

    with running(bundles) as service:
        limits = service.service.settings
        gc.disable()
        try:
            gate, first = service.block("depth")
            assert len(alive()) == 1
            gate.open.set()
            assert first.result().status_code == 200
            for body in [b"{", b" " * 100_000, b'{"model": "depth", "inputs": [{"image": "AAAA"}]}']:
                assert service.client.post("/predict", content=body).status_code in (400, 422)
            for row, status in [(tiny.ROW, 200), ({}, 422)]:
                body = orjson.dumps({"model": "regression", "inputs": [row]})
                for sent in (body, body.ljust(SMALL_BODY + 1)):
                    assert service.client.post("/predict", content=sent).status_code == status
            assert service.client.post("/v2/models/depth/infer", json={"inputs": [1]}).status_code == 400
            eventually(lambda: not alive())
        finally:
            gc.enable()


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_dead_worker_turns_health_off_and_its_requests_do_not_hang(bundles):
    def die(batch, options):
        raise SystemExit

    with running(bundles) as service:
        service.models["regression"].predictor.answer = die
        assert service.post(request_for("regression")).status_code == 503
        for path in ["/health/ready", "/health/live", "/v2/health/ready", "/v2/models/regression/ready"]:
            assert service.client.get(path).status_code == 503
        assert service.post(request_for("classification")).status_code == 200


def test_a_stuck_worker_counts_as_dead(bundles, monkeypatch):
    with running(bundles / "regression") as service:
        service.block("regression")
        assert service.client.get("/health/ready").status_code == 200
        monkeypatch.setattr(worker, "STUCK_SECONDS", 0)
        assert service.client.get("/health/ready").status_code == 503


def test_rows_are_answered_on_the_event_loop_only_after_a_batch_that_was_quick(bundles, monkeypatch):
    monkeypatch.setattr(worker, "_QUICK_SECONDS", PATIENCE)
    with running(bundles) as service:
        threads = []
        for model in service.models.values():
            model.predictor.answer = partial(
                lambda answer, *given: threads.append(threading.current_thread().name) or answer(*given),
                model.predictor.answer,
            )
        for name in ("regression", "regression", "shapes", "shapes"):
            assert service.post(request_for(name)).status_code == 200
            eventually(lambda: not service.models[name]._worker._busy_since)  # noqa: B023
        monkeypatch.setattr(worker, "_QUICK_SECONDS", 0)
        assert service.post(request_for("regression")).status_code == 200
    assert [name.startswith("infer") for name in threads] == [True, False, True, True, True]


def test_a_lone_client_never_waits_and_clients_that_came_together_are_waited_for(bundles, monkeypatch):
    monkeypatch.setattr(batcher, "_PATIENCE_SECONDS", 2 * PATIENCE)
    monkeypatch.setattr(batcher, "_LATELY_SECONDS", 2 * PATIENCE)
    request = request_for("regression")
    with running(bundles / "regression") as service:
        assert [service.post(request).status_code for _ in range(3)] == [200] * 3
        gate, first = service.block("regression")
        (second,) = service.enqueue(request)
        gate.open.set()
        assert first.result().status_code == second.result().status_code == 200
        early = service.submit(request)
        eventually(lambda: service.models["regression"].waiting)
        assert service.post(request).status_code == early.result().status_code == 200
    assert gate.batches == [1, 1, 2]
