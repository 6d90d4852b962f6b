import time
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from caveat.bundle.manifest import ModelSpec
from caveat.bundle.schema import ImageInput
from caveat.errors import RecordError
from caveat.record import review, tables
from caveat.record.buffer import Buffer
from caveat.record.database import open_record
from caveat.record.entries import Label, Receipt, Retention
from caveat.record.labelling import add_truths, withdraw_truth
from caveat.record.reading import (
    VERDICTS,
    audit_of,
    audited_truths,
    find_answers,
    get_answer,
    model_spec,
    past_truths,
)
from caveat.record.removing import erase, trim
from caveat.record.writing import add_answers, add_version
from tests.postgres import PASSWORD
from tests.record.made import fill, made

SPEC = ModelSpec(
    task="classification", method="ENN", input=ImageInput(height=2, width=2, channels=1), labels=["a", "b"]
)
ROOMY = dict(days=90, input_bytes=2**40, answers=10**9)


def label(record, ids, truth="a", **more):
    assert add_truths(record, "m", [Label(id, truth=truth) for id in ids], **more).unknown == []


def ids_of(answers):
    return [answer.id for answer in answers]


def trim_to(record, **limits):
    while trim(record, Retention(**ROOMY | limits)):
        pass


def test_the_migrations_make_the_tables_that_the_code_expects_even_when_replicas_start_together(location):
    with ThreadPoolExecutor(4) as pool:
        records = list(pool.map(lambda _: open_record(location, create=True), range(4)))
    with records[0].reading() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": tables.VERSION_TABLE})
        assert compare_metadata(context, tables.metadata) == []
        assert context.get_current_revision() == str(tables.SCHEMA_VERSION)
        assert len(connection.execute(tables.totals.select()).all()) == 1
    for record in records:
        record.close()


def test_a_record_that_is_absent_or_from_a_later_release_is_refused(location):
    with pytest.raises(RecordError, match="there is no record in") as refusal:
        open_record(location)
    assert PASSWORD not in str(refusal.value)
    with open_record(location, create=True) as record, record.changing() as connection:
        connection.exec_driver_sql("UPDATE caveat_schema SET version_num = '99'")
    with pytest.raises(RecordError, match=r"schema version 99.*upgrade Caveat"):
        open_record(location, create=True)


def test_an_answer_comes_back_whole_and_a_batch_written_twice_is_there_once(record):
    photo, depth = bytes(range(256)) * 400, np.arange(6, dtype=np.float32).reshape(2, 3)
    new = made(1, at=1e9, reference="ord'er é", audit=True, input_kind="image", input=photo)
    add_answers(record, new)
    add_answers(record, new)
    label(record, [new[0].id], depth)
    (answer,) = find_answers(record, "m")
    assert (answer.time, answer.reference, answer.input) == (1e9, "ord'er é", photo)
    assert (answer.options, answer.result) == ({"confidence": 0.9}, {"prediction": 1.5})
    assert np.array_equal(answer.truth, depth)
    light = get_answer(record, answer.id, whole=False)
    assert (light.input, light.truth["shape"]) == (None, [2, 3])
    assert audit_of(record, "m", "v1").labelled["accept"] == 1


def test_every_filter_gives_what_a_plain_search_does_across_pages(record):
    fields = dict(
        verdict=lambda n: VERDICTS[n % 3], audit=lambda n: n % 4 == 0, reference=lambda n: f"r{n % 2}"
    )
    ids = fill(record, 30, at=1000, **fields) + fill(record, 30, at=2000, version="v2", **fields)
    fill(record, 5, model="other", **fields)
    label(record, ids[::5])
    everything = list(find_answers(record, "m"))
    assert ids_of(everything) == ids
    assert everything[7].input == {"x": 7}
    for verdict, audit, labelled, reference in product(
        [None, "ambiguous"], [None, True], [None, False], [None, "r0"]
    ):
        expected = [
            id
            for at, id in enumerate(ids)
            if verdict in (None, VERDICTS[at % 30 % 3])
            and audit in (None, at % 30 % 4 == 0)
            and labelled in (None, at % 5 == 0)
            and reference in (None, f"r{at % 2}")
        ]
        filters = dict(verdict=verdict, audit=audit, labelled=labelled, reference=reference)
        assert ids_of(find_answers(record, "m", **filters, newest_first=True, page=13)) == expected[::-1]
    assert ids_of(find_answers(record, "m", since=1500, page=7)) == ids[30:]
    assert (
        ids_of(find_answers(record, "m", until=1500))
        == ids_of(find_answers(record, "m", version="v1"))
        == ids[:30]
    )


def test_a_repeat_changes_nothing_and_a_new_truth_replaces_the_old_which_stays(record):
    add_version(record, "m", "v1", SPEC)
    first, second = fill(record, 2, audit=True, reference="order")
    (other,) = fill(record, model="other", reference="theirs")
    labels = [
        Label(other, truth="a"),
        Label(reference="order", truth="a"),
        Label(reference="theirs", truth="a"),
    ]
    assert add_truths(record, "m", labels) == add_truths(record, "m", labels) == Receipt([0, 2], [], [])
    assert (len(past_truths(record, second)), audit_of(record, "m", "v1").corrections) == (1, 0)
    label(record, [first], None)
    assert [(past.truth, past.foreign, past.state) for past in past_truths(record, first)] == [
        ("a", False, "replaced"),
        (None, True, "current"),
    ]
    assert [(a.id, a.foreign) for a in audited_truths(record, "m", "v1")] == [(second, False), (first, True)]
    assert audit_of(record, "m", "v1").corrections == 1
    assert model_spec(record, "m") == SPEC


