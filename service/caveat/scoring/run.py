"""Opening the inputs and the output, and the loop that scores one into the other."""

import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePath
from typing import IO, Any

from tqdm import tqdm

from caveat.bundle.schema import TableInput
from caveat.errors import CaveatError
from caveat.image_files import IMAGE_SUFFIXES
from caveat.results import DepthResult, Result
from caveat.scoring.files import replacing
from caveat.scoring.image_source import files_source, folder_source, npz_source
from caveat.scoring.json_source import JSON_SUFFIXES, json_source
from caveat.scoring.layout import Layout, Scored
from caveat.scoring.maps import MapFiles, summarised
from caveat.scoring.scorers import Scorer
from caveat.scoring.source import Part, Source
from caveat.scoring.table_source import table_source
from caveat.scoring.text_writers import write_csv, write_json_lines
from caveat.tables import TABLE_SUFFIXES, Reading

Writer = Callable[[IO[bytes], Layout, Iterable[Scored]], None]


@dataclass
class Tally:
    verdicts: Counter[str] = field(default_factory=Counter)
    failed: int = 0
    first_failure: str = ""
    notes: list[str] = field(default_factory=list)


def score_files(
    scorer: Scorer, paths: Sequence[Path], out: Path | None, options: dict[str, Any], reading: Reading
) -> Tally:
    """With no `out`, to standard output. `options` win over those of a request's body."""
    maps, tally = None, Tally()
    if scorer.task == "depth":
        out, folder = _depth_places(out)
        maps = MapFiles(folder, paths)
    write = _writer(out) if out else write_json_lines
    if out and out.exists() and any(out.samefile(path) for path in paths):
        raise CaveatError(f"--out {out} is one of the inputs; choose another name")
    with replacing(out) if out else nullcontext(sys.stdout.buffer) as file:
        sources = [_open(path, scorer, reading) for path in paths]
        added = ["arrays", "picture"] if maps else []
        if len(sources) > 1 and isinstance(scorer.input, TableInput):
            added.append("source")
        layout = Layout(scorer, sources, [*added, "error"])
        tally.notes += [f'the column "{old}" is now "{new}"' for old, new in layout.own.items() if old != new]
        if skipped := sum(source.skipped for source in sources):
            tally.notes.append(f"skipped {skipped:,} file(s) that are not images")
        terminal = sys.stderr.isatty()
        with tqdm(
            desc="scoring",
            total=sum(source.count for source in sources),
            unit=" inputs",
            delay=1 if terminal else 15,
            mininterval=0.2 if terminal else 15,
            leave=False,
            disable=not out and sys.stdout.isatty(),
        ) as bar:
            write(file, layout, _scored(scorer, layout, options, maps, tally, bar.update))
    return tally


def _depth_places(out: Path | None) -> tuple[Path | None, Path]:
    """Where the rows go, and where the maps do."""
    if out is None:
        return None, Path("caveat-maps")
    if out.is_dir() or not out.suffix:
        return out / "results.jsonl", out
    return out, out.with_name(f"{out.stem}-maps")


def _writer(out: Path) -> Writer:
    """Arrow takes a while to import, so only the writer that is needed is."""
    match out.suffix.lower():
        case ".jsonl" | ".ndjson":
            return write_json_lines
        case ".csv":
            return write_csv
        case ".tsv":
            return partial(write_csv, separator="\t")
        case ".parquet":
            from caveat.scoring.parquet_writer import write_parquet

            return write_parquet
        case ".xlsx":
            from caveat.scoring.excel_writer import write_excel

            return write_excel
    raise CaveatError(f"--out {out} must end in .csv, .tsv, .parquet, .xlsx or .jsonl")


def _open(path: Path, scorer: Scorer, reading: Reading) -> Source:
    suffix = path.suffix.lower()
    if not path.is_dir() and not path.is_file():
        raise CaveatError(f"{path} is a pipe or a device, and inputs are read twice: save it as a file first")
    if suffix in JSON_SUFFIXES and path.is_file():
        return json_source(path, scorer.input)
    if isinstance(scorer.input, TableInput):
        if path.is_dir() or suffix in IMAGE_SUFFIXES or suffix == ".npz":
            raise CaveatError(
                f"{scorer.name} takes rows, and {path} is no table: give CSV, Excel, Parquet or JSON"
            )
        return table_source(path, scorer.input, reading)
    if path.is_dir():
        return folder_source(path)
    if suffix in TABLE_SUFFIXES:
        raise CaveatError(f"{scorer.name} takes images, and {path} is a table: give image files or folders")
    return npz_source(path) if suffix == ".npz" else files_source(path, [path])


def _scored(
    scorer: Scorer,
    layout: Layout,
    options: dict[str, Any],
    maps: MapFiles | None,
    tally: Tally,
    advance: Callable[[int], object],
) -> Iterator[Scored]:
    for source in layout.sources:
        asked = source.options | options
        if maps:  # Five maps at a photo's own size can take a gigabyte.
            size = 1 if asked.get("map_size") == "input" else 4
        else:
            size = max(
                1, min(4096 if isinstance(scorer.input, TableInput) else 64, 2**17 // len(layout.names))
            )
        for part in source.parts(size):
            results, errors = _score(scorer, part, asked)
            added: dict[str, Sequence[str | None]] = {"source": [source.name] * len(results), "error": errors}
            if maps:
                added["arrays"], added["picture"] = zip(
                    *_write_maps(maps, source, part, results), strict=True
                )
                results = [
                    summarised(result) if isinstance(result, DepthResult) else None for result in results
                ]
            tally.verdicts.update(result.verdict for result in results if result)
            for at, error in enumerate(errors):
                if error:
                    where = source.name if isinstance(scorer.input, TableInput) else part.cells["file"][at]
                    tally.first_failure = tally.first_failure or f"{where}: {error}"
                    tally.failed += 1
            yield Scored(source, part.cells, results, {name: added[name] for name in layout.added})
            advance(len(results))


def _score(
    scorer: Scorer, part: Part, options: dict[str, Any]
) -> tuple[list[Result | None], list[str | None]]:
    readable = [given for given, error in zip(part.inputs, part.errors, strict=True) if not error]
    answers = iter(scorer.score(readable, options))
    outcomes = [error or next(answers) for error in part.errors]
    return (
        [None if isinstance(outcome, str) else outcome for outcome in outcomes],
        [outcome if isinstance(outcome, str) else None for outcome in outcomes],
    )


def _write_maps(
    maps: MapFiles, source: Source, part: Part, results: Sequence[Result | None]
) -> Iterator[tuple[str | None, str | None]]:
    for at, (given, result) in enumerate(zip(part.inputs, results, strict=True)):
        file = PurePath(part.cells["file"][at])
        if "index" in part.cells:
            name = PurePath(f"{file.stem}-{part.cells['index'][at]}")
        else:  # A folder's sub-folders are kept.
            name = (
                file.relative_to(source.name) if file != PurePath(source.name) else PurePath(file.name)
            ).with_suffix("")
        yield maps.write(name, given, result) if isinstance(result, DepthResult) else (None, None)
