"""An ONNX file that somebody else made: what it may hold, what its outputs mean, and how it takes a batch."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import onnx
import onnx.inliner
import onnxruntime as ort
import scipy
from google.protobuf.message import Message
from onnx import helper

from caveat.arrays import Array
from caveat.engine.runtime import CPU
from caveat.errors import CaveatError
from caveat.inputs.cells import quoted
from caveat.progress import say
from caveat_training.importers.graph import ML, OLDEST_OPSET, Graph
from caveat_training.importers.source import ConversionError, FreeTextError, blaming

Feed = Mapping[str, Array]
# ONNX Runtime's own operators need no outside code, but for the one that loads a compiled model from a file.
_DOMAINS, _LOADS_A_FILE = ("", "ai.onnx", ML, "com.microsoft"), "EPContext"
# They take one scale from the whole batch, which a sample need not show.
_SHARED_SCALE = {"DynamicQuantizeLinear", "DynamicQuantizeMatMul", "DynamicQuantizeLSTM"}
_SPLIT_WORDS = {"TfIdfVectorizer", "Tokenizer", "StringSplit"}
_PROBES = 8


def open_session(graph: bytes) -> ort.InferenceSession:
    settings = ort.SessionOptions()
    settings.log_severity_level = 4
    return ort.InferenceSession(graph, settings, providers=[CPU])


def walk(message: Message) -> Iterator[Any]:
    """Every part of it, however deep: a branch's graph, a function or an attribute can hold anything."""
    yield message
    for field, value in message.ListFields():
        if field.message_type:
            for part in [value] if isinstance(value, Message) else value:
                yield from walk(part)


@dataclass(frozen=True)
class Input:
    name: str
    kind: int
    shape: tuple[int | None, ...]
    """With the batch's axis. None is any length."""

    @property
    def dtype(self) -> np.dtype[Any]:
        return helper.tensor_dtype_to_np_dtype(self.kind)


@dataclass(frozen=True)
class Scores:
    """The output that holds the answer."""

    name: str
    width: int
    kind: str
    """Probabilities, logits, or the logits of independent "sigmoids". Those are scaled to sum to 1."""

    def of(self, values: Array) -> Array:
        """(N, K) probabilities from that output's values."""
        values = values.reshape(-1, self.width).astype(float)
        if self.kind == "sigmoids" or (self.kind, self.width) == ("logits", 1):
            values = scipy.special.expit(values)
        elif self.kind == "logits":
            values = scipy.special.softmax(values, axis=1)
        values = np.c_[1 - values, values] if self.width == 1 else values.clip(1e-300)
        return np.asarray(values / values.sum(axis=1, keepdims=True))

    def logits(self, graph: Graph, prefix: str) -> str:
        """`prefix` starts the names of the embedded model's tensors."""
        values = graph.matrix(prefix + self.name, self.width)
        values = graph.sigmoid(values) if self.kind == "sigmoids" else values
        return graph.logits(values, self.width, probabilities=self.kind != "logits")


