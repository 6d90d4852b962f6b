"""Which answers each repaired version rests on, so that `caveat erase` can name the versions to rebuild."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import sqlalchemy as sql

from caveat.record.database import Record
from caveat.record.tables import sources


def note_sources(record: Record, model: str, version: str, folder: Path, ids: Sequence[str]) -> None:
    row = {"model": model, "version": version, "folder": str(folder), "answers": " ".join(ids)}
    with record.changing() as connection:
        connection.execute(record.insert(sources).values(row).on_conflict_do_nothing())


def forget_sources(record: Record, folder: Path, versions: Sequence[str]) -> None:
    """Of versions that are no longer kept."""
    with record.changing() as connection:
        connection.execute(
            sources.delete().where(sources.c.folder == str(folder), sources.c.version.in_(versions))
        )


def sources_of(record: Record, version: str) -> set[str]:
    with record.reading() as connection:
        lists = connection.scalars(sql.select(sources.c.answers).where(sources.c.version == version))
        return {id for ids in lists for id in ids.split()}


def versions_using(record: Record, ids: Iterable[str]) -> dict[tuple[str, Path], list[str]]:
    """By the model's name and the bundle's folder, as the repairer saw it."""
    wanted, found = set(ids), dict[tuple[str, Path], list[str]]()
    with record.reading() as connection:
        for row in connection.execute(sources.select().execution_options(yield_per=20)) if wanted else ():
            if not wanted.isdisjoint(row.answers.split()):
                found.setdefault((row.model, Path(row.folder)), []).append(row.version)
    return found
