"""Several workers are one service. Each test drives a real `caveat serve`, and each connection is a known worker's."""

import json
import shutil
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress

import httpx
import orjson
import psutil
import pytest

import caveat
from caveat.bundle import MANIFEST
from tests.answers import assert_same_answers
from tests.record.loop import Loop, shifted
from tests.server.harness import (
    PATIENCE,
    connect,
    eventually,
    head,
    read_response,
    request_for,
    samples,
    total,
)
from tests.serving import serving

TWO = {"CAVEAT_WORKERS": 2, "CAVEAT_POLL_SECONDS": 0.1}
ROW = request_for("regression")


def children(server):
    return psutil.Process(server.process.pid).children()


def workers(server):
    """Those that listen. The device process does not."""
    found = []
    for child in children(server):
        with suppress(psutil.Error):
            found += [child] * any(each.status == "LISTEN" for each in child.net_connections())
    return found


def device_process(server):
    (found,) = set(children(server)) - set(workers(server))
    return found


def holder(server, port):
    """The worker that has the connection from this port, if one has."""
    for worker in workers(server):
        with suppress(psutil.Error):
            if any(each.raddr and each.raddr.port == port for each in worker.net_connections()):
                return worker
    return None


def client_for(server):
    return httpx.Client(base_url=server.url, timeout=PATIENCE, verify=False)


@contextmanager
def paused(processes):
    for process in processes:
        process.suspend()
    try:
        yield
    finally:
        for process in processes:
            process.resume()


@contextmanager
def one_client_each(server):
    """By worker. While only one connection is busy, it stays where it is."""
    everyone = eventually(lambda: len(found := workers(server)) == 2 and found)
    with ExitStack() as stack:
        clients = {}
        for worker in everyone:
            clients[worker] = stack.enter_context(client_for(server))
            with paused(set(everyone) - {worker}):
                response = clients[worker].get("/health/live")
            assert (
                holder(server, response.extensions["network_stream"].get_extra_info("client_addr")[1])
                == worker
            )
        yield clients


def answered(client):
    return total(samples(client), "caveat_request_duration_seconds_count", status="200")


def new_version(folder, word):
    manifest = json.loads((folder / MANIFEST).read_text())
    manifest["origin"]["description"] = word
    (folder / "next").write_text(json.dumps(manifest))
    (folder / "next").replace(folder / MANIFEST)


def messages(server):
    return [line["message"] for line in server.logs()]


@pytest.fixture(scope="module")
def pair(bundles):
    with serving(bundles / "regression", env=TWO | {"CAVEAT_MAX_INFLIGHT_BYTES": 2**20}) as server:
        yield server


def test_either_worker_shows_the_counts_of_both(pair):
    with one_client_each(pair) as clients:
        first, second = clients.values()
        before = answered(first)
        ids = [
            client.post("/predict", json=ROW).headers["x-request-id"] for client in (first, second, second)
        ]
        assert second.post("/predict", content=b"{").status_code == 400
        for found in map(samples, (first, second)):
            assert total(found, "caveat_request_duration_seconds_count", status="200") == before + 3
            assert total(found, "caveat_predictions_total") == before + 3
            assert total(found, "caveat_request_duration_seconds_count", status="400") == 1
            everyone = sum(
                sum(each.cpu_times()[:2]) for each in (psutil.Process(pair.process.pid), *children(pair))
            )
            assert total(found, "process_cpu_seconds_total") == pytest.approx(everyone, rel=0.2)
    assert len({each.partition("-")[0] for each in ids}) == 2
    assert messages(pair).count("model loaded") == messages(pair).count("listening") == 1


def test_the_byte_budget_is_shared_and_a_killed_worker_gives_its_part_back(pair):
    large = json.dumps(ROW).ljust(2**20)
    with one_client_each(pair) as clients, connect(pair.url) as stalled:
        stalled.sendall(head("/predict", 2**20) + b" " * (2**20 - 1))
        eventually(lambda: total(samples(next(iter(clients.values()))), "caveat_inflight_bytes") == 2**20 - 1)
        victim = holder(pair, stalled.getsockname()[1])
        (other,) = (client for worker, client in clients.items() if worker != victim)
        assert other.post("/predict", content=large).status_code == 429
        victim.kill()
        eventually(lambda: total(samples(other), "caveat_inflight_bytes") == 0)
        assert other.post("/predict", content=large).status_code == 200


