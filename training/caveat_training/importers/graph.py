"""Writing ONNX by hand, around and between other people's graphs.

Only operators whose form is the same from opset 13 on are used, so the opset can be that of the user's graph.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import Any, Self

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from caveat.arrays import Array
from caveat.engine.runtime import INPUT
from caveat_training.importers.source import blaming

OLDEST_OPSET, OPSET, ML = 13, 18, "ai.onnx.ml"
FLOAT, DOUBLE, INT64 = TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.INT64
Value = str | Array | float
"""A tensor's name, or a constant."""
# A probability of 0 becomes this, which is the least that an answer tells apart.
_LEAST_LOG = -39.0


class Graph:
    def __init__(self, inputs: Sequence[onnx.ValueInfoProto], prefix: str = "caveat") -> None:
        self.model = helper.make_model(helper.make_graph([], "imported", inputs, []), ir_version=10)
        self.opsets: dict[str, int] = {}
        self._names = (f"{prefix}.{at}" for at in count())

    @classmethod
    def taking(cls, shape: Sequence[int], kind: int) -> Self:
        return cls([helper.make_tensor_value_info(INPUT, kind, ["batch", *shape])])

    @classmethod
    def after(cls, graph: bytes) -> Self:
        """To go on from a graph's outputs."""
        model, longer = onnx.load_from_string(graph), cls([], "caveat.head")
        longer.model, longer.opsets = model, {each.domain: each.version for each in model.opset_import}
        return longer

    def __call__(self, operator: str, /, *inputs: Value, **attributes: Any) -> str:
        names = [given if isinstance(given, str) else self._constant(given) for given in inputs]
        return self.add(helper.make_node(operator, names, [], **attributes))

    def add(self, node: onnx.NodeProto) -> str:
        node.output.append(name := next(self._names))
        self.model.graph.node.append(node)
        return name

    def cast(self, value: str, kind: int = DOUBLE) -> str:
        return self("Cast", value, to=kind)

    def columns(self, matrix: str, places: Sequence[int] | Array) -> str:
        return self("Gather", matrix, np.array(places, np.int64), axis=1)

    def joined(self, matrices: Sequence[str]) -> str:
        return matrices[0] if len(matrices) == 1 else self("Concat", *matrices, axis=1)

    def matrix(self, value: str, width: int) -> str:
        """(N, width) doubles, from any shape and type that holds as many."""
        return self("Reshape", self.cast(value), np.array([-1, width]))

    def logits(self, scores: str, width: int, probabilities: bool) -> str:
        """From (N, width) doubles. One column is of the second of two labels."""
        if width == 1:
            scores = self.joined(
                [self("Sub", 1.0, scores) if probabilities else self("Mul", scores, 0.0), scores]
            )
        return self("Log", self.at_least(scores, np.exp(_LEAST_LOG))) if probabilities else scores

    def sigmoid(self, value: str) -> str:
        return self("Div", 1.0, self("Add", self("Exp", self("Min", self("Neg", value), 700.0)), 1.0))

    def at_least(self, value: str, least: Value) -> str:
        """NaN stays NaN, which flags its input. Max makes no such promise."""
        return self("Where", self("Less", value, least), least, value)

    def embed(self, model: onnx.ModelProto, inputs: Mapping[str, str]) -> str:
        """`inputs` gives the tensor for each of the model's. Returns what now starts the names of its tensors."""
        prefix = next(self._names) + "."
        inner = onnx.compose.add_prefix(model, prefix).graph
        for name, tensor in inputs.items():
            self.model.graph.node.append(helper.make_node("Identity", [tensor], [prefix + name]))
        self.model.graph.node.extend(inner.node)
        self.model.graph.initializer.extend(inner.initializer)
        self.model.graph.sparse_initializer.extend(inner.sparse_initializer)
        return prefix

    def finished(self, outputs: Mapping[str, str]) -> bytes:
        """With these outputs, by name, and only what leads to them: ONNX Runtime would run the rest too."""
        whole, needed = self.model.graph, set(outputs)
        renames = [helper.make_node("Identity", [t], [name]) for name, t in outputs.items() if name != t]
        nodes = []
        for node in reversed([*whole.node, *renames]):
            if not needed.isdisjoint(node.output):
                nodes.append(node)
                needed.update(_reads(node))
        graph = helper.make_graph(
            nodes[::-1],
            whole.name,
            whole.input,
            list(map(helper.make_empty_tensor_value_info, outputs)),
            [constant for constant in whole.initializer if constant.name in needed],
            sparse_initializer=whole.sparse_initializer,
        )
        opsets = [helper.make_opsetid(*each) for each in ({"": OPSET, ML: 3} | self.opsets).items()]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=self.model.ir_version)
        model.functions.extend(self.model.functions)
        with blaming("the model does not fit in the 2 GB that one ONNX file holds"):
            content: bytes = model.SerializeToString()
        return content

    def _constant(self, value: Array | float) -> str:
        self.model.graph.initializer.append(
            numpy_helper.from_array(np.asarray(value), name := next(self._names))
        )
        return name


def _reads(node: onnx.NodeProto) -> Iterator[str]:
    """A branch or a loop can read any tensor from around it."""
    yield from filter(None, node.input)
    for inner in (graph for attribute in node.attribute for graph in (attribute.g, *attribute.graphs)):
        yield from (output.name for output in inner.output)
        for part in inner.node:
            yield from _reads(part)
