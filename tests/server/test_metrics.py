import shutil

import numpy as np
import pytest
from scipy.stats import beta

from tests import tiny
from tests.server.harness import photo, request_for, running, samples, total

LABELS = {
    "caveat_request_duration_seconds_count": {"model", "route", "status"},
    "caveat_stage_duration_seconds_count": {"model", "stage"},
    "caveat_predictions_total": {"model", "version", "verdict"},
    "caveat_ood_total": {"model", "version"},
    "caveat_vacuity_count": {"model"},
    "caveat_dissonance_count": {"model"},
    "caveat_ood_p_value_count": {"model"},
    "caveat_batch_size_count": {"model"},
    "caveat_queue_depth": {"model"},
}


@pytest.fixture
def service(bundles):
    with running(bundles / "classification", bundles / "depth") as service:
        yield service


def test_every_series_exists_at_zero_before_the_first_request(service):
    found = samples(service.client)
    for name, labels in LABELS.items():
        assert total(found, name, model="depth") == 0
        assert {frozenset(sample.labels) for sample in found if sample.name == name} == {frozenset(labels)}
    assert total(found, "caveat_request_duration_seconds_bucket", status="500", le="0.00025") == 0
    version = service.client.get("/models/depth").json()["version"]
    assert (
        total(found, "caveat_model_info", model="depth", version=version, provider="CPUExecutionProvider")
        == 1
    )
    # 199 calibration examples at a rate of 0.05: k = 10.
    assert total(found, "caveat_ood_rate_limit", model="depth") == pytest.approx(beta.ppf(0.999, 10, 190))


def test_the_metrics_count_what_was_answered(service):
    results = service.post(request_for("classification", 300, false_alarm_rate=0.5)).json()["results"]
    found = [sample for sample in samples(service.client) if sample.labels.get("model") == "classification"]
    for verdict in ["accept", "ambiguous", "unfamiliar"]:
        expected = sum(result["verdict"] == verdict for result in results)
        assert total(found, "caveat_predictions_total", verdict=verdict) == expected > 0
    # At the bundle's own rate, not the caller's.
    assert total(found, "caveat_ood_total") == sum(result["ood_p_value"] <= 0.05 for result in results) < 60
    for field in ["vacuity", "dissonance", "ood_p_value"]:
        values = np.array([result[field] for result in results])
        assert total(found, f"caveat_{field}_sum") == pytest.approx(values.sum())
        for sample in found:
            if sample.name == f"caveat_{field}_bucket":
                assert sample.value == (values <= float(sample.labels["le"])).sum()
    assert (total(found, "caveat_batch_size_count"), total(found, "caveat_batch_size_sum")) == (1, 300)
    for stage in ["decode", "queue", "inference", "encode"]:
        assert total(found, "caveat_stage_duration_seconds_count", stage=stage) == 1
    whole = total(found, "caveat_request_duration_seconds_sum", route="/predict", status="200")
    assert 0 < total(found, "caveat_stage_duration_seconds_sum") <= whole


def test_no_label_takes_a_value_that_a_client_made_up(service):
    service.post({"model": "invented", "inputs": [tiny.ROW]})
    service.client.post("/predict/invented", content=photo())
    service.client.post("/predict/depth?invented=1", content=photo())
    service.client.post("/v2/models/depth/versions/invented/infer")
    service.client.get("/invented")
    assert "invented" not in service.client.get("/metrics").text
    found = samples(service.client)
    assert total(found, "caveat_request_duration_seconds_count", model="", status="404") == 3
    refused = dict(model="depth", route="/predict/{model}", status="422")
    assert total(found, "caveat_request_duration_seconds_count", **refused) == 1


def test_a_models_name_stays_text_in_a_label(bundles, tmp_path):
    name = 'größe "2" \\ {x}'
    shutil.copytree(bundles / "regression", tmp_path / name)
    with running(tmp_path) as service:
        assert service.post({"model": name, "inputs": [tiny.ROW]}).json()["model"] == name
        assert total(samples(service.client), "caveat_predictions_total", model=name) == 1
