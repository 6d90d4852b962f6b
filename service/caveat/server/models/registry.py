"""The models in service, by name, kept in step with the served folders."""

import asyncio
import logging
import re

from caveat.bundle import find_bundle, shipped_folder
from caveat.engine.predictor import Predictor
from caveat.errors import BundleError, InputError
from caveat.server.batching.batcher import Batcher
from caveat.server.budget import PixelBudget
from caveat.server.models.folders import Changes, Folders
from caveat.server.replies import Refusal
from caveat.server.settings import Settings
from caveat.server.telemetry.metrics import Metrics, ModelMetrics

_MODEL_KEY = re.compile(rb'"model"\s*:\s*"([^"]{1,255})"')

log = logging.getLogger(__name__)


class Registry:
    """Loading happens in a thread, and the switch on the event loop, so no request sees half of one."""

    def __init__(self, settings: Settings, metrics: Metrics) -> None:
        self.models: dict[str, Batcher] = {}
        self._settings, self._metrics = settings, metrics
        self._pixels = PixelBudget(settings.max_pixels)
        self._folders = Folders(list(map(find_bundle, settings.paths)) or [shipped_folder()], settings)
        changes = self._folders.look()
        if not changes.loaded:
            if changes.failures:
                raise BundleError(f"no bundle could be loaded: {'; '.join(map(str, changes.failures))}")
            raise BundleError(f"found no bundle in {', '.join(map(str, self._folders.paths))}")
        self._apply(changes)

    def find(self, name: str | None, version: str | None = None) -> Batcher:
        model = self.models.get(name) if name is not None else None
        if model is None:
            known = ", ".join(sorted(self.models)) or "none"
            if name is not None:
                raise Refusal(404, f"unknown model; the known models are: {known}")
            if not self.models:
                raise Refusal(503, "no model is in service")
            if len(self.models) > 1:
                raise InputError(f"is needed where several models are served: {known}", field="model")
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

    async def watch(self) -> None:
        while True:
            await asyncio.sleep(self._settings.poll_seconds)
            try:
                self._apply(await asyncio.to_thread(self._folders.look))
            except Exception:  # Such as no memory for a thread. The next look may go better.
                log.exception("watching the served folders failed")

    def close(self) -> None:
        for model in self.models.values():
            model.retire()

    def _apply(self, changes: Changes) -> None:
        for error in changes.failures:
            log.error("bundle skipped: %s", error)
        self._metrics.load_failures += len(changes.failures)
        self._metrics.broken_bundles = len(self._folders.broken)
        for predictor in changes.loaded:
            self._put(predictor)
        for name in changes.removed:
            self.models.pop(name).retire()
            del self._metrics.models[name]
            log.info("model removed", extra={"model": name})

    def _put(self, predictor: Predictor) -> None:
        name = predictor.bundle.name
        old = self.models.get(name)
        metrics = old.metrics if old else ModelMetrics(self._metrics.routes)
        model = Batcher(predictor, self._settings, metrics, self._pixels)
        model.start()
        metrics.follow(predictor, lambda: model.waiting)
        self.models[name], self._metrics.models[name] = model, metrics
        if old:
            old.retire()
        facts = {"model": name, "version": model.version, "provider": predictor.network.runtime.provider}
        log.info("model replaced" if old else "model loaded", extra=facts)
