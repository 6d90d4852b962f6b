"""A trained network to an ONNX graph, checked against torch on real inputs."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import onnx
import torch
from torch import nn

from caveat.arrays import Array
from caveat.engine.runtime import Runtime
from caveat.errors import CaveatError
from caveat.inputs.batch import INPUT, Layout

OPSET = 20


def export(network: nn.Module, sample: Array, outputs: Sequence[str], any_length: bool = False) -> bytes:
    """`network` maps a batch like `sample` to a tuple of float32 tensors, named by `outputs`.

    `sample` is two or more encoded inputs: with one, the exporter would freeze the batch size.
    With `any_length` the second axis is free too, as for a text's tokens.
    """
    network = network.cpu().eval()
    free = {0: torch.export.Dim("batch")} | ({1: torch.export.Dim.DYNAMIC} if any_length else {})
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network,
            (torch.tensor(sample[:2]),),
            input_names=[INPUT],
            output_names=list(outputs),
            dynamic_shapes=(free,),
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    _drop_provenance(model)
    graph: bytes = model.SerializeToString()
    check_parity(network, graph, sample, outputs)
    if any_length:
        check_parity(network, graph, np.c_[sample, sample[:, 1:2]], outputs)
    return graph


def chain(first: bytes, second: bytes) -> bytes:
    """One graph, in which the first output of `first` is the input of `second`."""
    front, back = onnx.load_from_string(first), onnx.load_from_string(second)
    back = onnx.compose.add_prefix(back, "then.", rename_outputs=False)
    _rename(front.graph, {output.name: f"first.{output.name}" for output in back.graph.output})
    joint = [(front.graph.output[0].name, back.graph.input[0].name)]
    graph: bytes = onnx.compose.merge_models(front, back, joint).SerializeToString()
    return graph


def with_encoders(encoder: bytes, names: Sequence[str], rest: bytes, columns: int) -> bytes:
    """`rest` takes a row's `columns` and then what `encoder` gives for each text. The result takes their tokens.

    Each text has its own input, among `names`, and its own copy of the operators. They share the weights.
    """
    model = onnx.compose.add_prefix(onnx.load_from_string(rest), "rest.", rename_outputs=False)
    graph, summaries = model.graph, []
    joined, after = graph.input[0].name, list(graph.node)
    graph.input[0].name, graph.input[0].type.tensor_type.shape.dim[1].dim_value = INPUT, columns
    del graph.node[:]
    for name in names:
        copy = onnx.load_from_string(encoder).graph
        for at, node in enumerate(_nodes(copy)):
            node.name = f"{name}.{at}"
        _rename(
            copy, {value: f"{name}.{value}" for node in _nodes(copy) for value in node.output} | {INPUT: name}
        )
        graph.input.append(
            onnx.helper.make_tensor_value_info(name, onnx.TensorProto.INT32, ["batch", f"{name}.n"])
        )
        graph.node.extend(copy.node)
        summaries.append(copy.output[0].name)
    graph.initializer.extend(copy.initializer)
    graph.node.extend([onnx.helper.make_node("Concat", [INPUT, *summaries], [joined], axis=1), *after])
    whole: bytes = model.SerializeToString()
    return whole


def _nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from _nodes(attribute.g)


def _rename(graph: onnx.GraphProto, names: dict[str, str]) -> None:
    """The exporter names values for their operators, and so gives a text model one called "embedding"."""
    for value in (*graph.value_info, *graph.output):
        value.name = names.get(value.name, value.name)
    for node in graph.node:
        for edges in (node.input, node.output):
            edges[:] = [names.get(name, name) for name in edges]
        for attribute in node.attribute:
            _rename(attribute.g, names)


def check_parity(
    network: nn.Module, graph: bytes, sample: Array, outputs: Sequence[str], tolerance: float = 1e-3
) -> None:
    """The graph must agree with torch, alone and in a batch, to `tolerance` of each output's size."""
    runtime = Runtime(
        graph, {INPUT: Layout(sample.shape[1:], sample.dtype.type)}, "cpu", torch.get_num_threads()
    )
    with torch.no_grad():
        expected = network(torch.tensor(sample))
    for count in (1,) if runtime.precision == "int8" else (len(sample), 1):
        found = runtime.run({INPUT: sample[:count]})
        for name, tensor in zip(outputs, expected, strict=True):
            reference = tensor.numpy()
            gap = np.abs(found[name] - reference[:count]).max() / max(np.abs(reference).max(), 1)
            if not gap <= tolerance:
                raise CaveatError(
                    f'the exported graph disagrees with torch: "{name}" is off by {gap:.2g} of its size'
                )


def _drop_provenance(model: onnx.ModelProto) -> None:
    """The exporter records stack traces, which hold the paths of the machine that trained."""
    graph = model.graph
    parts: list[Any] = [model, graph, *graph.node, *graph.input, *graph.output, *graph.value_info]
    for part in (*parts, *graph.initializer):
        del part.metadata_props[:]
        part.doc_string = ""
