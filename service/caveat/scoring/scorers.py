"""A model in this process or behind a URL, with one face."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter, ValidationError

import caveat
from caveat.bundle import find_bundle, read_bundle
from caveat.bundle.schema import Input
from caveat.errors import InputError, ServiceError
from caveat.kinds import InputKind, kind_of
from caveat.tasks.results import Result


@dataclass(frozen=True)
class Scorer:
    name: str
    task: str
    kind: InputKind[Any]
    labels: Sequence[str]
    targets: Sequence[str]
    predict: Callable[[Sequence[Any], dict[str, Any]], list[Result]]
    recorded: bool = False

    def score(
        self, inputs: Sequence[Any], options: dict[str, Any], beside: Sequence[dict[str, Any]]
    ) -> Sequence[Result | str]:
        """Each input's result, or else what is wrong with it. A fault in the options is raised.

        `beside` has each input's entries in the request's other lists, such as `references`.
        """
        lists = {name: [entries[name] for entries in beside] for name in (beside[0] if beside else ())}
        try:
            return self.predict(inputs, options | lists)
        except InputError as error:
            if error.index is None:
                raise
            if len(inputs) == 1:
                return [f"{error.field}: {error.reason}" if error.field else error.reason]
        return [self.score([given], options, [own])[0] for given, own in zip(inputs, beside, strict=True)]


def local_scorer(model: str, device: Any, threads: int | None) -> Scorer:
    from caveat.engine.predictor import Predictor

    predictor = Predictor(read_bundle(find_bundle(model)), device, threads)
    spec = predictor.manifest

    def predict(inputs: Sequence[Any], options: dict[str, Any]) -> list[Result]:
        return predictor.predict(inputs, predictor.options(**options))

    targets = [target.name for target in spec.targets]
    return Scorer(predictor.bundle.name, spec.task, kind_of(spec.input), spec.labels, targets, predict)


def remote_scorer(model: str, client: "caveat.Client") -> Scorer:
    spec = client.model(model)

    def predict(inputs: Sequence[Any], options: dict[str, Any]) -> list[Result]:
        results = client.predict(model, inputs, **options)
        if client.model(model)["version"] != spec["version"]:
            raise ServiceError(
                f"the server replaced {model} during the run; run again, so that one version scores all"
            )
        return results

    try:
        schema = TypeAdapter[Input](Input).validate_python(spec["input"])
    except ValidationError:
        raise ServiceError(
            f"this release cannot read the inputs that {model} takes; upgrade Caveat"
        ) from None
    targets = [target["name"] for target in spec["targets"]]
    return Scorer(
        model,
        spec["task"],
        kind_of(schema),
        spec["labels"],
        targets,
        predict,
        spec.get("audit_share") is not None,
    )
