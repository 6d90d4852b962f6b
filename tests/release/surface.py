"""Everything that a program can rely on, as one line for each thing. Only public ways in are used.

`python -m tests.release.surface` prints it. At a release, add its new lines to `surface.txt`.
"""

import csv
import dataclasses
import inspect
import json
import tempfile
import typing
from pathlib import Path

import click
import httpx
from click.testing import CliRunner
from prometheus_client.parser import text_string_to_metric_families

import caveat
from caveat.cli import caveat as command_line
from caveat.server import Settings
from caveat.tasks.options import OPTIONS
from tests import sites, tiny
from tests.serving import serving

BUNDLES = Path(__file__).parents[1] / "fixtures" / "format-1"
FORMAT_2 = BUNDLES.with_name("format-2")
LIMITS = {"regression": {"max_error": 0.4, "tolerance": 5}, "classification": {"max_error": 0.3}}


def exports():
    for name in caveat.__all__:
        found = getattr(caveat, name)
        yield f"export {name}"
        if dataclasses.is_dataclass(found):
            yield from (f"export {name}.{field.name}" for field in dataclasses.fields(found))
        if inspect.isclass(found) and issubclass(found, Exception):
            yield from (f"export {name} is a {base.__name__}" for base in found.__mro__[1:-1])
        for member, function in inspect.getmembers(found, inspect.isfunction):
            if not member.startswith("_") or (member == "__init__" and name.endswith(("Client", "Error"))):
                yield from _parameters(f"{name}.{member}", function)
    yield from _parameters("load", caveat.load)


def _parameters(name, function):
    yield f"export {name}()"
    for at, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.kind is parameter.VAR_KEYWORD:
            (typed,) = typing.get_args(parameter.annotation)
            yield from (
                f"export {name}(keyword: {key} = {OPTIONS[key].default!r})" for key in typed.__annotations__
            )
            continue
        place = "keyword" if parameter.kind is parameter.KEYWORD_ONLY else at
        default = "" if parameter.default is parameter.empty else f" = {parameter.default!r}"
        yield f"export {name}({place}: {parameter.name}{default})"


def settings():
    for name, field in Settings.model_fields.items():
        yield f"setting CAVEAT_{name.upper()} = {field.default!r}"


def commands(command=command_line, path="caveat"):
    yield f"command {path}"
    context = click.Context(command)
    for at, parameter in enumerate(command.params):
        takes = "flag" if getattr(parameter, "is_flag", False) else "value"
        names = parameter.opts if isinstance(parameter, click.Option) else [f"argument {at}"]
        for name in names:
            yield f"command {path} {name}: {takes}"
            yield from [f"command {path} {name}: {takes}, repeated"] * parameter.multiple
            yield from (f"command {path} {name} {each}" for each in getattr(parameter.type, "choices", ()))
    for name in command.list_commands(context) if isinstance(command, click.Group) else ():
        yield from commands(command.get_command(context, name), f"{path} {name}")


def fields(document, path):
    """The path and JSON type of each value."""
    if isinstance(document, dict):
        for name, value in document.items():
            yield from fields(value, f"{path}.{name}")
    elif isinstance(document, list):
        for value in document:
            yield from fields(value, f"{path}[]")
    else:
        yield f"{path}: {'number' if type(document) in (int, float) else type(document).__name__}"


def service():
    with (
        serving(*(BUNDLES / name for name in tiny.NAMES)) as server,
        httpx.Client(base_url=server.url) as http,
    ):
        for path, methods in http.get("/openapi.json").json()["paths"].items():
            yield from (f"route {method.upper()} {path}" for method in methods)
        for path in ("/", "/docs", "/metrics", "/health/live", "/health/ready", "/v2", "/v2/health/ready"):
            yield f"route GET {path} gives {http.get(path).status_code}"
        yield from fields(http.get("/v2").json(), "field /v2")
        for name in tiny.NAMES:
            described = http.get(f"/models/{name}").json()
            yield from fields(described, f"field /models/{name}")
            yield from fields(
                http.post("/predict", json=described["example"]).json(), f"field /predict {name}"
            )
            for kind, tensors in http.get(f"/v2/models/{name}").json().items():
                for tensor in tensors if kind in ("inputs", "outputs") else ():
                    yield f"tensor {name} {kind} {tensor['name']}: {tensor['datatype']} {tensor['shape']}"
        for mistake, request in [("option", {"confidence": 2}), ("input", {}), ("model", {"model": "none"})]:
            refusal = http.post("/predict", json={"model": "regression", "inputs": [{}], **request})
            yield from fields(refusal.json(), f"field {refusal.status_code} for a wrong {mistake}")
        yield from metrics(http)


