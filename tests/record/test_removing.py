"""What the record keeps, and what `erase` leaves."""

import shutil
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import sqlalchemy as sql

from caveat.record import tables
from caveat.record.database import open_record
from caveat.record.entries import KeyedRequest, Label, Retention
from caveat.record.labelling import add_truths
from caveat.record.reading import find_answers, past_truths
from caveat.record.removing import DAY, Removed, erase, trim
from caveat.record.writing import add_answers
from tests import tiny
from tests.record.made import fill, made
from tests.server.harness import eventually, request_for, running, samples, total


def ids_in(record, model="m"):
    return [answer.id for answer in find_answers(record, model)]


def on_disk(folder):
    return b"".join(file.read_bytes() for file in folder.iterdir())


def test_an_answer_with_a_truth_goes_for_its_age_only_where_that_is_asked_for(record):
    old, new = fill(record, 5, at=time.time() - 400 * DAY, audit=lambda n: n % 2 == 0), fill(record)
    fill(record, 2, at=time.time() - 91 * DAY, model="other")
    labels = [Label(old[0], truth=1), Label(old[1], truth=None), Label(old[3], truth=1e9, doubt="far")]
    add_truths(record, "m", labels)
    removed = Removed()
    while trim(record, Retention(90, 2**40, 10**9), removed):
        pass
    assert (ids_in(record), ids_in(record, "other")) == ([old[0], old[1], old[3], *new], [])
    assert all(answer.input for answer in find_answers(record, "m"))
    while trim(record, Retention(90, 2**40, 10**9, labelled_days=365), removed):
        pass
    assert ids_in(record) == new and removed == {("answers", "age"): 4, ("labelled_answers", "age"): 3}


def test_what_a_size_limit_removes_is_logged_and_counted(bundles, tmp_path, caplog):
    def removed(what):
        return total(samples(service.client), "caveat_record_removed_total", what=what, limit="size")

    with running(bundles / "regression", record=str(tmp_path), keep_answers=4, keep_inputs=1) as service:
        service.post(request_for("regression", 10))
        eventually(lambda: removed("answers") == 6)
        assert (removed("inputs"), removed("labelled_answers")) == (10, 0)
    assert "removed its oldest: 10 inputs, 6 answers" in caplog.text


def test_idempotency_keys_are_forgotten_after_a_day(record):
    add_answers(record, [answer._replace(request=KeyedRequest("key", answer.id)) for answer in made()])
    assert not trim(record, keep := Retention(90, 2**40, 10**9))
    with record.changing() as connection:
        connection.execute(tables.requests.update().values(time=time.time() - DAY - 1))
    assert trim(record, keep) and not trim(record, keep)
    with record.reading() as connection:
        assert connection.scalar(sql.select(tables.requests.c.digest)) is None


def test_an_answer_that_a_slow_server_still_holds_is_never_written_after_its_erasure(record):
    held = made(3, reference=["gone", "kept", None].__getitem__) + made(1, model="other", reference="gone")
    erase(record, ["gone"], "m")
    add_answers(record, held)
    later = fill(record, reference="gone")
    assert ids_in(record) == [held[1].id, held[2].id, *later] and ids_in(record, "other")


def test_erase_fails_while_a_reader_keeps_the_bytes_and_meanwhile_all_is_recorded(served, command, tmp_path):
    served.caveat.predict("regression", [tiny.ROW], references=["private-key"])
    served.client.get("/answers?model=regression")
    with closing(sqlite3.connect(tmp_path / "record/record.sqlite")) as reader, ThreadPoolExecutor(1) as pool:
        reader.executescript("BEGIN; SELECT count(*) FROM caveat_answers")
        erasing = pool.submit(command, "erase", "private-key", "--record=record", "--wait=6", status=1)
        while not erasing.done():
            assert served.caveat.predict("regression", [tiny.ROW])[0].id
            time.sleep(0.05)
        assert (
            "bytes are still in the record's files" in erasing.result() and "erased" not in erasing.result()
        )
    assert "erased 0" in command("erase", "private-key", "--record=record")
    assert b"private-key" not in on_disk(tmp_path / "record")


def test_no_copy_stays_in_unused_space_and_a_large_record_is_rebuilt_on_request(
    command, tmp_path, monkeypatch
):
    with open_record(tmp_path / "record", create=True) as record:
        fill(record, 3, reference="private-key")
    # As when SQLite moves a row: the bytes are in a page, and in no row.
    with closing(sqlite3.connect(tmp_path / "record/record.sqlite")) as connection:
        connection.executescript(
            "PRAGMA secure_delete=OFF; CREATE TABLE moved AS SELECT * FROM caveat_answers; DROP TABLE moved"
        )
    with monkeypatch.context() as patch:
        patch.setattr("caveat.cli.record._REWRITE_BYTES", 0)
        assert "with --rewrite" in command("erase", "private-key", "--record=record")
        assert b"private-key" in on_disk(tmp_path / "record")
        shutil.copytree(tmp_path / "record", tmp_path / "small")
        assert "note" not in command("erase", "private-key", "--record=record", "--rewrite")
    assert "note" not in command("erase", "private-key", "--record=small")
    assert b"private-key" not in on_disk(tmp_path / "record") + on_disk(tmp_path / "small")


def test_many_truths_for_a_reference_that_many_answers_share_store_the_last_once(record):
    ids = fill(record, 5000, reference="shared")
    receipt = add_truths(record, "m", [Label(reference="shared", truth=n) for n in range(5000)])
    assert receipt.unknown == [] and [past.truth for past in past_truths(record, ids[-1])] == [4999]