def test_busy_connections_that_all_began_on_one_worker_spread_out(pair):
    body, stop = orjson.dumps(ROW), threading.Event()

    def ask(connection):
        connection.sendall(head("/predict", len(body)) + body)
        assert read_response(connection)[0] == 200

    def keep_asking(connection):
        while not stop.is_set():
            ask(connection)

    everyone = eventually(lambda: len(found := workers(pair)) == 2 and found)
    with ExitStack() as stack, ThreadPoolExecutor(2) as pool:
        connections = []
        with paused(everyone[1:]):
            while len(connections) < 2:
                # One that goes to the paused worker's inbox gets no answer.
                connection = stack.enter_context(connect(pair.url))
                connection.settimeout(1)
                with suppress(TimeoutError):
                    ask(connection)
                    connection.settimeout(PATIENCE)
                    connections.append(connection)
        asking = [pool.submit(keep_asking, connection) for connection in connections]
        try:
            eventually(lambda: {holder(pair, each.getsockname()[1]) for each in connections} == set(everyone))
        finally:
            stop.set()
        for future in asking:
            future.result()


def test_a_killed_worker_is_replaced_with_the_version_in_service_and_no_count_goes_back(bundles, tmp_path):
    folder = shutil.copytree(bundles / "regression", tmp_path / "regression")
    with serving(folder, env=TWO) as server:
        with one_client_each(server) as clients:
            (version,) = {client.post("/predict", json=ROW).json()["version"] for client in clients.values()}
            (folder / "model.onnx").write_bytes(b"damaged")
            (victim, _), (_, survivor) = clients.items()
            eventually(lambda: total(samples(survivor), "caveat_broken_bundles"))
            spent = total(samples(survivor), "process_cpu_seconds_total")
            victim.kill()
            assert survivor.get("/health/ready").status_code == 200
            assert answered(survivor) == 2
            eventually(lambda: "a worker ended with status -9" in messages(server))
        with one_client_each(server) as clients:
            assert {client.post("/predict", json=ROW).json()["version"] for client in clients.values()} == {
                version
            }
            for found in map(samples, clients.values()):
                assert total(found, "caveat_predictions_total") == 4
                assert total(found, "caveat_bundle_load_failures_total") >= 1
                assert total(found, "process_cpu_seconds_total") >= spent
        everyone = children(server)
        server.process.kill()
        eventually(lambda: not any(map(is_running, everyone)))


def is_running(process):
    with suppress(psutil.Error):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def test_all_workers_switch_at_once_and_record_every_answer_once(bundles, tmp_path):
    folder = shutil.copytree(bundles / "regression", tmp_path / "regression")
    with serving(folder, env=TWO | {"CAVEAT_RECORD": tmp_path / "record"}) as server:
        versions, ids = [], []
        with one_client_each(server) as clients:
            first, second = clients.values()

            def ask_each():
                for client in (first, second):
                    answer = client.post("/predict", json=ROW).json()
                    versions.append(answer["version"])
                    ids.append(answer["results"][0]["id"])

            ask_each()
            for swap in range(1, 4):
                new_version(folder, f"swap {swap}")
                while len(set(versions)) == swap:
                    ask_each()
            ask_each()
            assert versions == sorted(versions, key=versions.index)
            # The answer is still in the other worker's buffer.
            labels = [{"id": ids[-1], "truth": 1.0}]
            assert first.post("/feedback", json={"model": "regression", "labels": labels}).status_code == 200
            found = samples(second)
            assert (total(found, "caveat_feedback_total"), total(found, "caveat_record_up")) == (1, 1)
            assert answered(second) == len(ids)
            eventually(
                lambda: all(total(samples(each), "caveat_promise_broken") == 0 for each in (first, second))
            )
        server.process.terminate()
        assert server.process.wait(PATIENCE) == 0
        assert messages(server).count("model replaced") == 3
    with closing(sqlite3.connect(tmp_path / "record/record.sqlite")) as record:
        assert sorted(id for (id,) in record.execute("SELECT id FROM caveat_answers")) == sorted(ids)


