"""Writing a file or a folder whole or not at all."""

import csv
import errno
import io
import secrets
import shutil
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from caveat.errors import CaveatError
from caveat.files.cell_text import inert

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
ROW_SUFFIXES = (*_SEPARATORS, ".parquet")
_ARROW_TYPES = {"number": "float64", "boolean": "bool"}
_GROUP_ROWS = 8192
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """What is written takes the place of `path` only if the block ends without an error."""
    target = path.resolve()
    if target.exists() and not target.is_file():
        raise CaveatError(f"cannot write {path}: something that is not a file has that name")
    draft = _draft_for(target)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        file = draft.open("xb")
    except OSError as error:
        raise CaveatError(f"cannot write {path}: {error.strerror}") from None
    try:
        with file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
        draft.replace(target)
    except Exception as error:
        if not (cause := _lack_of_room(error)):
            raise
        raise CaveatError(f"cannot write {path}: {cause.strerror}") from None
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Gives a draft, which becomes `path` only if the block ends without an error."""
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise CaveatError(f"{path} exists and is not an empty folder: remove it, or choose another --out")
    path = path.resolve()
    (draft := _draft_for(path)).mkdir(parents=True)
    try:
        yield draft
        if path.exists():
            path.rmdir()
        draft.rename(path)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


@contextmanager
def row_writer(
    path: Path, columns: dict[str, str], tally: Counter[str]
) -> Iterator[Callable[[list[Any]], None]]:
    """`columns` has each one's type. The tally counts the rows with a cell that was `marked` as no formula."""
    with replacing(path) as file:
        if (suffix := path.suffix.lower()) not in _SEPARATORS:
            yield from _parquet_writer(file, columns)
            return
        with io.TextIOWrapper(file, "utf-8", newline="") as text:
            writer = csv.writer(text, delimiter=_SEPARATORS[suffix])
            writer.writerow(inert(list(columns)))

            def write(cells: list[Any]) -> None:
                writer.writerow(texts := inert(cells))
                tally["marked"] += any(type(a) is str and a != b for a, b in zip(cells, texts, strict=True))

            yield write


def _parquet_writer(file: IO[bytes], columns: dict[str, str]) -> Iterator[Callable[[list[Any]], None]]:
    import pyarrow as pa
    import pyarrow.parquet

    schema = pa.schema((name, _ARROW_TYPES.get(kind, "string")) for name, kind in columns.items())
    rows: list[list[Any]] = []

    def flush(fewest: int) -> None:
        if len(rows) >= fewest:
            parquet.write(pa.table(list(zip(*rows, strict=True)), schema=schema))
            rows.clear()

    def write(cells: list[Any]) -> None:
        rows.append(cells)
        flush(_GROUP_ROWS)

    with pyarrow.parquet.ParquetWriter(file, schema, compression="zstd") as parquet:
        yield write
        flush(1)


def _draft_for(path: Path) -> Path:
    return path.with_name(f".caveat-{secrets.token_hex(4)}.part")


def _lack_of_room(error: BaseException | None) -> OSError | None:
    """XlsxWriter and torch raise errors of their own over it."""
    while error and not (isinstance(error, OSError) and error.errno in _NO_ROOM):
        error = error.__context__
    return error if isinstance(error, OSError) else None
