"""A text model behind the real server: both protocols, both clients, and the record's whole loop."""

import asyncio
import csv
import json
import shutil
from contextlib import closing

import httpx
import numpy as np
import pytest
import tritonclient.http as triton

import caveat
from caveat.bundle import read_bundle
from tests import texts
from tests.answers import assert_same_answers
from tests.server.harness import eventually, running

SOME = ["my parcel is late", "Café, refund?", "help " * 30, "violin comet"]


def plain(results):
    return [result.to_dict() for result in results]


@pytest.fixture(scope="module")
def http(text_bundle):
    with running(text_bundle, max_texts=5) as service, httpx.Client(base_url=str(service.url)) as client:
        yield client


def test_the_description_holds_a_request_that_works(http):
    described = http.get("/models/tickets").json()
    assert described["input"]["kind"] == "text" and described["input"]["max_tokens"] == texts.MAX_TOKENS
    assert http.post("/predict", json=described["example"]).json()["results"][0]["prediction"] == "delivery"


def test_http_answers_as_load_does(http, text_model):
    body = {"inputs": [{"text": text} for text in SOME], "max_error": 0.1, "costs": {"login": 3}}
    found = http.post("/predict", json=body).json()["results"]
    assert_same_answers(found, plain(text_model.predict(SOME, max_error=0.1, costs={"login": 3})))
    assert [result.get("truncated") for result in found] == [None, None, True, None]


def test_a_text_can_be_the_whole_body(http, text_model):
    found = http.post("/predict/tickets?confidence=0.8", content=f"\ufeff{SOME[1]}".encode()).json()[
        "results"
    ]
    assert_same_answers(found, plain(text_model.predict(SOME[1:2], confidence=0.8)))


@pytest.mark.parametrize(
    ("path", "body", "status", "said"),
    [
        (
            "/predict",
            b'{"inputs": [{"text": "a"}, {"text": " "}]}',
            422,
            '["body","inputs",1,"text"],"msg":"is empty',
        ),
        ("/predict", b'{"inputs": [{"image": "AAAA"}]}', 422, "is missing"),
        ("/predict", b'{"inputs": [{"text": "%b"}]}' % (b"a" * 2001), 413, "limit of 2,000"),
        ("/predict", b'{"inputs": ["a", "a", "a", "a", "a", "a"]}', 413, "limit of 5 texts"),
        ("/predict", b'{"inputs": [{"text": "cut \\ud83d here"}]}', 400, "not valid Unicode"),
        ("/predict", b'{"inputs": [{"text": "cut \\ude00"}]}', 400, "not valid Unicode"),
        ("/predict", b'{"inputs": [{"text": "caf\xe9"}]}', 400, "not UTF-8"),
        ("/predict/tickets", b"caf\xe9", 422, "not UTF-8"),
        ("/predict/tickets", b"", 422, "is empty"),
        ("/predict/tickets", b'{"text": "my parcel"}', 422, "send JSON to POST /predict"),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_a_bad_request_gets_a_clear_error(http, path, body, status, said):
    reply = http.post(path, content=body)
    assert reply.status_code == status and said in reply.text, reply.text


def test_both_clients_split_to_the_limit_and_answer_as_load_does(http, text_model):
    async def ask():
        async with caveat.AsyncClient(str(http.base_url)) as client:
            return await client.predict("tickets", SOME * 3)

    with caveat.Client(str(http.base_url)) as client:
        for results in (client.predict("tickets", np.array(SOME * 3)), asyncio.run(ask())):
            assert_same_answers(plain(results), plain(text_model.predict(SOME * 3)))
        for bad in ("cut \ud83d", "", "\ufffd"):
            with pytest.raises(caveat.InputError) as raised:
                client.predict("tickets", [*SOME * 3, bad])
            assert (raised.value.index, raised.value.field) == (12, "text")


@pytest.mark.parametrize("binary", [True, False])
def test_tritonclient_sends_text_as_bytes(http, text_model, binary):
    def infer(values):
        tensor = triton.InferInput("text", [len(values)], "BYTES")
        return client.infer("tickets", [tensor.set_data_from_numpy(np.array(values, object), binary)])

    with closing(triton.InferenceServerClient(http.base_url.netloc.decode())) as client:
        assert [tensor["name"] for tensor in client.get_model_metadata("tickets")["inputs"]] == ["text"]
        found = infer(SOME)
        with pytest.raises(triton.InferenceServerException, match="is empty"):
            infer(["a", ""])
    expected = [list(result.probabilities.values()) for result in text_model.predict(SOME)]
    np.testing.assert_allclose(found.as_numpy("probabilities"), expected, rtol=1e-4)
    assert found.as_numpy("truncated").tolist() == [False, False, True, False]


def test_predict_scores_a_table_on_a_server(http, text_model, run, tmp_path):
    file = texts.write_table(tmp_path / "in.csv", [[text] for text in SOME * 3], ["message"])
    run("predict", "tickets", file, "--url", http.base_url, "--out", tmp_path / "out.jsonl")
    rows = list(map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines()))
    assert [row["prediction"] for row in rows] == [
        result.prediction for result in text_model.predict(SOME * 3)
    ]


def test_the_record_keeps_texts_for_export_repair_and_compare(text_bundle, run, tmp_path):
    served, record = shutil.copytree(text_bundle, tmp_path / "bundles" / "tickets"), tmp_path / "record"
    sent = texts.examples(250, seed=8)
    # The world has moved: half now belong to the next desk.
    next_desk = dict(billing="delivery", delivery="login", login="billing")
    truths = [next_desk[truth] if at % 2 else truth for at, truth in enumerate(sent.truths)]
    settings = dict(record=str(record), audit_share=1, poll_seconds=0.05)
    with running(served.parent, **settings) as service, caveat.Client(str(service.url)) as client:
        results = client.predict("tickets", sent.inputs)
        body = {"inputs": [{"text": 'violin, "comet"\nglacier', "private": "not kept"}]}
        odd = httpx.post(f"{service.url}/predict", json=body).json()["results"][0]["id"]
        labels = [{"id": result.id, "truth": truth} for result, truth in zip(results, truths, strict=True)]
        assert client.feedback("tickets", [*labels, {"id": odd, "foreign": True}])["stored"] == 251
        kept = httpx.get(f"{service.url}/answers/{odd}").json()["input"]
        assert kept == {"text": 'violin, "comet"\nglacier'}
        live = client.promises("tickets")["coverage"]
        assert live["status"] == "broken", live

        # So many other truths look like a mix-up, so a person must decide.
        assert "Held a repair" in run("repair", served, "--record", record)
        run("repair", served, "--record", record, "--force")
        repaired = read_bundle(served)
        assert repaired.further_files == read_bundle(text_bundle).further_files
        eventually(lambda: client.model("tickets")["version"] == repaired.version != results[0].version)
        again = client.predict("tickets", sent.inputs)
    assert np.mean([truth in r.prediction_set for truth, r in zip(truths, again, strict=True)]) > 0.85

    run("export", "tickets", "--record", record, "--out", tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="") as file:
        exported = sorted((row["message"], row["topic"]) for row in csv.DictReader(file))
    assert exported == sorted(
        (given["text"], truth) for given, truth in zip(sent.inputs, truths, strict=True)
    )
    with (tmp_path / "out-foreign.csv").open(newline="") as file:
        assert list(csv.DictReader(file)) == [{"message": kept["text"]}]
    texts.build(tmp_path / "other", seed=1)
    assert "250" in run("compare", text_bundle, tmp_path / "other", "--record", record, "--name", "tickets")
