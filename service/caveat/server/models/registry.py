"""One process's models in service, by name."""

import re
from collections import deque
from contextlib import suppress

from caveat.engine.predictor import Predictor
from caveat.engine.sessions import Placement
from caveat.errors import InputError
from caveat.server.batching.batcher import Batcher
from caveat.server.budget import PixelBudget
from caveat.server.counts import SharedCounts
from caveat.server.models.example import example_input
from caveat.server.replies import Refusal
from caveat.server.settings import Settings
from caveat.server.telemetry.metrics import Metrics, ModelMetrics

GENERATION = ("generation",)
"""Counts the switches. Raising it is what makes all workers switch in the same instant."""
_MODEL_KEY = re.compile(rb'"model"\s*:\s*"([^"]{1,255})"')


class Registry:
    """Loading happens in a thread, and the switch on the event loop, so no request sees half of one."""

    def __init__(self, settings: Settings, metrics: Metrics, counts: SharedCounts) -> None:
        self.models: dict[str, Batcher] = {}
        self._settings, self._metrics, self._counts = settings, metrics, counts
        self._pixels, self._generation = PixelBudget(settings.max_pixels, counts), counts.each(GENERATION)
        self._ready: dict[tuple[str, str], Predictor] = {}
        self._switches: deque[tuple[int, dict[str, Predictor | None]]] = deque()

    def make_ready(self, predictor: Predictor) -> Placement:
        """In the loading thread. The example pays for the first use of all that is around the graph."""
        with suppress(InputError):  # A bad example is no reason to withhold a good model.
            predictor.predict([example_input(predictor.manifest)])
        self._ready[predictor.bundle.name, predictor.bundle.version] = predictor
        return predictor.network.runtime.placement

    def switch(self, versions: dict[str, str], generation: int = 0) -> None:
        """In the loading thread. `catch_up` puts just these in service, once that generation has come."""
        self._switches.append((generation, {key[0]: self._ready.get(key) for key in versions.items()}))
        self._ready.clear()

    def catch_up(self) -> None:
        """On the event loop, before each request."""
        while self._switches and self._switches[0][0] <= sum(self._generation):
            wanted = self._switches[0][1]
            for name, predictor in wanted.items():
                if predictor:
                    self._put(predictor)
                    wanted[name] = None
            for name in self.models.keys() - wanted.keys():
                self.models.pop(name).retire()
                del self._metrics.models[name]
            self._switches.popleft()

    def predictors(self) -> list[Predictor]:
        """In any thread."""
        return [model.predictor for model in list(self.models.values())]

    def find(self, name: str | None, version: str | None = None) -> Batcher:
        model = self.models.get(name) if name is not None else None
        if model is None:
            known = ", ".join(sorted(self.models)) or "none"
            if name is not None:
                raise Refusal(404, f"unknown model; the known models are: {known}")
            if not self.models:
                raise Refusal(503, "no model is in service")
            if len(self.models) > 1:
                raise InputError(f"is needed because several models are served: {known}", field="model")
            (model,) = self.models.values()
        if version is not None and version != model.version:
            raise Refusal(404, f"unknown version; the one in service is {model.version}")
        return model

    def guess(self, body: bytes) -> Batcher | None:
        """The model that a JSON body seems to name, unparsed. Rows may have the same key, but not first and last."""
        for search in (body.find, body.rfind):
            named = _MODEL_KEY.match(body, search(b'"model"'))
            if named and (model := self.models.get(named[1].decode(errors="replace"))):
                return model
        models = list(self.models.values())
        return models[0] if len(models) == 1 else None

    def close(self) -> None:
        for model in self.models.values():
            model.retire()

    def _put(self, predictor: Predictor) -> None:
        name = predictor.bundle.name
        old = self.models.get(name)
        metrics = old.metrics if old else ModelMetrics(self._counts, name, self._metrics.routes)
        model = Batcher(predictor, self._settings, metrics, self._pixels, self._counts)
        model.start()
        metrics.follow(predictor, lambda: model.waiting)
        self.models[name], self._metrics.models[name] = model, metrics
        if old:
            old.retire()
