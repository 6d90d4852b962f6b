"""A bundle at work: inputs to runtime to task. The server, the CLI and evaluation all answer through it."""

from collections.abc import Iterable, Sequence
from itertools import compress
from typing import Any, cast

import numpy as np

from caveat.arrays import Flags
from caveat.bundle import Bundle
from caveat.bundle.schema import TableInput
from caveat.engine.network import Network, Observation
from caveat.engine.runtime import Device, Runner
from caveat.errors import BundleError, InputError, LimitError
from caveat.inputs import MAX_PIXELS, Batch
from caveat.inputs.columns import Segmenter
from caveat.ood.reasons import Reasons
from caveat.ood.score import OodScore
from caveat.promises import Suspension
from caveat.promises.base import Decisions, ModelAnswers, segment_names
from caveat.tasks.fitting import OptionFitter
from caveat.tasks.options import MAP_FIELDS, Options
from caveat.tasks.results import Result


class Predictor:
    """Warm once it is made, and safe to share between threads.

    `options` and `prepare` raise for whatever a caller can get wrong. `answer` then cannot fail for one
    input, so a server may join the batches of several requests.
    """

    def __init__(
        self,
        bundle: Bundle,
        device: Device | Runner = "auto",
        threads: int | None = None,
        max_pixels: int = MAX_PIXELS,
    ) -> None:
        self.bundle = bundle
        self.manifest = bundle.manifest
        try:
            self.network = Network(
                self.manifest, bundle.graph, device, threads, max_pixels, bundle.further_files
            )
            self._check_ood_sources()
            self.fitter = OptionFitter(self.manifest, bundle.arrays.examples)
            self.promises, self.suspended = self.fitter.promises, ()
        except (BundleError, InputError) as error:
            raise BundleError(f"{bundle.name}: {error}") from None
        self.ood_score = OodScore(self.manifest.calibration.ood_parts, bundle.arrays.parts)
        self.segments = Segmenter(self.manifest, self.manifest.calibration.by)
        self._segment_names = segment_names(self.manifest)
        schema = self.manifest.input
        self._reasons = Reasons(cast(TableInput, schema), self.ood_score) if schema.features else None

    def predict(self, inputs: Sequence[Any], options: Options | None = None) -> list[Result]:
        """Decodes only as many inputs at a time as the graph takes."""
        results: list[Result] = []
        step = self.network.runtime.max_batch
        for start in range(0, len(inputs), step):
            batch = self.prepare(inputs[start : start + step], first_index=start)
            results += self.answer(batch, [options or self.default_options] * len(batch))
        return results

    @property
    def suspended(self) -> tuple[Suspension, ...]:
        """The broken promises whose answers go to a person. A service's audit sets it."""
        return self._suspended

    @suspended.setter
    def suspended(self, suspended: tuple[Suspension, ...]) -> None:
        self.default_options, self._suspended = self.fitter({}, suspended), suspended

    def options(self, /, **asked: Any) -> Options:
        return self.fitter(asked, self._suspended)

    def prepare(self, inputs: Iterable[Any], first_index: int = 0) -> Batch:
        try:
            return self.network.encoder.encode(inputs)
        except InputError as error:
            error.index = first_index + (error.index or 0)
            raise

    def check_map_size(self, batch: Batch, options: Options, max_bytes: int) -> None:
        """Refuse maps at the photos' own size that would hold more than `max_bytes` of values."""
        if self.network.map_pixels and options.map_size == "input":
            maps = max(1, sum(MAP_FIELDS[field] for field in options.maps))
            if 4 * maps * sum(height * width for height, width in batch.sizes) > max_bytes:
                raise LimitError(
                    f"maps of this size pass the limit of {max_bytes / 2**20:g} MiB for a response: "
                    'send smaller photos, or ask for fewer with "maps": ["prediction"]',
                    field="map_size",
                )

    def answer(self, batch: Batch, options: Sequence[Options]) -> list[Result]:
        """One result for each input, by that input's own options."""
        results: list[Result] = []
        step = self.network.runtime.max_batch
        for start in range(0, len(batch), step):
            span = slice(start, start + step)
            part = batch[span]
            if self.manifest.camera:
                asked = zip(part.sizes, options[span], strict=True)
                part.sizes = [size.through(own.field_of_view) for size, own in asked]
            results += self.conclude(part, self.network.observe(part), options[span])
        return results

    def conclude(self, batch: Batch, seen: Observation, options: Sequence[Options]) -> list[Result]:
        task, segments = self.network.task, self.segments(batch.tensor)
        answers = ModelAnswers(task.forecast(seen.opinion), self.ood_score(seen), segments)
        decisions, guarded = self._decide(answers, options)
        results = task.results(seen.opinion, decisions, options)
        for result in compress(results, guarded.tolist()):
            result.suspended = True
        for result, at in zip(results, segments.tolist(), strict=True) if self._segment_names else ():
            result.segment = self._segment_names[at]
        if self._reasons and (flagged := [at for at, result in enumerate(results) if result.ood]):
            found = self._reasons(seen, flagged, batch)
            for at, reasons in zip(flagged, found, strict=True):
                results[at].reasons = reasons
        for result in compress(results, batch.truncated):
            result.truncated = True
        return results

    def _decide(self, answers: ModelAnswers, options: Sequence[Options]) -> tuple[Decisions, Flags]:
        """Also gives the answers that only a suspension keeps from being accepted."""
        # By identity: most of a batch shares its options.
        distinct = {id(asked): asked for asked in options}
        if len(distinct) == 1:
            limits, suspensions = options[0].limits, options[0].suspensions
            decisions = self.promises.decide(limits, options[0].fitted, answers)
            guarded = self.promises.guarded(limits, decisions, suspensions)
            decisions.accepted ^= guarded
            return decisions, guarded
        keys = np.array(list(map(id, options)))
        rows = [np.flatnonzero(keys == key) for key in distinct]
        decided, held = zip(*(self._decide(answers[own], [options[own[0]]]) for own in rows), strict=True)
        order = np.argsort(np.concatenate(rows))
        return Decisions.join(decided)[order], np.concatenate(held)[order]

    def _check_ood_sources(self) -> None:
        for at, arrays in self.bundle.arrays.parts.items():
            source = self.manifest.calibration.ood_parts[at].source
            width = arrays.references.shape[1] if arrays.whitening is None else len(arrays.whitening)
            if self.network.shapes.get(source) != (width,):
                raise BundleError(
                    f'model.onnx has no output "{source}" of {width} features for the OOD score'
                )
