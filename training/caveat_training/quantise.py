"""A graph's large weight matrices in 8 bits: a quarter of the file, and on many CPUs half the time.

Each product with such a matrix is written twice, behind the switch of `caveat.engine.precision`. One way rounds the
activations too, to a scale that it finds as it runs. The other multiplies the weights out once, as the graph loads,
and computes in float32. Scales fixed beforehand would suit a batch, but a transformer's activations vary too much.
"""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import onnx
import onnxruntime as ort
from onnx import NodeProto, TensorProto, helper, numpy_helper

from caveat.arrays import Array
from caveat.engine.precision import SWITCH
from caveat.engine.runtime import CPU, INPUT

_SMALLEST = 2**16
# A transformer has a few channels far larger than the rest, which would use up the activations' 8 bits. Dividing
# them down and their weights up shares the loss (SmoothQuant: Xiao and others, 2023). This is its α.
_MOVED_TO_WEIGHTS = 0.6


def quantise(graph: bytes, sample: Iterable[Array] | None = None) -> bytes:
    """`sample` is a few typical encoded inputs. With none, the graph has only the float32 way."""
    model = onnx.load_from_string(graph)
    matrices = {
        tensor.name: numpy_helper.to_array(tensor)
        for tensor in model.graph.initializer
        if tensor.data_type == TensorProto.FLOAT
        and len(tensor.dims) == 2
        and np.prod(tensor.dims) >= _SMALLEST
    }
    products = {} if sample is None else _products(model, matrices)
    peaks = {} if sample is None else _peaks(model, {node.input[0] for node in products.values()}, sample)

    stored = [tensor for tensor in model.graph.initializer if tensor.name not in matrices]
    for name, matrix in matrices.items():
        parts = _rounded(matrix, peaks[products[name].input[0]] if name in products else None)
        stored += [numpy_helper.from_array(values, f"{name}.{part}") for part, values in parts.items()]
    if products:
        stored.append(numpy_helper.from_array(np.array(False), SWITCH))
    nodes = [node for name in matrices if name not in products for node in _restoring(name)]
    nodes += [_both_ways(node) if products.keys() & node.input else node for node in model.graph.node]
    described = [value for value in model.graph.value_info if value.name not in matrices]

    del model.graph.node[:], model.graph.initializer[:], model.graph.value_info[:]
    model.graph.node.extend(nodes)
    model.graph.initializer.extend(stored)
    model.graph.value_info.extend(described)
    quantised: bytes = model.SerializeToString()
    return quantised


def _products(model: onnx.ModelProto, matrices: dict[str, Array]) -> dict[str, NodeProto]:
    """For each matrix whose one use is `activations @ matrix`, that node. A table of embeddings has none."""
    uses = defaultdict(list)
    for node in model.graph.node:
        for name in matrices.keys() & node.input:
            uses[name].append(node)
    return {
        name: node
        for name, (node, *others) in uses.items()
        if not others and node.op_type == "MatMul" and node.input[0] not in matrices
    }


def _peaks(model: onnx.ModelProto, names: set[str], sample: Iterable[Array]) -> dict[str, Array]:
    """The largest size that each channel of each of these activations takes."""
    if not names:
        return {}
    probed = onnx.ModelProto()
    probed.CopyFrom(model)
    shown = {output.name for output in model.graph.output}
    probed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in sorted(names - shown))
    session = ort.InferenceSession(probed.SerializeToString(), providers=[CPU])
    peaks: dict[str, Array] = dict.fromkeys(names, np.zeros(1, np.float32))
    for one in sample:
        for name, values in zip(peaks, session.run(list(peaks), {INPUT: one[None]}), strict=True):
            peaks[name] = np.maximum(peaks[name], np.abs(values).reshape(-1, values.shape[-1]).max(axis=0))
    return peaks


def _rounded(matrix: Array, peaks: Array | None) -> dict[str, Array]:
    """int8 steps, a scale for each row and a scale for each column, whose product is about `matrix`."""
    rows = np.maximum(np.abs(matrix).max(axis=1), 1e-20)
    if peaks is not None:
        # A channel that the sample left quiet may not be so for every input.
        peaks = np.maximum(peaks, max(np.median(peaks), 1e-10))
        rows = rows ** (1 - _MOVED_TO_WEIGHTS) / peaks**_MOVED_TO_WEIGHTS
    scaled = matrix / rows[:, None]
    columns = np.maximum(np.abs(scaled).max(axis=0), 1e-20) / 127
    return {"steps": np.rint(scaled / columns).astype(np.int8), "rows": rows, "columns": columns}


def _restoring(name: str) -> list[NodeProto]:
    return [
        helper.make_node("Constant", [], [f"{name}.axis"], value_ints=[1]),
        helper.make_node("Unsqueeze", [f"{name}.rows", f"{name}.axis"], [f"{name}.upright"]),
        helper.make_node("Cast", [f"{name}.steps"], [f"{name}.real"], to=TensorProto.FLOAT),
        helper.make_node("Mul", [f"{name}.real", f"{name}.columns"], [f"{name}.scaled"]),
        helper.make_node("Mul", [f"{name}.scaled", f"{name}.upright"], [name]),
    ]


def _both_ways(product: NodeProto) -> NodeProto:
    activations, name = product.input
    rounded, step, zero = f"{name}.rounded", f"{name}.step", f"{name}.zero"
    int8 = [
        helper.make_node("Mul", [activations, f"{name}.rows"], [f"{name}.even"]),
        helper.make_node("DynamicQuantizeLinear", [f"{name}.even"], [rounded, step, zero]),
        helper.make_node("MatMulInteger", [rounded, f"{name}.steps", zero], [f"{name}.sums"]),
        helper.make_node("Cast", [f"{name}.sums"], [f"{name}.counted"], to=TensorProto.FLOAT),
        helper.make_node("Mul", [step, f"{name}.columns"], [f"{name}.unit"]),
        helper.make_node("Mul", [f"{name}.counted", f"{name}.unit"], [f"{name}.int8"]),
    ]
    float32 = [*_restoring(name), helper.make_node("MatMul", product.input, [f"{name}.float32"])]

    def way(nodes: list[NodeProto]) -> onnx.GraphProto:
        (result,) = nodes[-1].output
        return helper.make_graph(
            nodes, result, [], [helper.make_tensor_value_info(result, TensorProto.FLOAT, None)]
        )

    return helper.make_node("If", [SWITCH], product.output, then_branch=way(int8), else_branch=way(float32))
