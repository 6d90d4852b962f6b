"""The record through a real server and both clients."""

import asyncio
import gzip
import io
import subprocess
import sys
from base64 import b64decode, b64encode

import httpx
import jsonschema
import numpy as np
import pytest
import tritonclient.http as triton
from PIL import Image

import caveat
from tests import tiny
from tests.answers import map_values
from tests.server.harness import photo, request_for, running, samples, total


@pytest.fixture(scope="module")
def served(bundles, tmp_path_factory):
    with running(bundles, record=str(tmp_path_factory.mktemp("record")), audit_share=0.25) as service:
        yield service


def predict(service, name, count=1, **more):
    return service.post(request_for(name, count, **more)).raise_for_status().json()["results"]


def send(service, name, *labels):
    return service.client.post("/feedback", json={"model": name, "labels": labels})


def read(service, id):
    return service.client.get(f"/answers/{id}").raise_for_status().json()


@pytest.mark.parametrize("name", tiny.NAMES)
def test_a_truth_sent_at_once_finds_its_answer_and_all_of_it_comes_back(served, name):
    examples = tiny.examples(name, 2)
    with caveat.Client(served.url) as client:
        first, second = client.predict(name, examples.inputs, references=[None, f"{name} 7"], confidence=0.8)
        labels = [
            {"id": first.id, "truth": examples.truths[0]},
            {"id": "no such id", "foreign": True},
            {"reference": f"{name} 7", "truth": examples.truths[1]},
        ]
        if name == "multi_regression":
            labels[0]["truth"], labels[2]["truth"] = (dict(price=p, weight=w) for p, w in examples.truths)
        assert client.feedback(name, labels) == {"stored": 2, "unknown": [1]}
    found = read(served, second.id)
    assert (found["model"], found["version"], found["reference"]) == (name, second.version, f"{name} 7")
    assert (
        second.version
        == served.models[name].version
        == caveat.load(served.service.settings.paths[0] / name).predict(examples.inputs)[0].version
    )
    if name == "depth":
        assert np.array_equal(map_values(found["truth"]), np.float32(examples.truths[1]))
        assert "data" not in found["result"]["prediction"]
    else:
        assert (found["truth"], found["result"]) == (labels[2]["truth"], second.to_dict())
    again = served.post({"model": name, "inputs": [found["input"]], **found["options"]}).json()
    assert again["confidence"] == 0.8
    assert again["results"][0]["vacuity"] == pytest.approx(second.vacuity, rel=1e-4)


def test_the_async_client_splits_truths_and_references_to_fit_the_limits(bundles, tmp_path):
    async def use(url):
        async with caveat.AsyncClient(url) as client:
            await client.predict("regression", [tiny.ROW] * 7, references=np.arange(7))
            labels = [{"reference": at, "truth": np.float32(at)} for at in range(9)]
            assert await client.feedback("regression", labels) == {"stored": 7, "unknown": [7, 8]}
            far = [*labels[:4], {"reference": 4, "truth": 1e6}]
            assert await client.feedback("regression", far) == {"stored": 5, "unknown": [], "doubtful": [4]}
            with pytest.raises(caveat.InputError, match='4, "truth": must be a finite number'):
                await client.feedback("regression", [*labels[:4], {"reference": 4, "truth": "high"}])

    with running(bundles / "regression", record=str(tmp_path), max_rows=3, keep_inputs=0) as service:
        asyncio.run(use(service.url))
        found = service.client.get("/answers").json()["answers"]
        assert [(a["reference"], a["truth"], a["input"]) for a in found] == [
            (str(n), n, None) for n in range(6, -1, -1)
        ]
        assert send(service, "regression", *[{"reference": 1, "truth": 1}] * 4).status_code == 413


def test_the_audit_is_its_share_of_every_verdict_and_the_pages_hold_each_answer_once(served):
    results = predict(served, "classification", 3000, false_alarm_rate=0.3, confidence=0.95)
    for verdict in ("accept", "ambiguous", "unfamiliar"):
        audits = [result["audit"] for result in results if result["verdict"] == verdict]
        assert abs(np.mean(audits) - 0.25) < 5 * np.sqrt(0.25 * 0.75 / len(audits))
    wanted = [r["id"] for r in reversed(results) if r["audit"] and r["verdict"] == "unfamiliar"]
    query, found = (
        dict(model="classification", verdict="unfamiliar", audit=True, labelled=False, limit=60),
        [],
    )
    while True:
        page = served.client.get("/answers", params=query).json()
        found += [answer["id"] for answer in page["answers"]]
        if not page["next"]:
            break
        query["before"] = page["next"]
    assert found[: len(wanted)] == wanted and len(set(found)) == len(found)


