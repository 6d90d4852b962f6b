"""Model descriptions, the key and the documentation."""

import io
import re
from base64 import b64decode

import numpy as np
import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from PIL import Image
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

import caveat
from caveat.bundle import read_bundle
from caveat.server.models.example import example_input
from tests import tiny
from tests.server.harness import photo, request_for, running

CHECKS = [not_a_server_error, status_code_conformance, content_type_conformance, response_schema_conformance]


def test_every_model_is_listed_with_an_example_that_it_answers(http):
    models = http.get("/models").json()["models"]
    assert [model["name"] for model in models] == sorted(tiny.NAMES)
    for model in models:
        assert http.get(f"/models/{model['name']}").json() == model
        assert http.post("/predict", json=model["example"]).json()["version"] == model["version"]


def test_a_description_has_the_schema_units_and_the_true_range_of_each_option(http):
    model = http.get("/models/regression").json()
    assert (model["task"], model["method"], model["provider"]) == (
        "regression",
        "UR-ERN",
        "CPUExecutionProvider",
    )
    assert [feature["name"] for feature in model["input"]["features"]] == list(tiny.ROW)
    assert model["targets"] == [{"name": "price", "unit": "EUR"}]
    assert model["options"] == {
        "confidence": {"default": 0.9, "minimum": 0, "maximum": 199 / 200},
        "false_alarm_rate": {"default": 0.05, "minimum": 1 / 200, "maximum": 1},
        "max_error": {"default": None, "minimum": None},
        "max_missed": None,
        "tolerance": None,
        "costs": None,
    }
    widest = request_for("regression", confidence=199 / 200, false_alarm_rate=1 / 200)
    assert http.post("/predict", json=widest).status_code == 200


def example_and_answer(folder):
    example = example_input(read_bundle(folder).manifest.model_copy(update={"example": None}))
    return example, caveat.load(folder).predict([example])[0]


def test_a_table_bundle_without_an_example_is_given_a_typical_row(bundles):
    example, result = example_and_answer(bundles / "regression")
    assert example == {"x": 0, "y": 0, "colour": "red", "wet": False, "day": "2024-07-03"}
    assert result.verdict == "accept"


def test_an_image_bundle_without_an_example_is_given_a_grey_ramp(bundles):
    example, result = example_and_answer(bundles / "shapes")
    rows = np.asarray(Image.open(io.BytesIO(b64decode(example["image"]))), float).mean(axis=1)
    assert rows[0] < 10 and rows[-1] > 245 and (np.diff(rows) > 0).all()
    assert result.verdict == "unfamiliar"  # No shape looks like it, and the model says so.


def test_the_key_guards_predictions_and_models_but_not_health_or_docs(bundles):
    guarded = [
        ("POST", "/predict"),
        ("POST", "/predict/depth"),
        ("POST", "/predict/unknown"),
        ("GET", "/models"),
        ("GET", "/models/depth"),
        ("POST", "/v2/models/depth/infer"),
        ("GET", "/v2/models/depth"),
        ("GET", "/v2/models/depth/ready"),
        ("GET", "/v2/models/depth/versions/1"),
        ("POST", "/v2/repository/index"),
    ]
    with running(bundles / "depth", api_key="sésame\n") as service:
        for method, path in guarded:
            for wrong in ["", "Bearer", "Bearer sésam", "Bearer sésame2", "Basic sésame", "sésame"]:
                response = service.client.request(method, path, headers={"Authorization": wrong.encode()})
                assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer")
                assert list(response.json()) == ["error" if path.startswith("/v2") else "detail"]
            right = service.client.request(method, path, headers={"Authorization": "bearer sésame".encode()})
            assert right.status_code != 401
        for path in [
            "/health/live",
            "/health/ready",
            "/v2/health/ready",
            "/metrics",
            "/docs",
            "/openapi.json",
            "/",
        ]:
            assert service.client.get(path).status_code == 200


def test_the_docs_page_loads_everything_from_the_service(http):
    page = http.get("/docs").text
    assert "//" not in re.sub(r"<!--.*?-->", "", page)
    files = re.findall(r"""(?:src=|href=|url: )["']([^"']+)""", page)
    assert len(files) == 4
    assert [http.get(f"/{file}").status_code for file in files] == [200] * 4


@pytest.fixture(scope="module")
def schema(served):
    return schemathesis.openapi.from_url(f"{served.url}/openapi.json")


@pytest.mark.parametrize("name", tiny.NAMES)
def test_real_answers_fit_the_openapi_document(schema, http, name):
    for maps in (True, False):
        case = schema["/predict"]["POST"].Case(
            body=request_for(name, maps=maps), media_type="application/json"
        )
        assert case.call_and_validate(checks=CHECKS).status_code == 200
    for path in ["/models/{name}", "/v2/models/{model}", "/v2/models/{model}/ready"]:
        case = schema[path]["GET"].Case(path_parameters={"name": name, "model": name})
        assert case.call_and_validate(checks=CHECKS).status_code == 200
    answer = http.post(f"/predict/{name}", content=photo())
    schema["/predict/{model}"]["POST"].validate_response(answer)


@pytest.mark.parametrize("mode", list(schemathesis.GenerationMode))
def test_schemathesis_finds_no_500_and_no_undocumented_response(schema, mode):
    operations = [found.ok() for found in schema.get_all_operations()]
    assert len(operations) == 18
    for operation in operations:
        if mode == schemathesis.GenerationMode.NEGATIVE and not list(operation.body):
            continue

        @settings(max_examples=12, suppress_health_check=list(HealthCheck))
        @given(operation.as_strategy(generation_mode=mode))
        def check(case):
            # Made-up names would stop nearly every request at the 404.
            if list(case.operation.body) and "model" in case.path_parameters:
                case.path_parameters["model"] = "depth"
            case.call_and_validate(checks=CHECKS)

        check()
