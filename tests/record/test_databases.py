"""The databases as people really run them, each with its real program."""

import os
import shutil
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import httpx
import psutil
import psycopg
import pytest

import caveat
from caveat.errors import RecordError
from caveat.record.buffer import Buffer
from caveat.record.database import Record, open_record
from caveat.record.entries import Retention
from caveat.record.reading import find_answers
from caveat.record.removing import erase
from tests import tiny
from tests.postgres import PASSWORD
from tests.record.made import fill, made
from tests.server.harness import eventually, request_for, running, samples, total
from tests.serving import serving

NAMES = ["Łódź", "café", "東京 🚚", r"back\slash &#321;"]


def use_every_part(url, location):
    """With callers side by side, and no second try of anything."""

    def call(number):
        name = f"{NAMES[number % 4]} {number}"
        row = tiny.ROW | {"colour": name}
        (result,) = client.predict("regression", [row], references=[name], context=[{"town": name}])
        assert client.feedback("regression", [{"reference": name, "truth": number + 80}])["stored"] == 1
        found = http.get(f"/answers/{result.id}").raise_for_status().json()
        assert (found["reference"], found["input"], found["context"]) == (name, row, {"town": name})
        assert found["truth"] == number + 80

    with (
        caveat.Client(url, retries=0) as client,
        httpx.Client(base_url=url, timeout=60) as http,
        ThreadPoolExecutor(6) as pool,
    ):
        list(pool.map(call, range(24)))
        client.predict("regression", [tiny.ROW | {"x": 900}])
        (item,) = http.post("/review/next", json={"reviewer": "Łukasz"}).raise_for_status().json()["items"]
        http.post(
            "/review/label", json={"reviewer": "Łukasz", "id": item["id"], "truth": 99}
        ).raise_for_status()
        assert http.get(f"/answers/{item['id']}").json()["history"][0]["reviewer"] == "Łukasz"
        found = samples(http)
        assert total(found, "caveat_record_errors_total") == total(found, "caveat_record_dropped_total") == 0
    with open_record(location) as record:
        assert len(erase(record, ["Łódź 0"])["Łódź 0"]) == 1
        assert len(list(find_answers(record, "regression"))) == 24


@pytest.mark.parametrize(
    "setting",
    [
        {"default_transaction_isolation": "repeatable read"},
        {"default_transaction_isolation": "serializable"},
        {"encoding": "SQL_ASCII"},
        {"encoding": "LATIN1"},
        {"encoding": "WIN1252", "client_encoding": "UTF8"},
        {"client_encoding": "LATIN1"},
    ],
    ids=lambda setting: " ".join(setting.values()),
)
def test_postgresql_with_other_settings(bundles, postgres, setting):
    location = postgres.new_database(**setting)
    with running(bundles / "regression", record=location) as service:
        use_every_part(service.url, location)


def test_behind_pgbouncer_in_transaction_mode_nothing_fails_and_no_setting_leaks(bundles, postgres, program):
    program("pgbouncer")
    with postgres.pooled(postgres.new_database(), sessions=2) as location:
        with running(bundles / "regression", record=location) as service:
            use_every_part(service.url, location)
        with psycopg.connect(location) as one, psycopg.connect(location) as other:
            left = "SELECT name FROM pg_settings WHERE source = 'session' AND name LIKE '%timeout'"
            left += " UNION ALL SELECT name FROM pg_prepared_statements"
            assert one.execute(left).fetchall() == other.execute(left).fetchall() == []


def test_with_postgresql_paused_routes_give_503_and_sigterm_ends_the_service(bundles, postgres):
    with (
        serving(bundles / "regression", env={"CAVEAT_RECORD": postgres.new_database()}) as server,
        httpx.Client(base_url=server.url, timeout=60) as http,
        ThreadPoolExecutor(3) as pool,
    ):
        calls = [
            lambda: http.post("/feedback", json={"labels": [{"reference": 1, "truth": 100}]}),
            lambda: http.get("/answers"),
            lambda: http.get("/models/regression/promises"),
        ]

        def statuses():
            return set(pool.map(lambda call: call().status_code, calls))

        assert statuses() == {200}
        with postgres.paused():
            assert statuses() == {503}
            assert http.post("/predict", json=request_for("regression")).json()["results"][0]["id"] is None
            found = samples(http)
            assert (total(found, "caveat_record_errors_total"), total(found, "caveat_record_up")) == (3, 0)
        eventually(lambda: statuses() == {200} and total(samples(http), "caveat_record_up") == 1)
        with postgres.paused():
            waiting = pool.submit(calls[0])
            time.sleep(0.5)
            server.process.terminate()
            assert (server.process.wait(60), waiting.result().status_code) == (0, 503)