@pytest.mark.parametrize(
    ("name", "label", "place", "words"),
    [
        (
            "classification",
            {"truth": "hihg"},
            ["truth"],
            '"hihg" is not a label of this model; its labels are low',
        ),
        ("classification", {"truth": ["low"]}, ["truth"], "one of the model's labels"),
        ("classification", {}, ["truth"], "either a truth or"),
        ("classification", {"truth": "low", "foreign": True}, ["truth"], "either a truth or"),
        ("classification", {"truth": "low", "reference": "x"}, [], 'either "id" or "reference"'),
        ("classification", {"label": "low"}, ["label"], "Extra inputs"),
        ("regression", {"truth": "12"}, ["truth"], 'not the text "12"'),
        ("regression", {"truth": True}, ["truth"], "finite number"),
        ("regression", {"truth": 10**400}, ["truth"], "finite number"),
        ("multi_regression", {"truth": {"prize": 1}}, ["truth"], '"prize" is not a target'),
        ("multi_regression", {"truth": 1}, ["truth"], "price, weight"),
        ("depth", {"truth": 2.5}, ["truth"], "must be a depth map"),
        ("depth", {"truth": {"shape": [2, 2], "data": "AAAA"}}, ["truth"], "four bytes for each pixel"),
        ("depth", {"truth": {"shape": [1, 3], "data": "A" * 16}}, ["truth"], "no reading at all"),
        ("depth", {"truth": {"image": b64encode(photo()).decode()}}, ["truth"], "8 bits a channel"),
    ],
)
def test_a_wrong_truth_is_named_and_nothing_of_its_request_is_stored(served, name, label, place, words):
    good, bad = (result["id"] for result in predict(served, name, 2))
    reply = send(served, name, {"id": good, "foreign": True}, {"id": bad, **label})
    assert reply.status_code == 422
    (problem,) = reply.json()["detail"]
    assert problem["loc"] == ["body", "labels", 1, *place] and words in problem["msg"]
    assert read(served, good)["history"] == []


def test_other_mistakes_are_refused_and_none_is_a_500(served):
    client, (result,) = served.client, predict(served, "regression")
    nan = b'{"model": "regression", "labels": [{"id": "%b", "truth": NaN}]}' % result["id"].encode()
    bodies = {nan: 422, b"[]": 400, b"\xff": 400, b"{}": 422, b'{"labels": []}': 422}
    bodies[b'{"model": "\\u0000", "labels": []}'] = 404
    bodies[b'{"model": "regression", "labels": [{"reference": "\\u0000", "truth": 1}]}'] = 422
    bodies[b'{"model": "regression", "labels": [{"id": "\\u0000", "truth": 1}]}'] = 200
    assert {body: client.post("/feedback", content=body).status_code for body in bodies} == bodies
    packed = gzip.compress(nan.replace(b"NaN", b"1"))
    assert (
        client.post("/feedback", content=packed, headers={"Content-Encoding": "gzip"}).json()["stored"] == 1
    )
    paths = {"/answers": 422, "/answers?model=none": 404, "/answers/%00": 404, f"/answers/a{'0' * 23}": 404}
    paths |= {
        f"/answers?model=depth&{query}": 422 for query in ("limit=0", "verdict=x", "before=x", "audited=1")
    }
    assert {path: client.get(path).status_code for path in paths} == paths
    for references in ("a", ["a", "b"], [1.5], [True], [""], ["x" * 201], [{}]):
        reply = served.post(request_for("regression", references=references))
        assert (reply.status_code, reply.json()["detail"][0]["loc"]) == (422, ["body", "references"])
    assert (served.service.in_flight, served.service.budget.used) == (0, 0)


def test_a_row_keeps_only_what_the_model_reads_and_a_label_may_be_spelt_as_people_do(served):
    row = tiny.ROW | {"colour": 2**70}
    (result,) = served.client.post(
        "/predict", json={"model": "classification", "inputs": [row | {"email": "a@b"}]}
    ).json()["results"]
    before = total(samples(served.client), "caveat_feedback_total", model="classification")
    for truth in (" LOW", "low", "high"):
        assert send(served, "classification", {"id": result["id"], "truth": truth}).json()["stored"] == 1
    found = read(served, result["id"])
    assert found["input"] == row
    assert [(past["truth"], past["state"]) for past in found["history"]] == [
        ("low", "replaced"),
        ("high", "current"),
    ]
    assert total(samples(served.client), "caveat_feedback_total", model="classification") == before + 3


