"""The process: its settings, its logs and its end."""

import json
import os
import signal
import socket
from pathlib import Path

import httpx
import onnxruntime
import pytest
from click.testing import CliRunner

import caveat
from caveat.cli.serve import serve
from caveat.server import Settings, create_app
from caveat.server.run import bind
from caveat.server.settings import read_settings
from caveat.server.telemetry import logs
from tests import tiny
from tests.server.harness import connect, eventually, head, photo, read_response
from tests.serving import serving

KEY, SECRET = "the-api-key", "c0nfidential"
AUTHORIZED = {"Authorization": f"Bearer {KEY}"}


@pytest.fixture(scope="module")
def life(bundles):
    """One process from start to SIGTERM, with a request half sent when the signal comes."""
    env = {"CAVEAT_API_KEY": KEY, "CAVEAT_LOG_REQUESTS": "all", "CAVEAT_LOG_LEVEL": "debug"}
    row = {"model": "regression", "inputs": [tiny.ROW | {"colour": SECRET}]}
    tiff = photo(format="TIFF", compression="tiff_lzw")
    damaged = [tiff[:20] + b"\xff" * 40 + tiff[60:], photo(format="JPEG", exif=b"Exif\0\0II*\0\xff\0\0\0")]
    with (
        serving(bundles / "regression", bundles / "depth", env=env) as server,
        httpx.Client(base_url=server.url) as client,
    ):
        seen = {
            "named": client.post("/predict", json=row, headers=AUTHORIZED | {"X-Request-ID": "trace-7"}),
            "odd": client.post("/predict", json=row, headers=AUTHORIZED | {"X-Request-ID": 'a" b'}),
            "bad": client.post(
                "/predict", json=row | {"inputs": [{SECRET: SECRET}], SECRET: 1}, headers=AUTHORIZED
            ),
            "lost": client.get(f"/{SECRET}?key={KEY}", headers=AUTHORIZED),
        }
        for file in damaged:
            client.post("/predict/depth", content=file, headers=AUTHORIZED)
        body = json.dumps(row).encode()
        with connect(server.url) as connection:
            connection.sendall(head("/predict", len(body), f"Authorization: Bearer {KEY}") + body[:5])
            eventually(lambda: "caveat_inflight_bytes 5.0" in client.get("/metrics").text)
            server.process.send_signal(signal.SIGTERM)
            eventually(lambda: client.get("/health/ready").status_code == 503)
            seen["draining"] = client.post("/predict", json=row, headers=AUTHORIZED)
            seen["live"] = client.get("/health/live")
            connection.sendall(body[5:])
            seen["accepted"] = read_response(connection)
        return seen | {"exit": server.process.wait(60), "log": server.log_file.read_text()}


def test_sigterm_finishes_an_accepted_request_and_refuses_new_ones(life):
    status, body = life["accepted"]
    assert status == 200 and json.loads(body)["results"][0]["verdict"] == "unfamiliar"
    assert (life["draining"].status_code, life["draining"].headers["retry-after"]) == (503, "1")
    assert life["live"].status_code == 200
    assert life["exit"] == 0


def test_each_log_line_is_json_and_a_request_is_found_by_its_id(life):
    lines = [json.loads(line) for line in life["log"].splitlines()]
    requests = {line["request_id"]: line for line in lines if line["message"] == "request"}
    for name in ["named", "odd", "bad", "lost"]:
        assert requests[life[name].headers["x-request-id"]]["status"] == life[name].status_code
    assert requests["trace-7"]["model"] == "regression"
    assert 'a" b' not in requests
    assert {line["provider"] for line in lines if line["message"] == "model loaded"} == {
        "CPUExecutionProvider"
    }
    assert not [line for line in lines if line["level"] == "warning" and line["message"] != "request"]


def test_the_log_holds_no_payload_and_no_key(life):
    assert SECRET not in life["log"] and KEY not in life["log"]


def test_an_exceptions_text_stays_out_of_the_log(caplog):
    try:
        float(SECRET)
    except ValueError:
        logs.log.exception("request failed")
    line = logs.JsonFormatter().format(caplog.records[0])
    assert json.loads(line)["error"] == "ValueError" and SECRET not in line


def test_a_flood_of_refusals_is_not_a_flood_of_lines(caplog, monkeypatch):
    log = logs.RequestLog(Settings())
    for second in (1, 2):
        monkeypatch.setattr(logs, "monotonic", lambda second=second: second)
        for status in [200, 503] * 100:
            log.record(b"id", "/predict", "depth", status, 0.1)
    assert [record.status for record in caplog.records] == [503] * 40


def test_flags_come_before_variables_and_kubernetes_own_variables_are_harmless(monkeypatch):
    for name, value in {
        "PORT": "tcp://10.0.0.1:80",
        "SERVICE_HOST": "10.0.0.1",
        "HTTP_PORT": "9000",
        "THREADS": "3",
        "DEVICE": "CPU",
        "API_KEY": "",
        "PATHS": f"a{os.pathsep}b c{os.pathsep}",
    }.items():
        monkeypatch.setenv(f"CAVEAT_{name}", value)
    found = read_settings(threads=2, http_port=None, http_host="")
    assert (found.http_host, found.http_port, found.threads, found.device) == ("127.0.0.1", 9000, 2, "cpu")
    assert (found.paths, found.api_key) == ([Path("a"), Path("b c")], None)


def test_each_flag_reaches_the_server(monkeypatch):
    started = []
    monkeypatch.setattr("caveat.server.run.run", started.append)
    CliRunner().invoke(
        serve, ["a", "b", "--host", "::1", "--port", "0", "--device", "cuda", "--threads", "2"]
    )
    assert started == [Settings(paths=["a", "b"], http_host="::1", http_port=0, device="cuda", threads=2)]


@pytest.mark.parametrize(("name", "value"), [("MAX_ROWS", "0"), ("TIMEOUT_SECONDS", "nan"), ("API_KEY", " ")])
def test_a_bad_variable_is_named(monkeypatch, name, value):
    monkeypatch.setenv(f"CAVEAT_{name}", value)
    with pytest.raises(caveat.CaveatError, match=f"^CAVEAT_{name}: "):
        read_settings()


def test_every_setting_is_documented():
    docs = Path(__file__).parents[2] / "docs"
    page = (docs / "reference/serving.md").read_text() + (docs / "guides/record.md").read_text()
    assert [name for name in Settings.model_fields if f"`CAVEAT_{name.upper()}`" not in page] == []


def test_a_port_in_use_is_a_plain_error():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(caveat.CaveatError, match="--port"):
        bind(*taken.getsockname())


def test_a_host_that_is_no_name_is_a_plain_error():
    with pytest.raises(caveat.CaveatError, match="--host"):
        bind("é..", 0)


def test_cuda_without_a_gpu_stops_the_start(bundles, monkeypatch):
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CPUExecutionProvider"])
    with pytest.raises(caveat.DeviceError, match="CUDA is not available"):
        create_app(Settings(paths=[bundles], device="cuda"))