def test_sqlite_3_34_upgrades_a_record_and_serves_all_of_it(bundles, tmp_path, program):
    library = Path(program("sqlite3.34")).resolve().parents[1] / "lib/libsqlite3.so.0"
    # The usual library comes second. It lends only the newer functions that Python links, and never calls here.
    usual = [part.path for part in psutil.Process().memory_maps() if "libsqlite3" in part.path]
    env, location = {"LD_PRELOAD": ":".join([str(library), *usual])}, tmp_path / "record"

    def python(*words):
        return subprocess.run([sys.executable, *words], env=os.environ | env, capture_output=True, text=True)

    assert python("-c", "import sqlite3; print(sqlite3.sqlite_version)").stdout.startswith("3.34")
    with serving(bundles / "regression", env=env | {"CAVEAT_RECORD": location}) as server:
        use_every_part(server.url, location)
    shutil.copytree(Path(__file__).parents[1] / "fixtures/record-1/sqlite", tmp_path / "old")
    erased = python("-m", "caveat", "erase", "regression-0", f"--record={tmp_path / 'old'}")
    assert erased.stdout == "regression-0: erased 1 answer(s)\n", erased.stderr


def test_a_failing_route_shows_in_the_metrics_while_answers_are_still_written(bundles, tmp_path):
    with running(bundles / "regression", record=str(tmp_path)) as service:
        with service.service.recorder.record.changing() as connection:
            connection.exec_driver_sql("DROP TABLE caveat_leases")
        assert service.client.post("/review/next", json={"reviewer": "a"}).status_code == 503
        assert service.post(request_for("regression")).json()["results"][0]["id"]
        found = samples(service.client)
        assert (total(found, "caveat_record_errors_total"), total(found, "caveat_record_up")) == (1, 0)


def test_an_answer_that_the_record_refuses_costs_no_other(record):
    buffer, batch = (
        Buffer(record, Retention(90, 2**40, 10**9)),
        made(9, verdict=lambda n: None if n == 5 else "accept"),
    )
    buffer.offer(batch)
    buffer.close()
    assert (len(list(find_answers(record, "m"))), buffer.dropped) == (8, {"m": 1})


@pytest.mark.parametrize(
    "form",
    [
        "host=127.0.0.1 port={port} user=odd password='p@ss/w:rd' dbname={name}",
        "postgresql://odd:p%40ss%2Fw:rd@127.0.0.1:{port}/{name}\n",
        "postgres://odd:p@ss/w:rd@127.0.0.1:{port}/{name}?sslmode=disable",
        "postgresql+psycopg://odd:p%40ss/w:rd@127.0.0.1:{port}/{name}",
        "postgresql://127.0.0.1:{port}/{name}?user=odd&password=p%40ss/w:rd",
    ],
)
def test_any_form_that_libpq_takes_opens_the_database_and_shows_no_password(
    postgres, form, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    name = (url := postgres.new_database()).rpartition("/")[2]
    with psycopg.connect(url) as connection:
        if not connection.execute("SELECT FROM pg_roles WHERE rolname = 'odd'").rowcount:
            connection.execute("CREATE ROLE odd LOGIN SUPERUSER PASSWORD 'p@ss/w:rd'")
    with open_record(form.format(port=postgres.port, name=name), create=True) as record:
        assert record.name == f"postgresql://odd@127.0.0.1:{postgres.port}/{name}"
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "mistake",
    [
        "postgresql:/u:{}@db/x",
        "postgresql//u:{}@db/x",
        "u:{}@db/x",
        "host=db pasword={}",
        "mysql://u:{}@db/x",
    ],
)
def test_a_mistyped_database_is_refused_and_becomes_no_folder(mistake, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(RecordError, match="looks like a database") as refusal:
        Record(mistake.format(PASSWORD), create=True)
    assert PASSWORD not in str(refusal.value) and list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("login", "query"),
    [("me@corp:secret", ""), ("me@corp:se@cr/et", "?application_name=a@b"), ("me@corp:1/t", "")],
)
def test_a_login_with_unescaped_signs_is_not_taken_for_the_host(login, query):
    with Record(f"postgresql://{login}@db.invalid/x{query}") as record:
        assert record.name == "postgresql://me@corp@db.invalid/x"


def test_a_folder_may_have_an_odd_name_or_a_line_break_after_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for location in ("./day=1", "day=1", "plain\n", "me@work"):
        open_record(location, create=True).close()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["day=1", "me@work", "plain"]


def test_the_documented_backup_finishes_under_traffic_and_opens(tmp_path):
    (tmp_path / "copy").mkdir()
    with open_record(tmp_path / "record", create=True) as record, ThreadPoolExecutor(1) as pool:
        ids = fill(record, 5000)

        def back_up():
            with closing(sqlite3.connect(tmp_path / "record/record.sqlite")) as connection:
                connection.execute(f"VACUUM INTO '{tmp_path}/copy/record.sqlite'")

        backup = pool.submit(back_up)
        while not backup.done():
            fill(record, 10)
        backup.result()
    with open_record(tmp_path / "copy") as copy:
        assert [answer.id for answer in find_answers(copy, "m", whole=False)][:5000] == ids
