"""Answers out of the record. Streams hold no connection between their pages, and their memory is flat."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, get_args

import orjson
import sqlalchemy as sql

from caveat.bundle.manifest import ModelSpec
from caveat.errors import RecordError
from caveat.record.database import Record, chunks
from caveat.record.entries import SUSPENDED, Answer, Audit, Doubt, PastTruth, first_id
from caveat.record.tables import aliases, answers, counts, inputs, truths, versions
from caveat.record.truths import unpack_map
from caveat.tasks.results import Verdict

VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
PAGE = 500
# A larger input is read only when its turn comes.
_SMALL_INPUT = 2**15
_VERSION: dict[str, Any] = {name: sql.bindparam(name) for name in ("model", "version")}
_AUDITED = counts.select().filter_by(**_VERSION).where(counts.c.audit)
_CORRECTIONS = sql.select(versions.c.corrections).filter_by(**_VERSION)
_DOUBTFUL = sql.select(sql.func.sum(counts.c.answers)).filter_by(model=_VERSION["model"], doubtful=True)

Bucket = tuple[str, bool, bool]
"""A verdict, whether audited, and whether labelled."""


def find_answers(
    record: Record,
    model: str,
    *,
    version: str | None = None,
    since: float | None = None,
    until: float | None = None,
    verdict: str | None = None,
    audit: bool | None = None,
    labelled: bool | None = None,
    doubtful: bool | None = None,
    reference: str | None = None,
    newest_first: bool = False,
    after: str | None = None,
    whole: bool = True,
    page: int = PAGE,
) -> Iterator[Answer]:
    """In the order of the answers' times, from beyond the id `after`. None lets any value through.

    A doubtful truth does not make an answer `labelled`. Without `whole` there are no inputs,
    and a depth map is only its shape and hash.
    """
    id, chosen = answers.c.id, buckets(verdict, audit, labelled)
    limits = [] if version is None else [answers.c.version == version]
    limits += [] if since is None else [id >= first_id(since)]
    limits += [] if until is None else [id < first_id(until)]
    limits += [] if doubtful is None else [answers.c.doubtful if doubtful else ~answers.c.doubtful]
    limits += [] if reference is None else [answers.c.reference == reference]
    while True:
        where = limits if after is None else [*limits, id < after if newest_first else id > after]
        if reference is None and not doubtful:
            ids = first_in_buckets(model, chosen, page, newest_first, where)
        else:  # Each of the two has an index of its own.
            bucket = sql.tuple_(*answers.c["verdict", "audit", "labelled"]).in_(chosen)
            ids = sql.select(id).where(answers.c.model == model, bucket, *where)
            ids = ids.order_by(id.desc() if newest_first else id).limit(page)
        rows = _rows(record, _answers(whole).where(id.in_(ids)).order_by(id.desc() if newest_first else id))
        yield from (_answer(record, row, whole) for row in rows)
        if len(rows) < page:
            return
        after = rows[-1].id


def get_answer(record: Record, id: str, whole: bool = True) -> Answer | None:
    """By its own id, or by one that a repeat of its request was given."""
    original = sql.select(aliases.c.original).where(aliases.c.id == id).scalar_subquery()
    rows = _rows(record, _answers(whole).where(answers.c.id == sql.func.coalesce(original, id)))
    return _answer(record, rows[0], whole) if rows else None


def audited_truths(
    record: Record, model: str, version: str, after: int = 0, *, last: int | None = None, whole: bool = False
) -> Iterator[Answer]:
    """The audited answers whose truths have an `arrival` above `after`, in that order, or the `last` so many.

    No truth commits with a lower number than one that was read, so a reader goes on from the last that it saw,
    until `Audit.corrections` moves.
    """
    arrival = truths.c.arrival
    theirs = [truths.c.model == model, truths.c.version == version, truths.c.audit == sql.true()]
    theirs.append(truths.c.state == "current")
    if last is not None:
        edge = sql.select(arrival).where(*theirs, arrival > after).order_by(arrival.desc())
        after = next((row.arrival for row in _rows(record, edge.offset(last).limit(1))), after)
    while True:
        first = sql.select(arrival).where(*theirs, arrival > after).order_by(arrival).limit(PAGE)
        query = _answers(whole, only_labelled=True).where(arrival.in_(first.correlate(None)))
        rows = _rows(record, query.order_by(arrival))
        yield from (_answer(record, row, whole) for row in rows)
        if len(rows) < PAGE:
            return
        after = rows[-1].arrival


def audit_of(record: Record, model: str, version: str) -> Audit:
    """Takes no longer for more answers."""
    tally = {labelled: dict.fromkeys(map(str, VERDICTS), 0) for labelled in (True, False)}
    theirs = {"model": model, "version": version}
    with record.reading() as connection:
        for row in connection.execute(_AUDITED, theirs):
            tally[row.labelled]["accept" if row.verdict == SUSPENDED else row.verdict] += row.answers
        corrections, doubtful = (int(connection.scalar(q, theirs) or 0) for q in (_CORRECTIONS, _DOUBTFUL))
    return Audit(tally[True], tally[False], corrections, doubtful)


def past_truths(record: Record, id: str) -> list[PastTruth]:
    """Every truth that an answer has had, oldest first."""
    name = sql.func.coalesce(truths.c.key_name, truths.c.reviewer)
    query = sql.select(*truths.c["time", "truth", "state"], name).where(truths.c.id == id)
    return [
        PastTruth(time, orjson.loads(truth), truth == "null", state, reviewer)
        for time, truth, state, reviewer in _rows(record, query.order_by(truths.c.arrival))
    ]


def labelled_by(record: Record, model: str, reviewer: str, count: int, before: int | None) -> Sequence[Any]:
    """The `id`, `time` and `arrival` of the reviewer's current truths, the latest first."""
    query = sql.select(*truths.c["id", "time", "arrival"])
    query = query.filter_by(reviewer=reviewer, model=model, state="current")
    query = query if before is None else query.where(truths.c.arrival < before)
    return _rows(record, query.order_by(truths.c.arrival.desc()).limit(count))


