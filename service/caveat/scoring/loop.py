"""Each source's parts through the model, as rows that are ready to be written."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any

from caveat.errors import InputError
from caveat.files.sources import Part, Source
from caveat.files.unseen import UnseenTally
from caveat.scoring.layout import Layout, Scored
from caveat.scoring.references import RecordedColumns
from caveat.scoring.scorers import Scorer
from caveat.scoring.writers.maps import MapFiles, summarised
from caveat.tasks.results import DepthResult, Result

_CELLS_IN_A_PART = 2**17


@dataclass
class Tally:
    verdicts: Counter[str] = field(default_factory=Counter)
    failed: int = 0
    unreferenced: int = 0
    first_failure: str = ""
    notes: list[str] = field(default_factory=list)


@dataclass
class Loop:
    scorer: Scorer
    layout: Layout
    maps: MapFiles | None
    tally: Tally
    recorded: Sequence[RecordedColumns]
    """For each source."""

    def run(self, options: dict[str, Any], advance: Callable[[int], object]) -> Iterator[Scored]:
        for source, recorded in zip(self.layout.sources, self.recorded, strict=True):
            unseen = UnseenTally(self.scorer.kind.schema)
            asked = source.options | options
            for part in source.parts(self._part_size(asked)):
                yield (scored := self._score(source, part, asked, recorded))
                unseen.add(
                    [given for given, result in zip(part.inputs, scored.results, strict=True) if result]
                )
                advance(len(part.inputs))
            self.tally.notes += [f"{source.name}, {note}" for note in source.notes + unseen.notes()]

    def _part_size(self, options: dict[str, Any]) -> int:
        if self.maps:  # Five maps at a photo's own size can take a gigabyte.
            return 1 if options.get("map_size") == "input" else 4
        return max(1, min(self.scorer.kind.part_size, _CELLS_IN_A_PART // len(self.layout.names)))

    def _score(
        self, source: Source, part: Part, options: dict[str, Any], recorded: RecordedColumns
    ) -> Scored:
        problems, beside = list(part.errors), list[dict[str, Any]]()
        for at, problem in enumerate(problems):
            try:
                beside += [] if problem else [recorded.read(part, at)]
            except InputError as error:
                problems[at] = error.reason
        self.tally.unreferenced += sum(not own["references"] for own in beside) if recorded.reference else 0
        readable = [given for given, problem in zip(part.inputs, problems, strict=True) if not problem]
        answers = iter(self.scorer.score(readable, options, beside))
        outcomes = [problem or next(answers) for problem in problems]
        results = [None if isinstance(outcome, str) else outcome for outcome in outcomes]
        errors = [outcome if isinstance(outcome, str) else None for outcome in outcomes]
        self._count(source, part, results, errors)

        added: dict[str, Sequence[str | None]] = {"source": [source.name] * len(results), "error": errors}
        if self.maps:
            paths: list[tuple[str | None, str | None]] = [(None, None)] * len(results)
            for at, result in enumerate(results):
                if isinstance(result, DepthResult):
                    paths[at] = self.maps.write(_map_name(source, part, at), part.inputs[at], result)
                    results[at] = summarised(result)
            added["arrays"], added["picture"] = zip(*paths, strict=True)
        return Scored(source, part.cells, results, {name: added[name] for name in self.layout.added})

    def _count(
        self, source: Source, part: Part, results: list[Result | None], errors: list[str | None]
    ) -> None:
        self.tally.verdicts.update(result.verdict for result in results if result)
        failed = [at for at, error in enumerate(errors) if error]
        if failed and not self.tally.failed:
            file = part.cells["file"][failed[0]] if self.scorer.kind.in_own_files else source.name
            self.tally.first_failure = f"{file}: {errors[failed[0]]}"
        self.tally.failed += len(failed)


def _map_name(source: Source, part: Part, at: int) -> PurePath:
    """A folder's sub-folders are kept."""
    file, root = PurePath(part.cells["file"][at]), PurePath(source.name)
    if "index" in part.cells:
        return PurePath(f"{file.stem}-{part.cells['index'][at]}")
    return PurePath(file.stem) if file == root else file.relative_to(root).with_suffix("")
