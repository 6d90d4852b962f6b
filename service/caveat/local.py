"""`caveat.load`: a model in this process."""

import os
from typing import Any, Literal, Unpack

from caveat.bundle import find_bundle, read_bundle
from caveat.bundle.schema import TableInput
from caveat.engine.predictor import Predictor
from caveat.inputs.frames import list_inputs, list_texts
from caveat.tasks.options import Asked
from caveat.tasks.results import Result, of_version


class Model:
    """A loaded bundle, as `load` returns it. Safe to share between threads."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor
        self.name: str = predictor.bundle.name
        self.version: str = predictor.bundle.version
        self.task: str = predictor.manifest.task
        schema = predictor.manifest.input
        self._features = [each.name for each in schema.features] if isinstance(schema, TableInput) else None

    def __repr__(self) -> str:
        return f"<caveat.Model {self.name} {self.version}: {self.task}>"

    def predict(self, inputs: Any, **options: Unpack[Asked]) -> list[Result]:
        """One result for each input of a list, a data frame or an array, in order.

        The options are those of `POST /predict`.
        """
        schema = self._predictor.manifest.input
        listed = (
            list_texts(inputs, schema.column)
            if schema.kind == "text"
            else list_inputs(inputs, self._features)
        )
        results = self._predictor.predict(listed, self._predictor.options(**options))
        return of_version(self.version, results)


def load(
    model: str | os.PathLike[str],
    *,
    device: Literal["auto", "cpu", "cuda"] = "auto",
    threads: int | None = None,
) -> Model:
    """Load a shipped model by its name, or a bundle by its path."""
    return Model(Predictor(read_bundle(find_bundle(model)), device, threads))
