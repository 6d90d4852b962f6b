import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import TensorProto, helper, numpy_helper

from caveat.engine.precision import int8_wanted, with_int8
from caveat.engine.runtime import CPU, Runtime
from caveat.inputs.batch import Layout
from caveat_training.quantise import quantise

needs_vnni = pytest.mark.skipif(not int8_wanted(), reason="this CPU takes the float32 way")


def graph_of(nodes, given=TensorProto.FLOAT, **weights):
    ends = [
        [helper.make_tensor_value_info(name, kind, ["batch", None])]
        for name, kind in (("input", given), ("raw", TensorProto.FLOAT))
    ]
    stored = [numpy_helper.from_array(values, name) for name, values in weights.items()]
    graph = helper.make_graph(nodes, "dense", *ends, stored)
    return helper.make_model(
        graph, ir_version=10, opset_imports=[helper.make_opsetid("", 20)]
    ).SerializeToString()


def dense(weights):
    return graph_of([helper.make_node("MatMul", ["input", "weights"], ["raw"])], weights=weights)


@pytest.fixture
def layer():
    """As in a transformer, one channel is a hundred times the rest, and its weights are small."""
    random = np.random.default_rng(0)
    weights, rows = random.normal(size=(256, 600)).astype("f4"), random.normal(size=(12, 256)).astype("f4")
    rows[:, 0] *= 100
    weights[0] /= 100
    weights[1] = weights[:, 1] = rows[:8, 2] = 0
    return weights, rows[8:], quantise(dense(weights), rows[:8])


def error(found, expected):
    return np.std(found - expected) / np.std(expected)


def test_with_no_sample_a_quarter_of_the_size_gives_nearly_the_same_answers_whatever_the_batch():
    random = np.random.default_rng(0)
    weights, rows = random.normal(size=(256, 300)).astype("f4"), random.normal(size=(4, 256)).astype("f4")
    weights[0] *= 1000
    weights[1] = weights[:, 1] = rows[:, 0] = 0
    rows[3] *= 1e6
    small = quantise(dense(weights))
    assert len(small) < 0.27 * weights.nbytes
    assert with_int8(small) is None
    runtime = Runtime(small, {"input": Layout((256,), np.float32)}, "cpu", 1)
    found = runtime.run({"input": rows})["raw"][:1]
    assert error(found, rows[:1] @ weights) < 0.01
    np.testing.assert_allclose(runtime.run({"input": rows[:1]})["raw"], found, atol=1e-4)


def test_both_ways_share_one_copy_of_the_weights_in_a_graph_that_any_program_can_run(layer):
    weights, rows, graph = layer
    assert len(graph) < 0.27 * weights.nbytes
    onnx.checker.check_model(graph, full_check=True)
    (found,) = ort.InferenceSession(graph, providers=[CPU]).run(None, {"input": rows})
    assert error(found, rows @ weights) < 0.01


@needs_vnni
def test_in_8_bits_inputs_run_one_at_a_time_and_a_loud_channel_does_not_drown_the_rest(layer):
    weights, rows, graph = layer
    runtime = Runtime(graph, {"input": Layout((256,), np.float32)}, "cpu", 1)
    assert (runtime.precision, runtime.max_batch) == ("int8", 1)
    found = np.concatenate([runtime.run({"input": row[None]})["raw"] for row in rows])
    (floats,) = ort.InferenceSession(graph, providers=[CPU]).run(None, {"input": rows})
    assert error(found, floats) > 1e-3
    assert error(found, rows @ weights) < 0.02


def test_float32_can_be_asked_for_and_then_takes_batches(layer, monkeypatch):
    monkeypatch.setenv("CAVEAT_PRECISION", "float32")
    runtime = Runtime(layer[2], {"input": Layout((256,), np.float32)}, "cpu", 1)
    assert runtime.precision == "float32" and runtime.max_batch > 1


def test_a_table_of_embeddings_is_stored_small_and_the_product_after_it_has_both_ways():
    random = np.random.default_rng(0)
    table, weights = (random.normal(size=(300, 300)).astype("f4") for _ in range(2))
    nodes = [
        helper.make_node("Gather", ["table", "input"], ["tokens"]),
        helper.make_node("MatMul", ["tokens", "weights"], ["raw"]),
    ]
    tokens = random.integers(300, size=(4, 9))
    graph = quantise(graph_of(nodes, TensorProto.INT64, table=table, weights=weights), tokens)
    assert len(graph) < 0.27 * (table.nbytes + weights.nbytes)
    assert with_int8(graph)
    found = Runtime(graph, {"input": Layout((9,), np.int64)}, "cpu", 1).run({"input": tokens[:1]})["raw"]
    assert error(found, table[tokens[:1]] @ weights) < 0.03
