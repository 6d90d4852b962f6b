"""What a request says for the record alone: its context, and that it is a trial."""

import json
from datetime import date

import numpy as np
import pytest
import tritonclient.http as triton

import caveat
from caveat.record.entries import LARGEST_CONTEXT
from tests import tiny
from tests.server.harness import photo, request_for, running, samples, total

NOTE = {"link": "https://example.com/1?a=<b>", "why": "=1+1\n\0 Łódź", "items": 3, "rush": True, "gap": None}


def context_of(service, id):
    return service.client.get(f"/answers/{id}").json()["context"]


def test_context_is_shown_exported_and_erased_and_never_reaches_the_model(served, command, tmp_path):
    rows = [tiny.ROW, tiny.ROW | {"x": 900}]
    plain = served.caveat.predict("regression", rows)
    results = served.caveat.predict(
        "regression", rows, references=["a", "b"], context=[None, NOTE | {"x": 1}]
    )
    assert [r.prediction for r in results] == [r.prediction for r in plain]
    assert [context_of(served, r.id) for r in results] == [None, NOTE | {"x": 1}]
    items = served.client.post(
        "/review/next", json={"model": "regression", "reviewer": "a", "count": 9}
    ).json()
    assert {item["id"]: item["context"] for item in items["items"]}[results[1].id] == NOTE | {"x": 1}

    served.caveat.feedback("regression", [{"id": r.id, "truth": 100} for r in results])
    assert "more-context.jsonl" in command("export", "regression", "--record=record", "--out=more.csv")
    line = json.loads((tmp_path / "more-context.jsonl").read_text())
    assert (line["row"], line["reference"], line["context"]) == (2, "b", NOTE | {"x": 1})
    assert "link" not in (tmp_path / "more.csv").read_text()
    command("erase", "b", "--record=record")
    assert not any(b"example.com" in file.read_bytes() for file in (tmp_path / "record").iterdir())


def test_the_file_route_and_v2_take_context_as_json_text(served):
    reply = served.client.post(
        "/predict/shapes", params={"context": json.dumps(NOTE)}, content=photo("shapes")
    )
    assert context_of(served, reply.json()["results"][0]["id"]) == NOTE
    images = triton.InferInput("image", [2], "BYTES").set_data_from_numpy(
        np.array([photo("shapes")] * 2, object)
    )
    with triton.InferenceServerClient(served.url.removeprefix("http://")) as client:
        answer = client.infer("shapes", [images], parameters={"context": json.dumps([None, NOTE])})
    assert [context_of(served, id.decode()) for id in answer.as_numpy("id")] == [None, NOTE]
    for text in ("{", "[1]", '"text"', "\udcff".encode(errors="surrogateescape")):
        assert (
            served.client.post("/predict/shapes", params={"context": text}, content=photo()).status_code
            == 422
        )


def test_the_client_splits_context_with_its_inputs(bundles, tmp_path):
    notes = [{"n": np.int64(n), "day": date(2025, 1, 2), "text": "é" * 300} for n in range(9)]
    with (
        running(bundles / "regression", record=str(tmp_path), max_body_bytes=2000) as service,
        caveat.Client(service.url) as client,
    ):
        results = client.predict("regression", [tiny.ROW] * 9, references=range(9), context=iter(notes))
        assert [context_of(service, result.id)["n"] for result in results] == list(range(9))
        with pytest.raises(caveat.InputError, match="entry 8 must be a flat object"):
            client.predict("regression", [tiny.ROW] * 9, context=[*notes[:8], {"a": [1]}])


def test_bad_context_is_refused_with_its_place(served):
    bad = [NOTE, [], ["text"], [{"a": {}}], [{"a": 2**70}], [{"a": "x" * LARGEST_CONTEXT}]]
    replies = [served.client.post("/predict", json=request_for("regression", context=each)) for each in bad]
    assert [reply.status_code for reply in replies] == [422] * 5 + [413]
    assert all(reply.json()["detail"][0]["loc"] == ["body", "context"] for reply in replies)


def test_a_trial_is_answered_and_is_in_no_queue_and_no_audit(bundles, tmp_path):
    with running(bundles / "regression", record=str(tmp_path), audit_share=1) as service:
        reply = service.client.post(
            "/predict", json=request_for("regression"), headers={"Caveat-Trial": "true"}
        )
        (result,) = reply.json()["results"]
        assert (result["id"], result["audit"]) == (None, False) and result["prediction"]
        assert service.client.get("/answers").json()["answers"] == []
        assert total(samples(service.client), "caveat_record_dropped_total") == 0
