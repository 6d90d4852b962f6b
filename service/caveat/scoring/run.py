"""One run: open the inputs and the output, and score the first into the second."""

import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import IO, Any

from tqdm import tqdm

from caveat.errors import CaveatError
from caveat.files import Reading
from caveat.files.header import name_key
from caveat.files.json_records import JSON_SUFFIXES
from caveat.files.sources import Source
from caveat.files.writing import replacing
from caveat.inputs.cells import quoted
from caveat.scoring.layout import Layout, Scored
from caveat.scoring.loop import Loop, Tally
from caveat.scoring.references import RecordedColumns
from caveat.scoring.scorers import Scorer
from caveat.scoring.writers.maps import MapFiles
from caveat.scoring.writers.text import write_csv, write_json_lines
from caveat.tasks.fields import has_maps
from caveat.tasks.options import OPTIONS

Writer = Callable[[IO[bytes], Layout, Iterable[Scored]], None]


def score_files(
    scorer: Scorer,
    paths: Sequence[Path],
    out: Path | None,
    options: dict[str, Any],
    reading: Reading,
    recorded: RecordedColumns,
) -> Tally:
    """With no `out`, to standard output. `options` win over those of a request's body."""
    if (recorded.reference or recorded.context) and not scorer.recorded:
        raise CaveatError("--reference and --context need --url, and a server that was started with --record")
    maps, tally = None, Tally()
    if has_maps(scorer.task):
        out, folder = _depth_places(out)
        maps = MapFiles(folder, paths)
    write = _writer(out) if out else write_json_lines
    typed = not out or out.suffix.lower() not in (".csv", ".tsv")
    if out and out.exists() and any(out.samefile(path) for path in paths):
        raise CaveatError(f"--out {out} is one of the inputs; choose another name")
    with replacing(out) if out else nullcontext(sys.stdout.buffer) as file:
        sources = [_open(path, scorer, reading, typed) for path in paths]
        added = ["arrays", "picture"] if maps else []
        if len(sources) > 1 and not scorer.kind.in_own_files:
            added.append("source")
        layout = Layout(scorer, sources, [*added, "error"])
        tally.notes += [f'the column "{old}" is now "{new}"' for old, new in layout.own.items() if old != new]
        tally.notes += [f"{source.name} holds no inputs" for source in sources if not source.count]
        tally.notes += [f"{source.name}: skipped {what}" for source in sources for what in source.skipped]
        columns = [recorded.spelled_as(source) for source in sources]
        if scorer.recorded and not recorded.reference and "reference" in map(name_key, layout.own):
            tally.notes.append(
                'the column "reference" was not sent to the record: pass --reference reference'
            )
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
            write(file, layout, Loop(scorer, layout, maps, tally, columns).run(options, bar.update))
    if tally.unreferenced:
        tally.notes.append(
            f"{tally.unreferenced:,} input(s) have no reference, so only their `id` finds them"
        )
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
            from caveat.scoring.writers.parquet import write_parquet

            return write_parquet
        case ".xlsx":
            from caveat.scoring.writers.excel import write_excel

            return write_excel
    raise CaveatError(f"--out {out} must end in .csv, .tsv, .parquet, .xlsx or .jsonl")


def _open(path: Path, scorer: Scorer, reading: Reading, typed: bool) -> Source:
    if not path.is_dir() and not path.is_file():
        raise CaveatError(f"{path} is a pipe or a device, and inputs are read twice: save it as a file first")
    if path.is_dir() or path.suffix.lower() not in JSON_SUFFIXES:
        return scorer.kind.source(path, reading, typed)
    source = scorer.kind.json_source(path, reading)
    for name in source.options.keys() - OPTIONS:
        raise CaveatError(f"{path}: {quoted(name)} is not an option; the options are {', '.join(OPTIONS)}")
    source.options = {name: value for name, value in source.options.items() if value is not None}
    return source