def test_one_drain_keeps_every_worker_refusing_until_the_last_request_is_answered(bundles):
    body = orjson.dumps(ROW)
    with serving(bundles / "regression", env=TWO) as server, one_client_each(server) as clients:
        with connect(server.url) as slow:
            slow.sendall(head("/predict", len(body)) + body[:5])
            eventually(lambda: total(samples(next(iter(clients.values()))), "caveat_inflight_bytes"))
            everyone = children(server)
            server.process.terminate()
            for client in clients.values():
                eventually(lambda: client.get("/health/ready").status_code == 503)  # noqa: B023
            assert not psutil.wait_procs(everyone, 0.5)[0]
            slow.sendall(body[5:])
            assert read_response(slow)[0] == 200
        assert server.process.wait(PATIENCE) == 0
        assert not any(map(is_running, everyone))
        assert [messages(server).count(word) for word in ("draining", "stopped")] == [1, 1]


def test_the_device_process_joins_the_workers_batches_within_one_queue_and_is_replaced(bundles):
    env = TWO | {"CAVEAT_DEVICE_PROCESS": 1, "CAVEAT_MAX_QUEUE": 2}
    with (
        serving(bundles, env=env) as server,
        one_client_each(server) as clients,
        ThreadPoolExecutor(2) as pool,
    ):
        for name in ("regression", "classification", "shapes", "depth"):
            request = request_for(name, 3)
            expected = [result.to_dict() for result in caveat.load(bundles / name).predict(request["inputs"])]
            for client in clients.values():
                assert_same_answers(client.post("/predict", json=request).json()["results"], expected)

        def batches(found, kind):
            return total(found, f"caveat_batch_size_{kind}", model="regression")

        device, requests = (
            device_process(server),
            [request_for("regression", count, count) for count in (2, 5)],
        )
        with client_for(server) as third:
            before = samples(third)
            with paused([device]):
                asked = [
                    pool.submit(c.post, "/predict", json=r)
                    for c, r in zip(clients.values(), requests, strict=True)
                ]
                eventually(
                    lambda: (
                        total(samples(third), "caveat_stage_duration_seconds_count", stage="queue")
                        == total(before, "caveat_stage_duration_seconds_count", stage="queue") + 2
                    )
                )
                assert third.post("/predict", json=ROW).status_code == 429
            model = caveat.load(bundles / "regression")
            for future, request in zip(asked, requests, strict=True):
                expected = [result.to_dict() for result in model.predict(request["inputs"])]
                assert_same_answers(future.result().json()["results"], expected)
            after = samples(third)
            assert [batches(after, kind) - batches(before, kind) for kind in ("count", "sum")] == [1, 7]

            with paused([psutil.Process(server.process.pid)]):
                device.kill()
                waiting = pool.submit(third.post, "/predict", json=ROW)
            assert waiting.result().status_code == 200
            assert "the device process ended with status -9" in messages(server)


def test_a_start_that_fails_is_one_line(bundles, tmp_path):
    (tmp_path / "file").touch()
    failing = serving(bundles, env=TWO | {"CAVEAT_RECORD": tmp_path / "file"})
    with pytest.raises(RuntimeError, match=r"start:\nerror: [^\n]*file[^\n]*\n$"), failing:
        pass


def test_a_suspension_reaches_every_worker_and_the_replacement_of_the_one_that_audits(bundles, tmp_path):
    asked = {"max_error": 0.2, "tolerance": 8}
    request, env = (
        request_for("regression", 50, **asked),
        {"CAVEAT_RECORD": tmp_path, "CAVEAT_AUDIT_SHARE": 1},
    )

    def suspended(client):
        return client.post("/predict", json=request).json().get("suspended") == ["accepted_error"]

    with serving(bundles / "regression", env=TWO | env) as server:
        with caveat.Client(server.url) as client:
            Loop("regression", None, None, None, client).send(shifted("regression", 40, 1), **asked)
        with one_client_each(server) as clients:
            for client in clients.values():
                eventually(lambda: suspended(client) and total(samples(client), "caveat_promise_suspended"))  # noqa: B023
            for worker in clients:
                worker.kill()
        eventually(lambda: messages(server).count("a worker ended with status -9") == 2)
        with one_client_each(server) as clients:
            assert all(map(suspended, clients.values()))
        assert sum("go to a person" in message for message in messages(server)) == 1