def original_ids(connection: sql.Connection, ids: Sequence[str]) -> dict[str, str]:
    """For those of `ids` that a repeated request was given."""
    found = (connection.execute(aliases.select().where(aliases.c.id.in_(some))) for some in chunks(ids))
    return {row.id: row.original for rows in found for row in rows}


def all_present(record: Record, ids: Sequence[str]) -> bool:
    found = sql.select(sql.func.count()).select_from(answers)
    return all(
        _rows(record, found.where(answers.c.id.in_(some)))[0][0] == len(some)
        for some in chunks(list(set(ids)))
    )


def model_names(record: Record) -> list[str]:
    return sorted(row.model for row in _rows(record, sql.select(versions.c.model).distinct()))


def model_spec(record: Record, model: str) -> ModelSpec:
    """Of the version that last went into service."""
    latest = sql.select(versions.c.spec).where(versions.c.model == model).order_by(versions.c.time.desc())
    if rows := _rows(record, latest.limit(1)):
        return ModelSpec.model_validate_json(rows[0].spec)
    known = ", ".join(model_names(record))
    raise RecordError(f'the record has no model "{model}"; it has: {known or "none"}')


def buckets(
    verdict: str | None = None, audit: bool | None = None, labelled: bool | None = None
) -> list[Bucket]:
    flags = [(False, True) if flag is None else (flag,) for flag in (audit, labelled)]
    stored = [*(VERDICTS if verdict is None else [verdict]), *[SUSPENDED] * (verdict in (None, "ambiguous"))]
    return list(product(stored, flags[0], flags[1]))


def first_in_buckets(
    model: str, chosen: Sequence[Bucket], count: int, newest_first: bool, where: Sequence[Any] = ()
) -> sql.Select[Any]:
    """The ids of the first answers. It reads `count` entries of the index for each bucket, however full."""
    a = answers.c
    heads = [
        sql.select(a.id)
        .where(a.model == model, a.verdict == verdict, a.audit == audit, a.labelled == labelled, *where)
        .order_by(a.id.desc() if newest_first else a.id)
        .limit(count)
        .subquery()
        .select()
        for verdict, audit, labelled in chosen
    ]
    id = sql.union_all(*heads).subquery().c.id
    return sql.select(id).order_by(id.desc() if newest_first else id).limit(count)


def _rows(record: Record, query: sql.Select[Any]) -> Sequence[Any]:
    with record.reading() as connection:
        return connection.execute(query).all()


def _answers(whole: bool, only_labelled: bool = False) -> sql.Select[Any]:
    current = (truths.c.id == answers.c.id) & (truths.c.state == "current")
    query = sql.select(
        *answers.c["id", "time", "model", "version", "verdict", "audit", "reference", "options", "result"],
        *truths.c["truth", "arrival"],
        answers.c.doubtful,
    ).join_from(answers, truths, current, isouter=not only_labelled)
    if not whole:
        return query
    small = sql.case((inputs.c.size <= _SMALL_INPUT, inputs.c.content)).label("content")
    more = query.add_columns(
        *inputs.c["kind", "size", "context"], small, sql.func.length(truths.c.map).label("map_bytes")
    )
    return more.outerjoin(inputs, inputs.c.id == answers.c.id)


def _answer(record: Record, row: Any, whole: bool) -> Answer:
    id, time, model, version, stored, audit, reference, options, result, truth, arrival = row[:11]
    verdict: Verdict = "ambiguous" if stored == SUSPENDED else stored
    said = orjson.loads(options), orjson.loads(result), truth and orjson.loads(truth)
    answer = Answer(id, time, model, version, verdict, audit, reference, *said, truth == "null", arrival)
    if whole:
        content = row.content
        if row.kind and content is None:
            content = _blob(record, inputs.c.content, inputs.c.id == id)
        answer.input = orjson.loads(content) if content and row.kind == "json" else content
        answer.size, answer.context = row.size or 0, row.context and orjson.loads(row.context)
        if row.map_bytes:
            packed = _blob(record, truths.c.map, truths.c.arrival == arrival)
            answer.truth = packed and unpack_map(packed, answer.truth["shape"])
    if row.doubtful:
        answer.doubtful = _doubt(record, id, whole)
    return answer


def _doubt(record: Record, id: str, whole: bool) -> Doubt | None:
    """None where it has been settled since its page was read."""
    query = sql.select(*truths.c["truth", "map", "doubt"]).filter_by(id=id, state="doubtful")
    for text, packed, reason in _rows(record, query):
        truth = orjson.loads(text)
        return Doubt(unpack_map(packed, truth["shape"]) if packed and whole else truth, reason)
    return None


def _blob(record: Record, column: sql.Column[bytes], where: Any) -> bytes | None:
    """None where it has been removed since its page was read."""
    return next((row[0] for row in _rows(record, sql.select(column).where(where))), None)