def test_a_reader_of_audited_truths_misses_none_while_many_threads_add_them(record):
    ids = fill(record, 1200, audit=lambda n: n % 2 == 0, verdict=lambda n: VERDICTS[n >= 1100])
    seen = []
    with ThreadPoolExecutor(4) as pool:
        adding = [pool.submit(label, record, ids[start:1100:44]) for start in range(44)]
        while True:
            done = all(work.done() for work in adding)
            seen += audited_truths(record, "m", "v1", seen[-1].arrival if seen else 0)
            if done:
                break
    assert sorted(ids_of(seen)) == ids[:1100:2]
    assert list(audited_truths(record, "m", "v1")) == seen
    assert list(audited_truths(record, "m", "v1", last=3)) == seen[-3:]
    audit = audit_of(record, "m", "v1")
    assert audit.labelled == dict(accept=550, ambiguous=0, unfamiliar=0)
    assert audit.unlabelled == dict(accept=0, ambiguous=50, unfamiliar=0)


def test_reviewers_get_different_answers_the_audit_first_and_can_undo_only_their_own(record):
    fill(record, 3)
    audited, flagged = fill(record, 4, audit=True), fill(record, 20, verdict="unfamiliar")
    assert review.lease(record, "m", "first", 5, 60) == [*audited[::-1], flagged[-1]]
    with ThreadPoolExecutor(4) as pool:
        shares = list(pool.map(lambda name: review.lease(record, "m", name, 5, 60), "abcde"))
    assert sorted(id for share in shares for id in share) == flagged[:-1]
    assert review.renew(record, audited, "a", 60) == []
    assert review.renew(record, audited[:1], "first", 0) == audited[:1]
    assert review.lease(record, "m", "a", 5, -1) == review.lease(record, "m", "b", 5, 60) == audited[:1]

    id = audited[1]
    label(record, [id], "a", reviewer="first")
    label(record, [id], "b", reviewer="first")
    label(record, [id], "a", reviewer="other")
    assert (get_answer(record, id).truth, review.waiting(record, "m")["audit"]) == ("b", 3)
    assert not withdraw_truth(record, id, "other")
    assert withdraw_truth(record, id, "first") and get_answer(record, id).truth == "a"
    assert withdraw_truth(record, id, "first") and get_answer(record, id).arrival is None
    assert review.waiting(record, "m") == dict(doubtful=0, audit=4, ambiguous=0, unfamiliar=20)


def test_inputs_and_answers_keep_to_their_limits_and_audited_and_labelled_ones_go_last(record):
    def with_inputs():
        return [answer.id for answer in find_answers(record, "m") if answer.input]

    old = fill(record, 2, at=time.time() - 3 * 86400, audit=True)
    ids = fill(record, 10, input=b"." * 100, input_kind="image", audit=lambda n: n == 1)
    quiet = fill(record, 1, model="quiet", input=None)
    label(record, [old[0], ids[0]])
    trim_to(record, days=2, labelled_days=2, input_bytes=500)
    assert ids_of(find_answers(record, "m")) == ids and past_truths(record, old[0]) == []
    assert with_inputs() == ids[:2] + ids[7:]
    trim_to(record, input_bytes=150)
    assert with_inputs() == [ids[1]]
    trim_to(record, answers=5)
    assert ids_of(find_answers(record, "m")) == ids[:2] + ids[8:]
    assert ids_of(find_answers(record, "quiet")) == quiet
    trim_to(record, answers=1)
    assert ids_of(find_answers(record, "m")) == [ids[1]]
    audit = audit_of(record, "m", "v1")
    assert (sum(audit.labelled.values()), sum(audit.unlabelled.values())) == (0, 1)


def test_erasing_a_reference_leaves_nothing_of_it(record, location):
    add_version(record, "m", "v1", SPEC)
    ids = fill(record, 2, reference="private-key", input=b'{"x":"private-cell"}', audit=True)
    kept = fill(record, 50, reference="other")
    label(record, ids, "private-truth")
    assert erase(record, ["private-key"], "another model") == {"private-key": []}
    assert erase(record, ["private-key"]) == {"private-key": ids} and record.scrub(10)
    assert ids_of(find_answers(record, "m")) == kept
    assert (past_truths(record, ids[0]), audit_of(record, "m", "v1").corrections) == ([], 1)
    if record.embedded:
        assert all(b"private" not in file.read_bytes() for file in Path(location).iterdir())


def test_catching_up_finds_what_waits_in_another_buffer(record, location):
    with open_record(location) as elsewhere:
        here, there = (Buffer(opened, Retention(**ROOMY)) for opened in (record, elsewhere))
        for _ in range(3):
            assert there.offer(new := made(3))
            here.catch_up()
            assert get_answer(record, new[-1].id)
        there.offer(new := made(3))
        there.close()
        here.close()
        assert get_answer(record, new[-1].id)
        assert not there.offer(made(2)) and there.dropped == {"m": 2}
