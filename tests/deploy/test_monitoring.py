"""The rules and the dashboard, against the real Prometheus scraping the real service."""

import gzip
import json
import math
import re
import runpy
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np
import pytest
import yaml
from sklearn.datasets import load_digits

from tests import tiny
from tests.needs import missing
from tests.serving import serving

ROOT = Path(__file__).parents[2]
CONFIG, RULES = ROOT / "deploy/prometheus/prometheus.yml", ROOT / "deploy/prometheus/alerts.yml"
CLOTHES = Path("/usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz")
MINUTE_MS = 200


class Prometheus(httpx.Client):
    def values(self, expression):
        reply = self.get("/api/v1/query", params={"query": expression}).raise_for_status()
        return [float(series["value"][1]) for series in reply.json()["data"]["result"]]


@contextmanager
def scraping(server, program, folder):
    """The shipped configuration, with every minute in the rules cut to `MINUTE_MS`."""
    rules = re.sub(r"(\[|for: )(\d+)m\b", lambda at: f"{at[1]}{int(at[2]) * MINUTE_MS}ms", RULES.read_text())
    (folder / RULES.name).write_text(rules)
    config = yaml.safe_load(CONFIG.read_text())
    config["global"] = {"scrape_interval": "250ms", "evaluation_interval": "250ms"}
    config["scrape_configs"][0]["static_configs"][0]["targets"] = [server.url.removeprefix("http://")]
    (folder / CONFIG.name).write_text(yaml.safe_dump(config))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    flags = [f"--config.file={CONFIG.name}", "--storage.tsdb.path=data", f"--web.listen-address={address}"]
    with subprocess.Popen([program("prometheus"), *flags, "--log.level=error"], cwd=folder) as process:
        try:
            with Prometheus(base_url=f"http://{address}", timeout=30) as prometheus:
                until(lambda: is_up(prometheus), "Prometheus scrapes the service")
                yield prometheus
        finally:
            process.kill()


def is_up(prometheus):
    try:
        return prometheus.values('up{job="caveat"}') == [1]
    except httpx.HTTPError:
        return False


def until(condition, what, meanwhile=lambda: None):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, f"never happened: {what}"
        meanwhile()
        time.sleep(0.1)


@pytest.fixture(scope="module")
def clothes():
    if not CLOTHES.exists():
        missing("Debian's dataset-fashion-mnist is not installed")
    with gzip.open(CLOTHES) as file:
        return np.frombuffer(file.read(16 + 5000 * 28 * 28), np.uint8, offset=16).reshape(-1, 28, 28)


@pytest.fixture(scope="module")
def digits():
    return (load_digits().images * 255 / 16).astype(np.uint8)


@pytest.fixture(scope="module")
def watched(program, clothes, tmp_path_factory):
    """Prometheus, and a function that sends `fashion` some images and makes two of a client's mistakes."""
    random = np.random.default_rng(0)
    with (
        serving(
            "fashion", env={"CAVEAT_RECORD": tmp_path_factory.mktemp("record"), "CAVEAT_AUDIT_SHARE": 1}
        ) as server,
        scraping(server, program, tmp_path_factory.mktemp("prometheus")) as prometheus,
        httpx.Client(base_url=server.url, timeout=60) as client,
    ):

        def send(images):
            inputs = [tiny.request_input(image) for image in random.choice(images, 32)]
            request = {"model": "fashion", "inputs": inputs, "max_error": 0.1}
            results = client.post("/predict", json=request).raise_for_status().json()["results"]
            labels = [{"id": result["id"], "truth": result["prediction"]} for result in results]
            client.post("/feedback", json={"model": "fashion", "labels": labels}).raise_for_status()
            assert client.post("/predict/fashion", content=b"no image").is_client_error
            assert client.post("/predict/unknown", content=b"no image").is_client_error

        yield prometheus, send


def test_promtool_accepts_the_configuration(program):
    subprocess.run([program("promtool"), "check", "config", CONFIG], check=True)


def test_each_alert_fires_when_it_should_and_only_then(program):
    subprocess.run(
        [program("promtool"), "test", "rules", Path(__file__).with_name("alerts.test.yml")], check=True
    )


def test_each_alert_links_to_its_own_runbook_entry():
    rules = [rule for group in yaml.safe_load(RULES.read_text())["groups"] for rule in group["rules"]]
    links = {rule["alert"]: rule["annotations"]["runbook"] for rule in rules if "alert" in rule}
    entries = re.findall(r"^### (Caveat\w+)$", (ROOT / "docs/reference/monitoring.md").read_text(), re.M)
    assert links == {name: f"docs/reference/monitoring.md#{name.lower()}" for name in entries}


def test_the_generated_files_are_current():
    for path, content in runpy.run_path(str(ROOT / "deploy/generate.py"))["files"]().items():
        assert path.read_text() == content, "run python deploy/generate.py"


def test_every_dashboard_query_returns_numbers(watched, clothes):
    prometheus, send = watched
    dashboard = json.loads((ROOT / "deploy/grafana/dashboards/caveat.json").read_text())
    queries = {
        re.sub(r"\$__(rate_interval|range)", "1m", target["expr"]).replace("$model", "fashion")
        for panel in dashboard["panels"]
        for target in panel.get("targets", [])
    }
    assert len(queries) > 20

    def all_answered():
        queries.difference_update(
            [
                query
                for query in queries
                if (found := prometheus.values(query)) and all(map(math.isfinite, found))
            ]
        )
        return not queries

    until(lambda: prometheus.values("caveat:ood_share:threshold30m"), "enough traffic", lambda: send(clothes))
    until(all_answered, queries, lambda: send(clothes))
    assert prometheus.get("/api/v1/label/model/values?match[]=caveat_model_info").json()["data"] == [
        "fashion"
    ]


def test_the_drift_alert_is_quiet_on_clothes_and_fires_on_digits(watched, clothes, digits):
    prometheus, send = watched
    fired = 'max_over_time(ALERTS{alertname="CaveatDrift", alertstate="firing", model="fashion"}[1h])'

    def judged():
        return sum(prometheus.values("count_over_time(caveat:ood_share:threshold30m[1h])"))

    # Three times as many evaluations as the alert would need to fire.
    until(lambda: judged() >= 15, "the rule judges clothes", lambda: send(clothes))
    assert not prometheus.values(fired)
    until(lambda: prometheus.values(fired), "the alert fires on digits", lambda: send(digits))