def metrics(http):
    for family in text_string_to_metric_families(http.get("/metrics").text):
        for sample in family.samples if family.name.startswith("caveat_") else ():
            yield f"metric {family.type} {sample.name} {' '.join(sorted(sample.labels))}".strip()


def run(*words):
    return CliRunner().invoke(command_line, list(map(str, words)), catch_exceptions=False).stdout


def recorded():
    """What a service with a record adds, and what the commands make of that record."""
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(
            *(FORMAT_2 / name for name in LIMITS), env={"CAVEAT_RECORD": folder, "CAVEAT_AUDIT_SHARE": 1}
        ) as server,
        httpx.Client(base_url=server.url, timeout=60) as http,
    ):
        for path, methods in http.get("/openapi.json").json()["paths"].items():
            yield from (f"route {method.upper()} {path}" for method in methods)
        yield f"route GET /review gives {http.get('/review').status_code}"
        for name, limits in LIMITS.items():
            examples, bundle = tiny.examples(name, 61), FORMAT_2 / name
            references = [f"case {at}" for at in range(len(examples))]
            request = {"model": name, "inputs": examples.inputs, "references": references, **limits}
            replies = {"/predict": http.post("/predict", json=request).json()}
            labels = [{"reference": r, "truth": t} for r, t in zip(references, examples.truths, strict=True)]
            replies["/feedback"] = http.post("/feedback", json={"model": name, "labels": labels[1:]}).json()
            replies["/review/next"] = http.post("/review/next", json={"model": name, "reviewer": "a"}).json()
            last = {"id": replies["/predict"]["results"][0]["id"], "reviewer": "a"}
            replies["/review/label"] = http.post(
                "/review/label", json=last | {"truth": labels[0]["truth"]}
            ).json()
            replies["/answers/{id}"] = http.get(f"/answers/{last['id']}").json()
            for path in (f"/answers?model={name}", f"/models/{name}", f"/models/{name}/promises"):
                replies[path] = http.get(path).json()
            replies["/review/undo"] = http.post("/review/undo", json=last).json()
            replies["evaluate"] = json.loads(
                run("evaluate", bundle, "--record", folder, "--json", *flags(limits))
            )
            replies["compare"] = json.loads(run("compare", bundle, bundle, "--record", folder, "--json"))
            for path, reply in replies.items():
                yield from fields(reply, f"field with a record {name} {path}")
            run("export", name, "--record", folder, "--out", out := Path(folder, f"{name}.csv"))
            yield f"exported {name} {out.read_text().splitlines()[0]}"
        yield from metrics(http)


def flags(options):
    return [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]


def written():
    """The columns of a scored file, and the figures of `evaluate --json`."""
    with tempfile.TemporaryDirectory() as folder:
        for name in tiny.NAMES:
            data = sites.save(name, tiny.examples(name, 30), Path(folder, name))
            yield from fields(json.loads(run("evaluate", BUNDLES / name, data, "--json")), f"figure {name}")
            out = Path(folder, f"{name}-scored.csv")
            run("predict", BUNDLES / name, data / "rgb" if name == "depth" else data, "--out", out)
            with out.open() as file:
                yield from (f"column {name} {column}" for column in next(csv.reader(file)))


def surface():
    lines = {*exports(), *settings(), *commands(), *service(), *recorded(), *written()}
    # The fifths of a regressor's predictions, and the spans of distance, are named after the data.
    return {line for line in lines if "coverage_by_distance." not in line}


if __name__ == "__main__":
    print("\n".join(sorted(surface())))
