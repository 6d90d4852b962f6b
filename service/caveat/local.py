"""`caveat.load`: a model in this process."""

import os
from typing import Any, Literal, Unpack

from caveat.bundle import find_bundle, read_bundle
from caveat.engine.predictor import Predictor
from caveat.kinds import kind_of
from caveat.tasks.options import Asked
from caveat.tasks.results import Result, of_version


class Model:
    """A loaded bundle, as `load` returns it. Safe to share between threads."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor
        self.name: str = predictor.bundle.name
        self.version: str = predictor.bundle.version
        self.task: str = predictor.manifest.task
        self._kind = kind_of(predictor.manifest.input)

    def __repr__(self) -> str:
        return f"<caveat.Model {self.name} {self.version}: {self.task}>"

    def predict(self, inputs: Any, **options: Unpack[Asked]) -> list[Result]:
        """One result for each input of a list, a data frame or an array, in order.

        The options are those of `POST /predict`.
        """
        results = self._predictor.predict(self._kind.listed(inputs), self._predictor.options(**options))
        return of_version(self.version, results)


def load(
    model: str | os.PathLike[str],
    *,
    device: Literal["auto", "cpu", "cuda"] = "auto",
    threads: int | None = None,
) -> Model:
    """Load a shipped model by its name, or a bundle by its path."""
    return Model(Predictor(read_bundle(find_bundle(model)), device, threads))