@dataclass(frozen=True)
class OnnxFile:
    path: Path
    model: onnx.ModelProto
    """As it will be embedded."""
    session: ort.InferenceSession
    """Of the file as it is."""
    inputs: list[Input]
    classes: list[Any] | None

    @classmethod
    def read(cls, path: Path) -> Self:
        content = path.read_bytes()
        with blaming(f"{path} is not an ONNX file", CaveatError):
            model = onnx.load_from_string(content)
        if not model.graph.node:
            raise CaveatError(f"{path} is not an ONNX file, or its graph is empty")
        _refuse_outside_files(path, model)
        with blaming(f"{path.name} is not a graph that ONNX Runtime loads"):
            model = onnx.inliner.inline_local_functions(model) if model.functions else model
            _refuse_operators(path, model)
            session, classes = open_session(content), _classes(model)
            _without_zipmaps(model.graph)
            if (
                max((each.version for each in model.opset_import if each.domain in _DOMAINS[:2]), default=99)
                < OLDEST_OPSET
            ):
                model = onnx.version_converter.convert_version(model, OLDEST_OPSET)
        taken = {each.name for each in session.get_inputs()}
        inputs = [
            Input(
                each.name,
                tensor.elem_type,
                tuple(size.dim_value if size.dim_value > 0 else None for size in tensor.shape.dim),
            )
            for each in model.graph.input
            if each.name in taken
            for tensor in [each.type.tensor_type]
        ]
        if not inputs or any(not each.shape or each.shape[0] not in (None, 1) for each in inputs):
            raise ConversionError(
                f"{path.name} must take tensors whose first axis is a batch of any size, or of 1"
            )
        return cls(path, model, session, inputs, classes)

    @property
    def fixed(self) -> bool:
        return any(each.shape[0] == 1 for each in self.inputs)

    def run(self, feed: Feed, alone: bool) -> dict[str, Array]:
        """Every output, by the name that it has in `model`."""
        count = len(next(iter(feed.values())))
        with blaming(f"{self.path.name} fails on the data"):
            runs = [
                self.session.run(None, {name: values[start : start + step] for name, values in feed.items()})
                for step in [1 if alone else count]
                for start in range(0, count, step)
            ]
            return {
                output.name: np.concatenate([_plain(run[at], self.classes) for run in runs])
                for at, output in enumerate(self.model.graph.output)
            }

    def needs_batch_of_one(self, feed: Feed) -> bool:
        """Whether it must be given one input at a time. Refuses a graph whose answers are random."""
        count = len(next(iter(feed.values())))
        feed = {name: values[np.linspace(0, count - 1, _PROBES, dtype=int)] for name, values in feed.items()}
        singly = self.run(feed, alone=True)
        if not _same(singly, self.run(feed, alone=True)):
            raise ConversionError(
                f"{self.path.name} gives one input different answers: export it in eval mode"
            )
        operators = {part.op_type for part in walk(self.model) if isinstance(part, onnx.NodeProto)}
        try:
            fine = (
                not self.fixed
                and not operators & _SHARED_SCALE
                and _same(singly, self.run(feed, alone=False))
            )
        except ConversionError:
            fine = False
        if not fine:
            why = "takes no batch" if self.fixed else "mixes the inputs of a batch, or fails on one"
            say(f"{self.path.name} {why}, so it will be given one input at a time")
        return not fine

    def scores(self, outputs: Feed, classes: int, kind: str | None) -> Scores:
        """Among `outputs` for some inputs. `classes` is how many labels DATA has, or 0. `kind` is `--output`."""
        found = [
            Scores(name, rows.shape[1], "probabilities" if _are_probabilities(rows) else kind or "logits")
            for name, values in outputs.items()
            if values.dtype.kind == "f" and values.size
            for rows in [values.reshape(len(values), -1)]
        ]
        if not found:
            raise ConversionError(f"{self.path.name} has no output of scores or numbers")
        return min(
            found, key=lambda each: (max(each.width, 2) != (classes or 2), each.kind != "probabilities")
        )

    def embedded(self, graph: Graph, inputs: Mapping[str, str]) -> str:
        graph.opsets |= {
            each.domain.replace("ai.onnx", "") if each.domain != ML else ML: each.version
            for each in self.model.opset_import
            if each.domain in _DOMAINS
        }
        graph.model.ir_version = max(graph.model.ir_version, self.model.ir_version)
        return graph.embed(self.model, inputs)


def _refuse_outside_files(path: Path, model: onnx.ModelProto) -> None:
    for part in walk(model):
        if isinstance(part, onnx.TensorProto) and (part.data_location or part.external_data):
            files = [entry.value for entry in part.external_data if entry.key == "location"]
            raise ConversionError(
                f"{path.name} keeps weights in another file, {quoted(next(iter(files), ''))}, and none is opened: "
                "save it whole, with onnx.save(onnx.load(path), new_path) or torch's external_data=False"
            )


def _refuse_operators(path: Path, model: onnx.ModelProto) -> None:
    for part in walk(model):
        if isinstance(part, onnx.NodeProto) and part.op_type in _SPLIT_WORDS:
            raise FreeTextError(
                f"{path.name} reads free text with {part.op_type}, which a bundle cannot feed"
            )
        if isinstance(part, onnx.NodeProto) and (
            part.domain not in _DOMAINS or part.op_type == _LOADS_A_FILE
        ):
            raise ConversionError(
                f"{path.name} has the custom operator {quoted(f'{part.domain}.{part.op_type}')}, "
                "whose code a bundle cannot hold"
            )


def _classes(model: onnx.ModelProto) -> list[Any] | None:
    """As scikit-learn's and the boosters' converters state them. The last node's are those of the outputs."""
    for node in reversed(model.graph.node):
        for attribute in node.attribute:
            if attribute.name.startswith("classlabels_"):
                return [text.decode() for text in attribute.strings] or list(attribute.ints)
    for constant in model.graph.initializer:
        if constant.name == "classes":
            return list(onnx.numpy_helper.to_array(constant).ravel())
    return None


def _without_zipmaps(graph: onnx.GraphProto) -> None:
    for node in graph.node:
        if node.op_type == "ZipMap":
            node.CopyFrom(helper.make_node("Identity", node.input, node.output))
            for output in (*graph.output, *graph.value_info):
                if output.name == node.output[0]:
                    output.type.CopyFrom(helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, None))


def _plain(output: Any, classes: list[Any] | None) -> Array:
    """A ZipMap gives a dict for each row."""
    if isinstance(output, list) and classes and isinstance(output[0], dict):
        return np.array([[row[label] for label in classes] for row in output])
    return np.atleast_1d(output)


def _same(first: Feed, second: Feed) -> bool:
    """Only numbers count: a label may flip on rounding."""
    return all(
        values.size == second[name].size
        and np.allclose(
            values.ravel(),
            second[name].ravel(),
            0,
            1e-4 * np.nan_to_num(np.abs(values)).max(initial=0),
            equal_nan=True,
        )
        for name, values in first.items()
        if values.dtype.kind == "f"
    )


def _are_probabilities(rows: Array) -> bool:
    """They need not sum to 1: a graph can end in a sigmoid for each label."""
    rows = rows[np.isfinite(rows).all(axis=1)]
    return bool(((rows >= -1e-4) & (rows <= 1 + 1e-4)).all())