def test_an_image_file_and_a_triton_client_get_ids_and_give_references(served):
    reply = served.client.post("/predict/depth?reference=door&maps=false", content=photo())
    millimetres = tiny.image_file(np.full((24, 32), 1500, np.uint16))
    send(served, "depth", {"reference": "door", "truth": {"image": b64encode(millimetres).decode()}})
    found = read(served, reply.json()["results"][0]["id"])
    assert b64decode(found["input"]["image"]) == photo() and found["truth"]["mean"] == 1.5

    images = triton.InferInput("image", [2], "BYTES").set_data_from_numpy(
        np.array([photo("shapes")] * 2, object)
    )
    with triton.InferenceServerClient(served.url.removeprefix("http://")) as client:
        assert [output["name"] for output in client.get_model_metadata("shapes")["outputs"]][-2:] == [
            "id",
            "audit",
        ]
        answer = client.infer("shapes", [images], parameters={"references": '["left", "right"]'})
    found = read(served, answer.as_numpy("id")[1].decode())
    assert (found["reference"], found["audit"]) == ("right", answer.as_numpy("audit")[1])


def test_responses_meet_the_openapi_document(served):
    document = served.client.get("/openapi.json").json()
    (result,) = predict(served, "regression")
    for method, path, url, body in [
        ("post", "/predict", "/predict", request_for("regression", references=[3])),
        ("post", "/feedback", "/feedback", {"model": "regression", "labels": [{"reference": 3, "truth": 1}]}),
        ("get", "/answers", "/answers?model=regression", None),
        ("get", "/answers/{id}", f"/answers/{result['id']}", None),
        ("post", "/review/next", "/review/next", {"model": "classification", "reviewer": "a"}),
    ]:
        operation = document["paths"][path][method]
        reply = served.client.request(method, url, json=body).raise_for_status().json()
        for given, part in [(reply, operation["responses"]["200"]), (body, operation.get("requestBody"))]:
            if part:
                jsonschema.validate(given, part["content"]["application/json"]["schema"] | document)


def test_reviewers_at_two_replicas_share_the_work_and_see_no_audited_prediction_first(bundles, location):
    def step(service, name, **body):
        return service.client.post(f"/review/{name}", json=body)

    with (
        running(bundles / "shapes", record=location, audit_share=1) as one,
        running(bundles / "shapes", record=location, audit_share=0) as other,
    ):
        exif = Image.Exif()
        exif[0x0112] = 6
        turned = tiny.image_file(
            np.zeros((600, 3000, 3), np.uint8), "TIFF", exif=exif, compression="tiff_lzw"
        )
        (audited,) = one.client.post("/predict/shapes", content=turned).json()["results"]
        flagged = [
            r["id"] for r in predict(other, "shapes", 40, false_alarm_rate=0.3) if r["verdict"] != "accept"
        ]
        assert sum(one.client.get("/review/waiting").json()["models"]["shapes"].values()) == len(flagged) + 1

        (item,) = step(other, "next", reviewer="ann").json()["items"]
        assert (item["id"], item["queue"], item["result"]) == (audited["id"], "audit", None)
        assert Image.open(io.BytesIO(b64decode(item["input"]["image"].partition(",")[2]))).size == (204, 1024)
        theirs = step(one, "next", reviewer="bob", count=20).json()["items"]
        assert [each["id"] for each in theirs] == flagged[::-1][:20] and theirs[0]["result"]["probabilities"]

        assert step(one, "label", reviewer="ann", id=item["id"], truth="cube").status_code == 422
        assert step(one, "label", reviewer="ann", id=item["id"], truth="box").json()["result"] == audited
        assert step(one, "label", reviewer="bob", id=item["id"], truth="row").status_code == 409
        assert step(one, "undo", reviewer="bob", id=item["id"]).status_code == 409
        assert step(other, "undo", reviewer="ann", id=item["id"]).json()["items"] == [item]
        assert [past["state"] for past in read(one, item["id"])["history"]] == ["withdrawn"]
        assert step(one, "next", reviewer="bob", queue="audit").json()["items"] == []
        assert step(one, "hold", reviewer="ann", ids=[item["id"], flagged[-1]], release=True).json()[
            "ids"
        ] == [item["id"]]
        assert step(one, "next", reviewer="bob", queue="audit").json()["items"] == [item]


def test_the_key_guards_every_route_of_the_record(bundles, tmp_path):
    with running(bundles / "regression", record=str(tmp_path), api_key="secret") as service:
        paths = service.client.get("/openapi.json").json()["paths"]
        routes = [
            (m, path) for path, ops in paths.items() for m in ops if {"record", "review"} & {*ops[m]["tags"]}
        ]
        assert len(routes) >= 8
        assert {service.client.request(*route).status_code for route in routes} == {401}


def test_without_a_record_nothing_changes_and_no_database_code_is_loaded(bundles):
    with running(bundles / "regression") as service:
        assert not {"id", "audit"} & predict(service, "regression", references=["a"])[0].keys()
        reply = httpx.post(f"{service.url}/feedback", json={})
        assert reply.status_code == 404 and "--record" in reply.json()["detail"]
    start = f"from caveat.server import *; create_app(Settings(paths=[{str(bundles / 'regression')!r}]))"
    subprocess.run(
        [sys.executable, "-c", f"import sys; {start}; assert 'sqlalchemy' not in sys.modules"], check=True
    )
