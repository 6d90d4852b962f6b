"""A request that is sent again with its Idempotency-Key takes effect once."""

from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from caveat.record.reading import find_answers
from tests import tiny
from tests.server.harness import request_for, running


def post(service, path, body, key):
    return service.client.post(path, json=body, headers={"Idempotency-Key": key}).raise_for_status().json()


def recorded(service):
    service.service.recorder.buffer.catch_up()
    return list(find_answers(service.service.recorder.record, "regression"))


@pytest.fixture
def replicas(bundles, location):
    settings = dict(record=location, audit_share=0.5)
    with (
        running(bundles / "regression", **settings) as one,
        running(bundles / "regression", **settings) as other,
    ):
        yield one, other


def test_a_prediction_is_recorded_once_and_the_ids_of_every_copy_find_it(replicas):
    one, other = replicas
    body = request_for("regression", 40)
    first, again, elsewhere = (post(each, "/predict", body, "k")["results"] for each in (one, one, other))
    assert again == first and [r["audit"] for r in elsewhere] == [r["audit"] for r in first]
    assert 8 < sum(result["audit"] for result in first) < 32
    labels = [{"id": elsewhere[7]["id"], "truth": 107}, {"id": first[9]["id"], "truth": 109}]
    assert post(one, "/feedback", {"labels": labels}, "f") == {"stored": 2, "unknown": []}
    kept = recorded(one)
    assert len(kept) == 40 and {at: a.truth for at, a in enumerate(kept) if a.truth} == {7: 107, 9: 109}
    for copy in (first, elsewhere):
        assert one.client.get(f"/answers/{copy[7]['id']}").json()["history"][0]["truth"] == 107

    post(one, "/predict", body, "another key")
    post(one, "/predict", request_for("regression", 40, seed=1), "k")
    assert len(recorded(one)) == 120


def test_copies_that_race_at_two_replicas_are_one(replicas):
    body = request_for("regression", 2)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: post(replicas[n % 2], "/predict", body, f"k{n // 4}"), range(200)))
    assert len(recorded(replicas[0])) == 100


def test_a_late_retry_of_a_truth_does_not_undo_its_correction(replicas):
    one, other = replicas
    one.post(request_for("regression", references=["r"]))
    wrong = {"labels": [{"reference": "r", "truth": 90}, {"reference": "none", "truth": 90}]}
    first = post(one, "/feedback", wrong, "a")
    post(one, "/feedback", {"labels": [{"reference": "r", "truth": 110}]}, "b")
    assert post(other, "/feedback", wrong, "a") == first == {"stored": 1, "unknown": [1]}
    assert recorded(one)[0].truth == 110


def test_a_client_whose_responses_are_lost_makes_one_answer(served, monkeypatch):
    send, keys = httpx.HTTPTransport.handle_request, []

    def lossy(transport, request):
        (response := send(transport, request)).read()
        if request.method == "POST":
            keys.append(request.headers["Idempotency-Key"])
            if len(keys) % 3:
                raise httpx.ReadError("lost")
        return response

    monkeypatch.setattr(httpx.HTTPTransport, "handle_request", lossy)
    results = [served.caveat.predict("regression", [tiny.ROW])[0] for _ in range(2)]
    served.caveat.feedback("regression", [{"id": results[0].id, "truth": 100}])
    assert [answer.id for answer in recorded(served)] == [result.id for result in results]
    assert (len(keys), len(set(keys))) == (9, 3)
